"""How a collector is started."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path

from spantrial_evalrules.errors import InvalidInput

HTTP_PORT = 4318
GRPC_PORT = 4317


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = HTTP_PORT  # 0 picks a free one
    grpc_port: int | None = None  # None is 4317 if that is free, or any free port when `port` is 0
    api_keys: Sequence[str] = field(default=(), repr=False)
    read_keys: Sequence[str] = field(default=(), repr=False)
    ingest_keys: Sequence[str] = field(default=(), repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    retention: timedelta | None = None
    archive: str | None = None  # a folder, or s3://BUCKET/PREFIX
    archive_every: timedelta = timedelta(minutes=1)
    max_lag: timedelta = timedelta(minutes=2)  # of `traces`, past which the health check fails
    rule_sources: Sequence[str] = ()  # Python or YAML files, or modules

    def __post_init__(self) -> None:
        keys = [key for kind in (self.api_keys, self.read_keys, self.ingest_keys) for key in set(kind)]
        if not is_loopback(self.host) and not keys:
            raise InvalidInput(
                f"Others could read your traces at {self.host!r}; set SPANTRIAL_API_KEY to a long key, "
                "or listen on 127.0.0.1."
            )
        for key in keys:
            if not key:
                raise InvalidInput("A key is empty; is the variable that should hold it set?")
            if not (key.isascii() and key.isprintable()) or " " in key:
                raise InvalidInput("A key travels in a header, so it must be printable ASCII with no spaces.")
        if len(set(keys)) < len(keys):
            raise InvalidInput(
                "API, read and ingest keys must differ, or one's holders get another's rights."
            )
        if bool(self.tls_cert) != bool(self.tls_key):
            raise InvalidInput("TLS needs both --tls-cert and --tls-key.")
