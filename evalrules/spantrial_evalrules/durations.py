"""Lengths of time as people write them."""

import re

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
_SHORT_FORMS = {"secs": "s", "mins": "m", "hr": "h", "hrs": "h"}
_WRITTEN = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)")
LONGEST_SECONDS = 36_500 * 86_400
EXAMPLES = "45s, 30m (minutes), 12h, 30d or 8w"


def parse_duration(text: str) -> float | None:
    """The seconds in `text`, such as 45s or 12 hours; None if it is no such thing."""
    # A capital M may mean months, and as a retention in minutes it would delete nearly everything.
    if (text := text.strip()).endswith("M") or not (found := _WRITTEN.fullmatch(text.lower())):
        return None
    unit = _SHORT_FORMS.get(found[2], found[2])
    seconds = float(found[1]) * next((size for name, size in _SECONDS.items() if name.startswith(unit)), 0)
    return seconds if 1 <= seconds <= LONGEST_SECONDS else None


def duration_text(seconds: float) -> str:
    """Roughly, such as "9.5 hours"."""
    name = next((name for name in ("days", "hours", "minutes") if seconds >= 2 * _SECONDS[name]), "seconds")
    count = seconds / _SECONDS[name]
    written = f"{max(count, 1):.2g}" if count < 10 else f"{count:,.0f}"
    return f"{written} {name[:-1] if written == '1' else name}"
