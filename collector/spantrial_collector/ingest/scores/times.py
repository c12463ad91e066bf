"""Times as spreadsheets, databases and people write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from spantrial_collector.ingest.otlp.fields import Rejected
from spantrial_collector.ingest.spellings import time_ns

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_LONGEST = 100  # characters; searching for the clock takes quadratic time
_YEARS = range(1990, 2200)  # outside these, a number is more likely a mistake than a time
_SPREADSHEET_EPOCH = datetime.combine(date(1899, 12, 30), time.min)
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")  # days since then
_SINCE_1970 = re.compile(r"\d{9,}(?:\.\d*)?")
_CLOCK = re.compile(
    r"(?:,? +at +|[T, ]+)(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)? ?(?:([AP])\.?M\.?)? ?"
    r"(Z|UTC|GMT)?(?: ?([+-]\d\d(?::?\d\d)?))?(?: UTC| \(.*\))?$",
    re.IGNORECASE,
)
_NAMED_ZONE = re.compile(r":\d\d(?: ?[AP]M)? (?:[A-Z]{3,5}(?:[+-]\d\d?)?|\w+/\w+)$")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
_NOISE = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|[\s,./-]", re.IGNORECASE
)
_FORMATS = ["%Y %m %d", *(f.replace("M", m) for f in ("%d M %Y", "M %d %Y", "%d M %y") for m in ("%b", "%B"))]


def is_day_first(texts: Iterable[str]) -> bool | None:
    """What dates such as 13/01/2027 show of their neighbours; None if they show nothing, or disagree."""
    shown = set()
    for start in {text[:10] for text in texts}:
        if found := _DAY_AND_MONTH.match(start):
            if int(found[3]) > 12:
                shown.add(False)
            elif int(found[1]) > 12 or found[2] == ".":
                shown.add(True)
    return shown.pop() if len(shown) == 1 else None


def microseconds(text: str, zone: tzinfo, day_first: bool | None, *, late: bool = False) -> int:
    """`zone` is for a time that names none. With `late`, a date alone is the end of that day."""
    try:
        if len(text) > _LONGEST:
            raise ValueError
        if _SINCE_1970.fullmatch(text):
            moment = _EPOCH + (time_ns(text) or 0) // 1000 * _MICROSECOND
        else:
            moment = _moment(text, day_first)
            if late and ":" not in text and moment.time() == time.min:
                moment = datetime.combine(moment, time.max)
        if moment.year not in _YEARS:
            raise ValueError
    except Rejected:
        raise
    except (ValueError, OverflowError):
        if len(text) <= _LONGEST and _NAMED_ZONE.search(text):  # CST and IST each name several zones
            advice = "write its zone as +01:00, or leave that out and import with --timezone"
        else:
            advice = "write it as 2027-01-31T09:30:00Z"
        raise Rejected(f"{text[:40]!r} is not a time; {advice}") from None
    return ((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - _EPOCH) // _MICROSECOND


def _moment(text: str, day_first: bool | None) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = " ".join(text.split())
    if _SERIAL.fullmatch(text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    if not (clock := _CLOCK.search(text)):
        return datetime.combine(_date(text, day_first), time.min)
    hour, minute, second, half, utc, offset = clock.groups("")
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    iso = f"{hours:02}:{minute}{second}{offset or (utc and 'Z')}"
    return datetime.combine(_date(text[: clock.start()], day_first), time.fromisoformat(iso))


@lru_cache(maxsize=4096)
def _date(text: str, day_first: bool | None) -> date:
    if found := _DAY_AND_MONTH.fullmatch(text):
        first, second, year = int(found[1]), int(found[3]), int(found[4])
        if day_first is None and first != second and max(first, second) <= 12:
            raise Rejected(
                f"in {text!r} the day or the month may be first; "
                "write it as 2027-01-31, or import with --day-first or --month-first"
            )
        day, month = (first, second) if day_first or (day_first is None and first > 12) else (second, first)
        return date(year + 2000 * (year < 100), month, day)
    words = " ".join(_NOISE.sub(" ", text).split())
    for form in _FORMATS:
        with suppress(ValueError):
            return datetime.strptime(words, form).replace(tzinfo=UTC).date()
    raise ValueError
