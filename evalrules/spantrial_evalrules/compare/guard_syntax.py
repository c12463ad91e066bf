"""A guard as users write it, such as `cost<=+10%` or `p95<=2s`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.report.results import GuardKind

_SYNTAX = re.compile(r"([a-z0-9_]+)(?:<=?|≤)([+-]?)(\$?)((?:\d[\d,_]*)?\.?\d+)(%|[a-z]*)")
_PERCENTILE = re.compile(r"(?:(?:duration|latency)_?)?p(50|75|90|95|99)(?:_?(?:duration|latency))?")
_BETWEEN_GUARDS = re.compile(r"[,;]\s*(?=[a-z])", re.IGNORECASE)
_MEASURES = {
    **dict.fromkeys(["cost", "cost_usd"], "cost"),
    **dict.fromkeys(["tokens"], "tokens"),
    **dict.fromkeys(["error_rate", "errorrate", "errors"], "error_rate"),
    **dict.fromkeys(
        ["mean", "duration", "duration_ms", "latency", "mean_duration", "meanduration"], "duration"
    ),
}
MILLISECONDS_FROM = 100  # a smaller duration with no unit may well be meant in seconds
# What each unit is worth on the measure's own scale.
_UNITS: dict[str, dict[str, float]] = {
    "cost": {"": 1, "$": 1, "usd": 1},
    "tokens": {"": 1, "k": 1000},
    "error_rate": {"": 1, "%": 0.01, "pt": 0.01, "pts": 0.01, "pp": 0.01},
    "duration": {"": 1, "ms": 1, "s": 1000, "min": 60_000},
}


class Limit(NamedTuple):
    guard: str  # as it was written, without spaces
    measure: str
    quantile: float | None  # None for the mean
    kind: GuardKind
    value: float


def guard_texts(given: object) -> tuple[str, ...]:
    """The checked guards in `given`: one text or several, each of which may list more with commas."""
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str | dict) else [given]
    if not all(isinstance(item, str) for item in items):
        raise InvalidInput(f'guards must be a list such as ["cost<=+10%", "p95<=2s"], not {given!r}.')
    parts = (part for item in items for part in _BETWEEN_GUARDS.split(str(item)) if part.strip())
    return tuple(dict.fromkeys(parse_guard(part).guard for part in parts))


def parse_guard(text: str) -> Limit:
    guard = "".join(text.split()).lower()
    if not (found := _SYNTAX.fullmatch(guard)):
        raise InvalidInput(
            f"{text!r} is not a guard; write one like cost<=+10%, p95<=2s or error_rate<=+1pt, "
            "and in a shell put it in quotes."
        )
    name, sign, dollar, digits, unit = found.groups()
    percentile = _PERCENTILE.fullmatch(name.replace("median", "p50"))
    if not (measure := "duration" if percentile else _MEASURES.get(name)):
        raise InvalidInput(
            f"Guard {guard}: there is no measure {name!r}; "
            "use cost, tokens, error_rate, mean, p50, p95 or p99."
        )
    if re.search(r",(?!\d{3}\b)|^0,", digits):
        raise InvalidInput(f"Guard {guard}: write decimals with a point.")
    number, quantile = float(sign + digits.replace(",", "")), percentile and int(percentile[1]) / 100
    # Only a rate can itself be a percentage.
    if unit == "%" and not dollar and (sign or measure != "error_rate"):
        return Limit(guard, measure, quantile, "relative", number / 100)
    if (worth := _UNITS[measure].get(dollar + unit)) is None:
        units = ", ".join(filter(None, {"%": 0} | _UNITS[measure]))
        raise InvalidInput(f"Guard {guard}: {name} is not in {dollar + unit}; use one of {units}.")
    if measure == "duration" and not (unit or name.endswith("_ms")) and 0 < abs(number) < MILLISECONDS_FROM:
        raise InvalidInput(f"Guard {guard}: give the unit, as in {guard}s or {guard}ms.")
    if measure == "error_rate" and abs(number * worth) >= 1:
        raise InvalidInput(
            f"Guard {guard}: an error rate is below 1; write error_rate<=2% or error_rate<=+1pt."
        )
    return Limit(guard, measure, quantile, "change" if sign else "level", number * worth)
