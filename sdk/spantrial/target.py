"""Where this process sends spans and asks questions."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from spantrial_evalrules.errors import InvalidInput

DEFAULT_DATA_DIR = ".spantrial"


class Target(NamedTuple):
    endpoint: str | None
    data_dir: Path
    api_key: str | None
    archive: str | None = None  # questions go to it, and spans still go to the endpoint or the folder
    headers: tuple[tuple[str, str], ...] = ()  # for a gateway in front of the endpoint


_chosen: Target | None = None


def resolve(
    endpoint: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Target:
    """Arguments win over the environment."""
    endpoint = endpoint or os.environ.get("SPANTRIAL_ENDPOINT")
    folder = data_dir or os.environ.get("SPANTRIAL_DATA_DIR") or DEFAULT_DATA_DIR
    return Target(
        endpoint.rstrip("/").removesuffix("/v1/traces") if endpoint else None,
        Path(folder).expanduser().absolute(),
        api_key or key_from("SPANTRIAL_API_KEY"),
        os.environ.get("SPANTRIAL_ARCHIVE") or None,
        _headers(headers),
    )


def keys_in(text: str) -> list[str]:
    """A collector's variable may list several keys, between commas."""
    return [key.strip() for key in text.split(",") if key.strip()]


def key_from(variable: str) -> str | None:
    return next(iter(keys_in(os.environ.get(variable, ""))), None)


def _headers(given: Mapping[str, str] | None) -> tuple[tuple[str, str], ...]:
    """The variable is written as OpenTelemetry's is: `name=value,name=value`, with `%2C` for a comma."""
    if given is None:
        pairs = [
            each.partition("=") for each in os.environ.get("SPANTRIAL_HEADERS", "").split(",") if each.strip()
        ]
        if not all(equals for _, equals, _ in pairs):
            raise InvalidInput("SPANTRIAL_HEADERS must be written as name=value,name=value.")
        given = {name: unquote(value) for name, _, value in pairs}
    if not isinstance(given, Mapping):
        raise InvalidInput("headers must be a dict, such as {'x-tenant': 'acme'}.")
    checked = {str(name).strip().lower(): str(value).strip() for name, value in given.items()}
    for name, value in checked.items():
        if not re.fullmatch(r"[a-z0-9_.-]+", name):
            raise InvalidInput("A header's name may hold only letters, digits, '-', '_' and '.'.")
        if not (value.isascii() and value.isprintable()):
            raise InvalidInput(f"The value of the header {name!r} must be printable ASCII, on one line.")
    return tuple(checked.items())


def choose(target: Target | None) -> None:
    """Make `st.evals` and `st.sql` follow `target`; None returns them to the environment."""
    global _chosen
    _chosen = target


def current() -> Target:
    return _chosen or resolve()
