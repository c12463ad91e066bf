"""Values over time, as places on a plot. Places are percentages, so a chart fits any width."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise
from math import ceil, floor, log10
from typing import Any

Row = Mapping[str, Any]
SERIES_STYLES = 6  # colours, each with a marker of its own


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    title: str


@dataclass(frozen=True)
class Series:
    style: int
    points: list[Point]
    joins: list[tuple[Point, Point]]  # only of adjacent periods, so one with no value is a gap


@dataclass(frozen=True)
class Chart:
    title: str
    ticks: list[str]  # from the top
    first: str
    last: str
    series: list[Series]


def chart(
    title: str,
    rows: Iterable[Row],
    column: str,
    write: Callable[[float], str],
    periods: Sequence[datetime],
    styles: Mapping[str | None, int],
) -> Chart:
    """A line for each version in `styles`. Each row has a `period`, an `agent_version` and `column`."""
    values = {(row["agent_version"], row["period"]): row[column] for row in rows if row[column] is not None}
    values = {key: value for key, value in values.items() if key[0] in styles and key[1] in periods}
    if column == "pass_rate":
        low, high = min(floor(min(values.values(), default=0) * 10) / 10, 0.8), 1.0
    else:
        low, high = 0, round_up(max(values.values(), default=0))
    when = partial(period_text, periods=periods)

    def point(version: str | None, at: int) -> Point | None:
        if (value := values.get((version, periods[at]))) is None:
            return None
        x, y = 100 * (at + 0.5) / len(periods), 100 * (high - value) / (high - low)
        return Point(
            round(x, 2), round(y, 2), f"{version or 'no version'}, {when(periods[at])}: {write(value)}"
        )

    series = []
    for version, style in styles.items():
        points = [point(version, at) for at in range(len(periods))]
        series.append(
            Series(style, [p for p in points if p], [(p, q) for p, q in pairwise(points) if p and q])
        )
    ticks = [write(value) for value in (high, (high + low) / 2, low)] if values else []
    return Chart(title, ticks, when(periods[0]), when(periods[-1]), series)


def period_text(period: datetime, periods: Sequence[datetime]) -> str:
    """As exactly as it takes to tell it from its neighbours."""
    step = (periods[1] - periods[0]).total_seconds() if periods[1:] else 86_400
    return f"{period:%b} {period.day}" + f", {period:%H:%M}" * (step < 86_400) + f":{period:%S}" * (step < 60)


def round_up(value: float) -> float:
    if value <= 0:
        return 1
    step = 2 * 10.0 ** floor(log10(value / 2))
    return ceil(value / step) * step
