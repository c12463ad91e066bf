"""Ids, times and the values of scores, as people and other tools write them. The light install uses it."""

import math
import re
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from spantrial_collector.ingest.otlp.fields import Rejected, checked_time

TRACE_ID_DIGITS, SPAN_ID_DIGITS = 32, 16
_EPOCH = datetime.fromtimestamp(0, UTC)
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?")
_YEAR_5000 = 10**11  # in seconds; a larger number is in a smaller unit
_TRUE = "true", "t", "yes", "y", "up", "thumbs up", "thumb up", "thumbsup", "👍", "pass", "passed", "success"
_FALSE = "false", "f", "no", "n", "down", "thumbs down", "thumb down", "thumbsdown", "👎", "fail", "failed"
_WORDS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys((*_FALSE, "failure"), 0.0)
_DECORATION = re.compile("[\\s_\\ufe0f\\U0001f3fb-\\U0001f3ff-]+")  # between words, or an emoji's skin tone


def hex_id(given: object, digits: int) -> str:
    """The id itself if OTLP can hold it, as it can a UUID; else a hash of it."""
    plain = str(given).strip().lower().replace("-", "").removeprefix("0x")
    if re.fullmatch(f"[0-9a-f]{{{digits}}}", plain) and plain.strip("0"):
        return plain
    return sha256(str(given).encode(errors="replace")).hexdigest()[:digits]


def time_ns(given: object) -> int | None:
    """From ISO 8601, in UTC if it has no zone, or from seconds, milliseconds or smaller units since 1970."""
    if given is None or given == "":
        return None
    try:
        if _NUMBER.fullmatch(text := str(given).strip()):
            seconds = float(text)
            while _YEAR_5000 < seconds < math.inf:
                seconds /= 1000
            return checked_time(round(seconds * 1e6) * 1000)
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise Rejected(
            f"{str(given)[:40]!r} is not a time; expected ISO 8601 or seconds since 1970"
        ) from None
    return checked_time(
        (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    )


def score_number(value: Any) -> float | None:
    """None for text that names a category."""
    is_text = isinstance(value, str)
    if is_text and (word := _DECORATION.sub(" ", value.lower()).strip()) in _WORDS:
        return _WORDS[word]
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        if is_text and value.strip():
            return None
        found = "empty" if is_text or value is None else f"a {type(value).__name__}"
        raise Rejected(f"the value is {found}; expected true, false, a number or a category") from None
    if not math.isfinite(number):
        raise Rejected(f"the value is {number}; expected a finite number")
    return number
