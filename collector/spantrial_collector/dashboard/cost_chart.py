"""A ranking's runs as places on a plot of quality against cost. Places are percentages."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10

from spantrial_evalrules.report.ranking_outline import cost_text, places
from spantrial_evalrules.report.ranking_results import RankingFindings, Standing
from spantrial_evalrules.report.wording import Figures, in_full

LOG_SCALE_FROM = 20  # times the cheapest run's cost
MOST_STEPS = 4
UNKNOWN_WIDTH = 22  # percent, for the runs whose cost is not known

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Mark:
    standing: Standing
    place: str
    x: float
    y: float
    x_interval: tuple[float, float] | None
    y_interval: tuple[float, float] | None
    title: str


@dataclass(frozen=True)
class CostChart:
    marks: list[Mark]
    x_ticks: Ticks
    y_ticks: Ticks
    zero: float  # the baseline's height
    unknown_from: float | None  # where the strip for unknown costs begins
    log_scale: bool


def cost_chart(ranking: RankingFindings) -> CostChart:
    """Quality is the change from the baseline, which is what was tested. Better is always up."""
    shown = [(p, each) for p, each in zip(places(ranking), ranking.standings, strict=True) if each.placed]
    priced = [each for _, each in shown if isfinite(each.cost)]
    unknown = [each.label for _, each in shown if not isfinite(each.cost)]
    width = 100 if not unknown else 100 - UNKNOWN_WIDTH - 6 if priced else 0
    unknown_from = 100 - UNKNOWN_WIDTH if priced else 0
    x, x_ticks, log_scale = _cost_axis(priced, width)

    ends = [end for _, each in shown for end in (each.ci_lower, each.delta, each.ci_upper) if isfinite(end)]
    steps = _steps(min(*ends, -ranking.threshold), max(*ends, ranking.threshold))
    write = Figures(ranking.metric, steps[1] - steps[0])
    sign = 1 if ranking.direction == "higher" else -1

    def y(delta: float) -> float:
        return round(100 * (steps[-1] - delta) / (steps[-1] - steps[0]), 2)

    def mark(place: str, each: Standing) -> Mark:
        if each.label in unknown:
            at = unknown_from + (100 - unknown_from) * (unknown.index(each.label) + 0.5) / len(unknown)
        else:
            at = x(each.cost)
        interval = write.interval(sign * each.ci_lower, sign * each.ci_upper)
        quality = "the baseline" if each.is_baseline else f"{write.change(sign * each.delta)} {interval}"
        return Mark(
            each,
            place,
            round(at, 2),
            y(each.delta),
            (x(each.cost_lower), x(each.cost_upper)) if isfinite(each.cost_upper) else None,
            (y(each.ci_lower), y(each.ci_upper)) if isfinite(each.ci_lower) else None,
            f"{each.label}: {quality}; cost {cost_text(each)}",
        )

    y_ticks = [(y(step), write.change(sign * step) if step else "baseline") for step in steps]
    marks = [mark(place, each) for place, each in shown]
    return CostChart(marks, x_ticks, y_ticks, y(0), unknown_from if unknown else None, log_scale)


def _cost_axis(priced: list[Standing], width: float) -> tuple[Callable[[float], float], Ticks, bool]:
    costs = [each.cost for each in priced] or [0]
    log_scale = 0 < LOG_SCALE_FROM * min(costs) <= max(costs)
    if log_scale:
        steps = [10.0**power for power in range(floor(log10(min(costs))), ceil(log10(max(costs))) + 1)]
    else:  # a very wide interval is cut off, so that it does not crowd the runs together
        uppers = [min(each.cost_upper, 2 * max(costs)) for each in priced if isfinite(each.cost_upper)]
        steps = _steps(0, 1.05 * max(*costs, *uppers, 0))
    scale: Callable[[float], float] = log10 if log_scale else float

    def x(cost: float) -> float:
        within = min(max(cost, steps[0]), steps[-1])
        return round(width * (scale(within) - scale(steps[0])) / (scale(steps[-1]) - scale(steps[0])), 2)

    return x, [(x(step), in_full(step)) for step in steps if priced], log_scale


def _steps(low: float, high: float) -> list[float]:
    """Round values, evenly spaced, that reach past both ends."""
    least = (high - low) / MOST_STEPS or 0.01
    step = next(s for size in (1, 2, 5, 10) if (s := size * 10.0 ** floor(log10(least))) >= least)
    first = floor(low / step)
    return [at * step for at in range(first, max(ceil(high / step), first + 1) + 1)]
