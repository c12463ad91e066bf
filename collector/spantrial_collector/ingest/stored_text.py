"""Text as it is stored: valid UTF-8, within a size, and marked where something is missing."""

import re
from collections.abc import Callable
from typing import Any

import orjson

CUT = "…[cut]"
SECRET = "[secret]"
LONGEST_SECRET = 300
_LAST_WORD = re.compile(r"[^\s\"',]*[\d ().+-]*")  # matched against reversed text


def valid_text(text: str) -> str:
    """UTF-8 has no form for half a surrogate pair."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def cut_text(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    kept = text[: max(limit - len(CUT), 0)]
    # Half of a key or a card number would no longer be recognised by a mask.
    last_word = _LAST_WORD.match(kept[: -LONGEST_SECRET - 1 : -1])
    return kept[: len(kept) - (last_word.end() if last_word else 0)] + CUT


def parse_structure(text: str) -> Any:
    """The list, dict or quoted string that `text` is the JSON of, else None."""
    if text.startswith(("{", "[", '"')):
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            pass
    return None


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    """JSON data with every text but its keys changed."""
    if isinstance(data, dict):
        return {key: each_text(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [each_text(item, change) for item in data]
    return change(data) if isinstance(data, str) else data
