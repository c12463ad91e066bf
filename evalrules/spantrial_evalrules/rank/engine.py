"""Ranking runs: each candidate against the baseline, then every two against each other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isnan, nan

from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.engine import compare
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.rank import costs
from spantrial_evalrules.rank.best import better_runs
from spantrial_evalrules.rank.ranking import Ranking
from spantrial_evalrules.rank.recommendation import objection_to_baseline, objection_to_candidate, recommend
from spantrial_evalrules.rank.runs import Pair, for_each_of
from spantrial_evalrules.report.opening import alarms, young_sessions
from spantrial_evalrules.report.ranking_results import Standing
from spantrial_evalrules.report.results import EvalCompareRuleDelta, Significance
from spantrial_evalrules.runs.table import RunTable
from spantrial_evalrules.stats.decision import RESIDUE


def rank(
    runs: Sequence[RunTable], options: Options, rank_by: str | None = None, pair: Pair | None = None
) -> Ranking:
    """`runs` have distinct labels, and the baseline is the first. `pair` adds what holds for two alone."""
    pair = pair or (lambda a, b: (runs[a], runs[b]))
    candidates = range(1, len(runs))
    corrected = for_each_of(len(candidates), options)
    comparisons = [_compared(*pair(0, at), corrected) for at in candidates]
    rule = _ranking_rule(comparisons, rank_by)
    of_all_graders = all(rule != column.spec.name for run in runs for column in run.rules)
    better = better_runs(
        pair, len(runs), None if of_all_graders and rule != options.metric else rule, options
    )

    standings = [_baseline(comparisons, rule), *(_candidate(c, rule, len(candidates)) for c in comparisons)]
    per_conversation = any(costs.conversations_differ(runs[0], run) for run in runs[1:])
    for at, run in enumerate(runs):
        cost, lower, upper = costs.mean_cost(run, options.level, per_conversation=per_conversation)
        p95 = costs.p95_duration(run)
        standings[at] = replace(standings[at], cost=cost, cost_lower=lower, cost_upper=upper, p95_ms=p95)
    order = sorted(range(len(runs)), key=lambda at: _best_first(standings[at]))
    standings = [
        replace(standings[at], beaten_by=[runs[other].label for other in order if other in better[at]])
        for at in order
    ]

    # Runs that share different cases with each other can beat one another in a circle.
    contenders = [each for each in standings if not each.beaten_by] or standings
    cheapest = min((each for each in contenders if not isnan(each.cost)), key=lambda e: e.cost, default=None)
    given_at, first = {run.label: at for at, run in enumerate(runs)}, comparisons[0]
    recommended, reason = recommend(
        standings, lambda a, b: pair(given_at[a.label], given_at[b.label]), first.threshold, corrected
    )
    codes = {comparison.exit_code for comparison in comparisons}
    return Ranking(
        metric=first.metric,
        direction=first.direction,
        threshold=first.threshold,
        confidence=options.confidence,
        rank_by=rule,
        baseline=runs[0].label,
        standings=standings,
        contenders=[each.label for each in contenders],
        cheapest=cheapest.label if cheapest else None,
        recommended=recommended,
        reason=reason,
        cost_per="conversation" if per_conversation else "trial" if first.trials else "trace",
        live=any(run.live for run in runs),
        exit_code=0 if 0 in codes else max(codes),
        notes=list(_notes(comparisons)),
    )


def _compared(baseline: RunTable, candidate: RunTable, options: Options) -> Comparison:
    try:
        return compare(baseline, candidate, options)
    except InvalidInput as error:
        raise type(error)(f"{candidate.label} against {baseline.label}: {error}") from None


def _ranking_rule(comparisons: Sequence[Comparison], wanted: str | None) -> str:
    """By default the first that applied. In a suite with several graders, that is all of them together."""
    rows = [row for comparison in comparisons for row in comparison.per_rule]
    names = list(dict.fromkeys(row.rule_name for row in rows))
    if wanted is not None and wanted not in names:
        raise NotFound(f"There is no rule {wanted!r} to rank by; these runs have {listing(names)}.")
    measured = {row.rule_name for row in rows if not isnan(row.significance.delta)}
    return wanted or min(names, key=lambda name: name not in measured, default=comparisons[0].metric)


def _test_of(comparison: Comparison, rule: str) -> Significance:
    tests = (row.significance for row in comparison.per_rule if row.rule_name == rule)
    return next(tests, Significance(design=comparison.design))


def _baseline(comparisons: Sequence[Comparison], rule: str) -> Standing:
    """Its value is the one from the comparison that had most of it."""
    fullest = max(comparisons, key=lambda comparison: _test_of(comparison, rule).a_units)
    return Standing(
        label=fullest.a.label,
        is_baseline=True,
        evidence=fullest.a,
        value=_test_of(fullest, rule).a_mean,
        delta=0.0,
        ci_lower=0.0,
        ci_upper=0.0,
        placed=True,
        objection=objection_to_baseline(fullest.a.label, fullest.guards),
    )


def _candidate(comparison: Comparison, rule: str, candidates: int) -> Standing:
    test = _test_of(comparison, rule)
    skewed = comparison.split and comparison.split.mismatch
    return Standing(
        label=comparison.b.label,
        evidence=comparison.b,
        value=test.b_mean,
        delta=test.delta,
        ci_lower=test.ci_lower,
        ci_upper=test.ci_upper,
        placed=test.verdict != "insufficient_evidence" and not isnan(test.delta) and not skewed,
        verdict=comparison.verdict,
        per_rule=[_adjusted(row, candidates) for row in comparison.per_rule],
        guards=comparison.guards,
        split=comparison.split,
        objection=objection_to_candidate(comparison),
    )


def _adjusted(row: EvalCompareRuleDelta, candidates: int) -> EvalCompareRuleDelta:
    """With p-values to be read against the ranking's own level."""

    def scaled(test: Significance) -> Significance:
        p_value = test.p_adjusted
        return replace(test, p_adjusted=nan if isnan(p_value) else min(p_value * candidates, 1.0))

    return replace(row, significance=scaled(row.significance), traffic=row.traffic and scaled(row.traffic))


def _best_first(standing: Standing) -> tuple[bool, float, bool, float]:
    """Of equals, the cheaper comes first."""
    delta = 0 if isnan(standing.delta) else round(standing.delta / RESIDUE, 0)
    return not standing.placed, -delta, isnan(standing.cost), 0 if isnan(standing.cost) else standing.cost


def _notes(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """Each once, with the candidates that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for comparison in comparisons:
        for note in (*alarms(comparison), *young_sessions(comparison), *comparison.notes):
            about.setdefault(note, []).append(comparison.b.label)
    for note, labels in about.items():
        yield note if len(labels) == len(comparisons) > 1 else f"{listing(labels)}: {note}"
