"""How times, amounts and payloads are written on a page. What is unknown is a dash, never 0."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import wraps
from itertools import zip_longest
from typing import Any

import orjson

from spantrial_evalrules.trace import Span

UNKNOWN = "–"
LONGEST_TEXT = 20_000  # characters of one message or payload; SQL gives the rest
LEAD_IN = 1_000
_AGES = (86_400, "d"), (3_600, "h"), (60, "min")


def _if_known(write: Callable[[Any], str]) -> Callable[[Any], str]:
    return wraps(write)(lambda value: UNKNOWN if value is None or value != value else write(value))


@_if_known
def duration(ms: float) -> str:
    if 0 < ms < 1:
        return f"{ms * 1000:.0f} µs"
    if ms < 1000:
        return f"{ms:.2g} ms" if ms < 10 else f"{ms:.0f} ms"
    return f"{ms / 1000:.3g} s" if ms < 120_000 else f"{ms / 60_000:,.1f} min"


def latency(ms: float | None) -> str:
    """Of a trace or a span. One that took no time was not timed, as in an imported transcript."""
    return duration(ms or None)


@_if_known
def money(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${Decimal(f'{usd:.3g}'):f}"


@_if_known
def amount(count: float) -> str:
    return f"{count:,.0f}"


@_if_known
def share(rate: float) -> str:
    return f"{rate:.1%}"


def points(change: float | None) -> str:
    """A threshold on a rate, for a field that takes percentage points."""
    return "" if change is None else f"{100 * change:.10g}"


def tags_line(tags: Mapping[str, str | list[str]] | None) -> str:
    """A monitor's tags for a field, as one line of CSV."""
    pairs = (
        f"{name}={value}"
        for name, values in (tags or {}).items()
        for value in ([values] if isinstance(values, str) else values)
    )
    return ", ".join('"' + pair.replace('"', '""') + '"' if "," in pair else pair for pair in pairs)


@_if_known
def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


@_if_known
def age(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    if not -60 < seconds < 30 * 86_400:
        return f"{time:%Y-%m-%d}"
    return next((f"{seconds // size:.0f} {unit} ago" for size, unit in _AGES if seconds >= size), "just now")


def clipped(text: str | None, limit: int = LONGEST_TEXT) -> str:
    text = text or ""
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def clipped_pair(a: str | None, b: str | None) -> list[str]:
    """Both from a little before their first difference, if that would be cut off."""
    same = next((at for at, (x, y) in enumerate(zip_longest(a or "", b or "")) if x != y), 0)
    start = same - LEAD_IN if same > LONGEST_TEXT - LEAD_IN else 0
    lead = f"[the same for {start:,} characters] …" if start else ""
    return [lead + clipped((text or "")[start:]) for text in (a, b)]


def payload(value: object) -> str:
    """JSON is indented, and other text left as it is."""
    if isinstance(value, str):
        if len(value) > LONGEST_TEXT or not value.startswith(("{", "[")):
            return clipped(value)
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    with suppress(orjson.JSONEncodeError):
        if not isinstance(value, str):
            value = orjson.dumps(value, default=str, option=orjson.OPT_INDENT_2).decode()
    return clipped(str(value))


def one_row(value: object) -> str:
    """A tool's arguments, without their indentation."""
    return re.sub(r"\n *", " ", payload(value))


def stack_trace(span: Span) -> str:
    """Of the last exception that the span recorded. A long one keeps both ends, where the cause is."""
    holders = [span.attributes, *(event.get("attributes") or {} for event in span.events)]
    text = str(next(filter(None, (each.get("exception.stacktrace") for each in reversed(holders))), ""))
    if (extra := len(text) - LONGEST_TEXT) <= 0:
        return text
    return f"{text[: LONGEST_TEXT // 2]}\n… [{extra:,} more characters]\n{text[-LONGEST_TEXT // 2 :]}"


FILTERS: dict[str, Callable[..., object]] = {
    write.__name__: write
    for write in (
        duration,
        latency,
        money,
        amount,
        share,
        points,
        tags_line,
        moment,
        age,
        clipped,
        clipped_pair,
        payload,
        one_row,
        stack_trace,
    )
}
