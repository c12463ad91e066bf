"""Tags: names and values, both text, by which users divide their traffic."""

from enum import Enum
from numbers import Number

TAG_LIMIT = 1_000  # characters of a name or a value


def tag_text(value: object) -> str | None:
    """None for a value that is no text, number or boolean."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)[:TAG_LIMIT] if isinstance(value, str | Number) else None
