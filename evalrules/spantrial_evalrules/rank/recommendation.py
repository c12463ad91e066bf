"""Which run to use. That one cannot be told from the best is no evidence for it: a small run never can."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isnan

from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.engine import compare
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.report.opening import sentence
from spantrial_evalrules.report.ranking_results import Standing
from spantrial_evalrules.report.results import Guard
from spantrial_evalrules.runs.table import RunTable

CHEAPER = "cost<=-1%"  # a guard, so that it holds only beyond noise


def objection_to_candidate(against_baseline: Comparison) -> str:
    if not against_baseline.exit_code:
        return ""
    return str(sentence(replace(against_baseline, exit_code=0)))  # with no advice on one release


def objection_to_baseline(label: str, guards: Sequence[Guard]) -> str:
    """A limit such as p95<=2s applies to the baseline too."""
    beyond = [guard.guard for guard in guards if guard.kind == "level" and guard.a_value > guard.limit]
    return f"{label} is itself beyond the guard {beyond[0]}." if beyond else ""


def recommend(
    standings: Sequence[Standing],
    pair: Callable[[Standing, Standing], tuple[RunTable, RunTable]],
    threshold: float,
    options: Options,
) -> tuple[str | None, str]:
    """The label of the run to use, and why. `standings` are best first."""
    baseline = next(each for each in standings if each.is_baseline)
    allowed = [each for each in standings if not each.objection]
    if all(each.is_baseline for each in allowed):
        if any(each.verdict not in (None, "regression") for each in standings):
            return None, f"no candidate has been shown to be as good as {baseline.label}"
        return baseline.label if allowed else None, "every candidate is a regression or breaks a guard"
    leader = _leader(allowed, threshold)
    # An unknown cost is NaN, which is neither above nor below another.
    for other in sorted((each for each in allowed if each.cost < leader.cost), key=lambda each: each.cost):
        if _as_good_and_cheaper(*pair(leader, other), options, free=not other.cost):
            return other.label, (
                f"it costs {1 - other.cost / leader.cost:.0%} less than {leader.label}, "
                "and is shown to be no worse by the threshold"
            )
    if leader.is_baseline:
        return leader.label, "no candidate has been shown to be better, or as good and cheaper"
    if not _is_better(leader):
        return leader.label, f"it is as good as {baseline.label}, and keeps to the guards"
    grounds = f"it is better than {baseline.label}"
    if isnan(leader.cost):
        return leader.label, f"{grounds}, though its cost is not known"
    return leader.label, f"{grounds}, and no cheaper run has been shown to be as good"


def _leader(allowed: Sequence[Standing], threshold: float) -> Standing:
    """The highest that improves on the baseline, but for one whose place rests on far less evidence."""
    better = [each for each in allowed if _is_better(each)] or [e for e in allowed if e.is_baseline]
    if not better:
        return allowed[0]
    surest = max((each.ci_lower for each in better if each.placed), default=0)
    return next((each for each in better if each.ci_lower >= surest - threshold), better[0])


def _is_better(standing: Standing) -> bool:
    slightly = standing.verdict == "significant_below_threshold" and standing.ci_lower > 0
    return standing.verdict == "improvement" or slightly


def _as_good_and_cheaper(leader: RunTable, other: RunTable, options: Options, *, free: bool) -> bool:
    try:
        return not compare(leader, other, replace(options, guards=[] if free else [CHEAPER])).exit_code
    except InvalidInput:  # they have no task in common
        return False
