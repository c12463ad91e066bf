"""What stands beside the verdict: each side's evidence, its cost and latency, and what to bear in mind."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from spantrial_evalrules.compare.matching import Keyed, Match
from spantrial_evalrules.compare.missing import unscored_shares
from spantrial_evalrules.compare.open_sessions import before_cutoffs, cutoffs
from spantrial_evalrules.compare.options import MEASURES, Options
from spantrial_evalrules.compare.score_faults import late_scores
from spantrial_evalrules.compare.series import Series, measure_series
from spantrial_evalrules.compare.unpaired import unpaired
from spantrial_evalrules.report.results import EvalCompareRuleDelta, Measure, Side
from spantrial_evalrules.runs.grades import Grades

APART = timedelta(hours=1)  # runs that span less than this had the same world around them
LEAST_OVERLAP = 0.5
UNSCORED_GAP = 0.05


def side(run: Keyed, rules: list[Grades]) -> Side:
    table = run.table
    judged, unscored, errored = (np.zeros(len(table), bool) for _ in range(3))
    for grades in rules:
        rows, errors = grades.column.rows, grades.errors
        errored[rows[errors]] = True
        unscored[rows[~grades.counted]] = True
    if unscored.any():
        for grades in rules:
            judged[grades.column.rows[grades.counted]] = True
    return Side(
        label=table.label,
        run_id=table.run_id,
        agent_id=table.agent_id,
        agent_version=table.agent_version,
        spec_fingerprints=sorted(table.specs),
        started=table.started,
        ended=table.ended,
        received=len(table) if table.received is None else table.received,
        dropped_spans=table.dropped_spans,
        sampled=len(table),
        sessions=int(np.count_nonzero(np.bincount(run.session))),
        incomplete=int((~table.complete).sum()),
        crashed=int(table.crashed.sum()),
        unscored=int((unscored & ~judged & ~errored).sum()),
        errored=int(errored.sum()),
    )


def measures(matched: Match, options: Options) -> list[Measure]:
    """Unpaired, unadjusted and without a verdict: for reading, not for gating."""
    found, ends = [], cutoffs(matched)
    for name in (*MEASURES, "error_rate"):
        series = before_cutoffs(measure_series(matched, name, 1), ends)
        if len(series.a.rows) and len(series.b.rows):
            effect = unpaired(series, options.level).effect(options.level)
            found.append(
                Measure(
                    name=name,
                    a_mean=effect.a_mean,
                    b_mean=effect.b_mean,
                    delta=effect.delta,
                    ci_lower=effect.lower,
                    ci_upper=effect.upper,
                )
            )
    return found


def notes(
    matched: Match, a: Side, b: Side, per_rule: list[EvalCompareRuleDelta], compared: list[Series]
) -> Iterator[str]:
    shared = int(matched.b.shared.sum())
    if 0 < shared < b.sampled:
        yield f"{shared:,} traces are in both runs, so {a.label} is compared with the rest of {b.label}."
    if a.agent_id and b.agent_id and a.agent_id != b.agent_id:
        yield f"These runs are of two different agents, {a.agent_id} and {b.agent_id}."
    if (
        not (matched.a.table.trials or matched.a.table.split)
        and _ran_apart(a, b)
        and all(r.significance.timing != "side_by_side" for r in per_rule)
    ):
        yield "The versions ran at different times, so the traffic or a service may have changed too."
        times = (f"{s.label} ran {s.started:%Y-%m-%d %H:%M} to {s.ended:%Y-%m-%d %H:%M}" for s in (a, b))
        yield f"{' and '.join(times)} (UTC)."
    for table in matched.a.table, matched.b.table:
        if table.pruned:
            yield f"{table.pruned:,} traces of {table.label} have been pruned since it ran."
    for each in (a, b):
        if len(each.spec_fingerprints) > 1:
            yield f"{each.label} mixes {len(each.spec_fingerprints)} specs."
    for rule, series in zip(per_rule, compared, strict=True):
        yield from (f"{rule.rule_name}: {note}." for note in _rule_notes(rule, series, matched))


def _rule_notes(rule: EvalCompareRuleDelta, series: Series, matched: Match) -> Iterator[str]:
    a, b = matched.a.table.label, matched.b.table.label
    if rule.rule_changed and matched.same_traces:
        yield "the traces are the same and the rule differs, so this compares the rules, not the agent"
    if rule.ceiling:
        yield "it can only show an upper bound on success"
    if (rule.a_crashed or rule.b_crashed) and not matched.a.table.trials:
        yield f"the agent's errors count as failures ({rule.a_crashed:,} in {a}, {rule.b_crashed:,} in {b})"
    if rule.a_total and rule.b_total:
        a_share = rule.a_unscored / (rule.a_total + rule.a_unscored + rule.a_errors)
        b_share = rule.b_unscored / (rule.b_total + rule.b_unscored + rule.b_errors)
        if series.spec.reads_scores:  # young sessions, and those from before B began, skew nothing
            a_share, b_share = unscored_shares(series)
        if abs(a_share - b_share) > UNSCORED_GAP:
            yield f"{a_share:.0%} of {a} is unscored and {b_share:.0%} of {b}, which may skew the rates"
    if late := late_scores(series):
        yield late
    if rule.adjusted and rule.adjusted.reason:
        yield rule.adjusted.reason
    elif rule.adjusted and rule.significance.significant and not rule.adjusted.significant:
        yield "at the same mix of segments the change is not significant, so it may come from the traffic"


def _ran_apart(a: Side, b: Side) -> bool:
    if not (a.started and a.ended and b.started and b.ended):
        return False
    whole = max(a.ended, b.ended) - min(a.started, b.started)
    return whole >= APART and (min(a.ended, b.ended) - max(a.started, b.started)) / whole < LEAST_OVERLAP
