"""Attribute values, which may be of any type, to the types that columns need. None means unusable."""

import ast
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson

from spantrial_collector.ingest.otlp.from_json import parse
from spantrial_collector.ingest.splits import as_fractions, shares_text
from spantrial_collector.ingest.tags import TAG_LIMIT

MAX_COUNT = 2**40  # more is no token count, and sums must stay within 64 bits
STRING_LITERAL = r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""  # a pattern for a Python string
_SCRUBBED = "[Scrubbed due to "  # what Logfire puts in place of a value
_MAX_PATH = 8
_MAX_SHARES = 10_000  # characters
_MAX_LITERAL = 1 << 20  # characters; Python's parser needs many times that in memory

# What libraries write in place of text that they were told not to record.
REDACTED = ("<REDACTED>", "__REDACTED__", "[REDACTED]", "redacted-by-litellm")


def as_json(value: Any) -> str | None:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # nested more deeply than orjson writes
        return None


def as_text(value: Any) -> str | None:
    return value if value is None or type(value) is str else as_json(value)


def as_name(value: Any) -> str | None:
    if type(value) is str:
        return value if value and not value.startswith(_SCRUBBED) else None
    return str(value) if type(value) in (int, float) else None


def as_count(value: Any) -> int | None:
    if type(value) is not int:
        value = decoded(value)
        if type(value) not in (int, float):
            return None
    return int(value) if 0 <= value < MAX_COUNT else None


def as_cost(value: Any) -> float | None:
    """Dollars, from a number, or from an object with a total or with its parts."""
    if isinstance(value := decoded(value), dict):
        parts = [part for part in value.values() if type(part) in (int, float)]
        total = first(value, "total", "total_cost")
        value = sum(parts) if total is None and parts else total
    return float(value) if type(value) in (int, float) and 0 <= value < MAX_COUNT else None


def as_flag(value: Any) -> bool | None:
    value = decoded(value.lower()) if type(value) is str else value
    return bool(value) if value in (0, 1) else None


def as_shares(value: Any) -> str | None:
    """A split's shares, as fractions in JSON."""
    text = as_text(value)
    return _normalised_shares(text) if text and len(text) <= _MAX_SHARES else None


@lru_cache(maxsize=64)
def _normalised_shares(text: str) -> str | None:
    shares = decoded(text)
    fractions = as_fractions(shares) if isinstance(shares, dict) else None
    return shares_text(fractions) if fractions else None


def as_tags(value: Any) -> dict[str, str]:
    """From a list of names."""
    names = structured(value)
    names = names if isinstance(names, list) else [names]
    return {name[:TAG_LIMIT]: "true" for name in map(as_name, names) if name}


def decoded(value: Any) -> Any:
    """What a JSON string holds. Anything else is returned as it is."""
    if type(value) is not str:
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        if value.startswith(("{", "[")) and ("NaN" in value or "\\ud" in value):  # see `parse`
            with suppress(ValueError):
                (value,) = parse(value)
        return value


def structured(value: Any) -> Any:
    """The object or array that a string holds. Other text, `42` and `"quoted"` included, stays text."""
    return decoded(value) if type(value) is str and value.startswith(("{", "[")) else value


def literal(value: Any) -> Any:
    """What the `repr` of plain Python data holds. None if the text is anything else."""
    if type(value) is not str or len(value) > _MAX_LITERAL:
        return None
    try:
        return orjson.loads(orjson.dumps(ast.literal_eval(value)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def is_cut_json(value: Any) -> bool:
    """JSON that a limit on attributes' length cut short, which must not be read as plain text."""
    return type(value) is str and value.startswith(('{"', '[{"')) and decoded(value) is value


def unquoted(value: Any) -> Any:
    """For libraries that write every value as JSON, even a plain string."""
    if value == "null":
        return None
    return decoded(value) if type(value) is str and value.startswith('"') else value


def at(value: Any, *path: str) -> Any:
    """A field of an object, or of the JSON text of one."""
    value = structured(value)
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(holder: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := holder.get(key)) is not None:
            return value
    return None


def unflattened(flat: dict[str, Any]) -> Any:
    """{"0.role": "user"} to [{"role": "user"}]. Indices sort as numbers, and need not start at 0."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *path, last = key.split(".", _MAX_PATH)
        node = tree
        for step in path:
            if type(node.get(step)) is not _Branch:
                node[step] = _Branch()
            node = node[step]
        node.setdefault(last, value)
    return _with_lists(tree)


def index_order(index: str) -> tuple[int, str]:
    return len(index), index


class _Branch(dict[str, Any]):
    """A node that `unflattened` made. A plain dict is an attribute's own value, and is never changed."""


def _with_lists(node: dict[str, Any]) -> Any:
    children = {key: _with_lists(child) if type(child) is _Branch else child for key, child in node.items()}
    indices = sorted(filter(str.isdigit, children), key=index_order)
    return [children[index] for index in indices] if indices else children
