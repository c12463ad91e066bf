"""`spantrial serve`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from spantrial import target
from spantrial.cli.ages import AGE
from spantrial.cli.options import Command, data_dir_option

_PORT = click.IntRange(0, 65535)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
SHORTEST_LISTED_KEY = 16


class _Key(click.types.StringParamType):
    name = "key"

    def split_envvar_value(self, rv: str) -> list[str]:
        keys = target.keys_in(rv)
        # One key that happens to hold a comma must not become two weak ones.
        if len(keys) > 1 and min(map(len, keys)) < SHORTEST_LISTED_KEY:
            raise click.UsageError(
                f"Commas separate the keys in a variable, and each needs {SHORTEST_LISTED_KEY} characters."
            )
        return keys or [""]


def _key_option(kind: str, allows: str) -> Callable[[Command], Command]:
    return click.option(
        f"--{kind}-key",
        f"{kind}_keys",
        type=_Key(),
        multiple=True,
        envvar=f"SPANTRIAL_{kind.upper()}_KEY",
        show_envvar=True,
        help=f"{allows} Repeat it to rotate keys.",
    )


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a key.")
@click.option(
    "--port", type=_PORT, default=4318, show_default=True, metavar="PORT", help="0 picks a free one."
)
@click.option("--grpc-port", type=_PORT, metavar="PORT", help="For OTLP over gRPC.  [default: 4317]")
@data_dir_option
@click.option(
    "--rules", "rule_sources", metavar="FILE", multiple=True, help="A Python or YAML file, or a module."
)
@click.option("--retention", type=AGE, help="Delete traces older than this, such as 30d.  [default: never]")
@click.option("--archive", metavar="PLACE", help="Copy spans to Parquet in a folder or s3://BUCKET/PREFIX.")
@click.option("--archive-every", type=AGE, default="1m", show_default=True, help="The time between copies.")
@click.option("--memory-limit", metavar="SIZE", help="Such as 4GB.  [default: by the machine or container]")
@click.option(
    "--workers", metavar="N", help="Processes to decode, and to apply rules.  [default: by the cores]"
)
@click.option(
    "--max-lag", type=AGE, default="2m", show_default=True, help="Of traces, before /healthz fails."
)
@_key_option("api", "Allows everything.")
@_key_option("read", "Allows only reading.")
@_key_option("ingest", "Allows only sending.")
@click.option(
    "--hash-key", envvar="SPANTRIAL_HASH_KEY", show_envvar=True, help="To match scores to masked ids."
)
@click.option("--tls-cert", type=_FILE, help="A PEM certificate chain, for HTTP and gRPC.")
@click.option("--tls-key", type=_FILE, help="Its PEM private key.")
def command(data_dir: str | None, **given: Any) -> None:
    """Run the collector: OTLP, the API and the dashboard."""
    from spantrial_collector.serve import serve
    from spantrial_collector.server.settings import Settings

    for name in "memory_limit", "workers", "hash_key":  # the store reads them there, also outside a collector
        if value := given.pop(name):
            os.environ[f"SPANTRIAL_{name.upper()}"] = value
    serve(target.resolve(data_dir=data_dir).data_dir, Settings(**given))
