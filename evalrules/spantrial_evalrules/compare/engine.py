"""Comparing two runs, from matching their rows to the overall verdict."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil, isnan

from spantrial_evalrules.compare import evidence
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.flips import find_flips
from spantrial_evalrules.compare.graders import assess_headline, deciding
from spantrial_evalrules.compare.guards import check_guards, unguarded_rises
from spantrial_evalrules.compare.labelled import corrected, heed_labels
from spantrial_evalrules.compare.matching import Match, match
from spantrial_evalrules.compare.options import DEFAULT_THRESHOLD, Options
from spantrial_evalrules.compare.sample_size import sessions_needed
from spantrial_evalrules.compare.segments import with_segments
from spantrial_evalrules.compare.series import Series, all_rule_series, select
from spantrial_evalrules.compare.significance import Assessment, assess
from spantrial_evalrules.compare.spec_diff import changes_across, sections
from spantrial_evalrules.compare.split_check import check_split
from spantrial_evalrules.compare.tasks import examine_tasks, reliability
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.report.results import (
    EvalCompareFlip,
    EvalCompareRuleDelta,
    Guard,
    Measure,
    Significance,
    SplitCheck,
)
from spantrial_evalrules.report.wording import in_full
from spantrial_evalrules.runs.grades import grade
from spantrial_evalrules.runs.suites import align_tasks
from spantrial_evalrules.runs.table import RunTable
from spantrial_evalrules.stats.decision import DRIFT_WORDS, EXIT_CODES, Decision, reaches

# The overall verdict is the first of these that any rule has.
PRECEDENCE: tuple[Decision, ...] = (
    "regression",
    "inconclusive",
    "insufficient_evidence",
    "improvement",
    "significant_below_threshold",
    "equivalent_within_threshold",
)
MOST_TRACED_TASKS = 500  # more declared cases than this are traffic, not a suite to examine task by task


def compare(a: RunTable, b: RunTable, options: Options | None = None) -> Comparison:
    """Run `b` against run `a`. If either is live, the test is one that is valid at every look."""
    options = options or Options()
    matched, notes = line_up(a, b, options)
    if matched.a.table.trials:
        return _compare(matched, notes, options, list)
    with ThreadPoolExecutor(1) as pool:  # they are half the work, and NumPy lets other threads run
        return _compare(matched, notes, options, pool.submit(evidence.measures, matched, options).result)


def _compare(
    matched: Match, notes: list[str], options: Options, measures: Callable[[], list[Measure]]
) -> Comparison:
    a, b, rules = matched.a.table, matched.b.table, all_rule_series(matched, options)
    assessed = assess_rules(matched, rules, options)
    lead = min(assessed, key=precedence, default=None)
    if a.trials and b.trials and len(assessed) > 1:
        together, caveats = assess_headline(matched, rules, options)
        together = with_segments(together, options)
        lead, assessed, notes = deciding(together, assessed, options), [together, *assessed], notes + caveats
    guards, split = check_guards(matched, options), check_split(matched)
    verdict = _overall(lead.significance.verdict if lead else "insufficient_evidence", guards, split)
    per_rule = [_rule_delta(each, options) for each in assessed]
    compared = [each.measured.series for each in assessed]
    a_side = evidence.side(matched.a, [series.a_grades for series in rules])
    b_side = evidence.side(matched.b, [series.b_grades for series in rules])
    changes = changes_across(a.specs.values(), b.specs.values())
    flips, flip_groups = find_flips(matched, rules)
    regressed = sum(group.count for group in flip_groups if not group.fixed)
    comparison = Comparison(
        metric=options.metric,
        direction="higher" if options.sign > 0 else "lower",
        threshold=lead.threshold if lead else DEFAULT_THRESHOLD,
        confidence=options.confidence,
        design=lead.significance.design if lead else "unpaired",
        trials=a.trials,
        a=a_side,
        b=b_side,
        coverage=matched.coverage,
        per_rule=per_rule,
        verdict=verdict,
        exit_code=EXIT_CODES[verdict],
        what_changed=sections(changes),
        spec_changes=changes,
        flips=flips,
        flips_regressed=regressed,
        flips_fixed=len(flips) - regressed,
        flip_groups=flip_groups,
        measures=measures(),
        notes=[*evidence.notes(matched, a_side, b_side, per_rule, compared), *notes],
        guards=guards,
        split=split,
        rises=unguarded_rises(matched, options),
        by=options.by,
        drift=DRIFT_WORDS[verdict] if matched.live else None,
    )
    if lead is None:
        return comparison
    comparison = _with_tasks(_with_headline(comparison, lead.significance), matched, lead, options)
    return _with_wait(comparison, assessed, options) if comparison.drift == "wait" else comparison


def assess_rules(matched: Match, rules: list[Series], options: Options) -> list[Assessment]:
    assessed = assess(matched, select(matched, rules, options), options)
    return [with_segments(heed_labels(each, options), options) for each in assessed]


def flips_between(a: RunTable, b: RunTable, options: Options) -> Sequence[EvalCompareFlip]:
    """The flips of `compare`, without the cost of its tests."""
    matched, _ = line_up(a, b, options)
    return find_flips(matched, all_rule_series(matched, options))[0]


def line_up(a: RunTable, b: RunTable, options: Options) -> tuple[Match, list[str]]:
    if options.by and (a.segment is None or b.segment is None):
        raise InvalidInput("Only stored runs have segments; trials files are compared task by task.")
    if (a.live or b.live) and options.pairing == "paired":
        raise InvalidInput("A monitor's buckets are compared unpaired; leave pairing out.")
    if a.label == b.label:
        a, b = replace(a, label=f"{a.label} (A)"), replace(b, label=f"{b.label} (B)")
    if grader := options.grader:
        if grader not in (names := {column.spec.name for run in (a, b) for column in run.rules}):
            raise NotFound(
                f"There is no rule or grader {grader!r}; these runs have {listing(sorted(names))}."
            )
        a, b = (replace(run, rules=[c for c in run.rules if c.spec.name == grader]) for run in (a, b))
    a, b, notes = align_tasks(a, b, exclude=options.unmatched_tasks == "exclude")
    return match(a, b), notes


def _overall(of_rules: Decision, guards: list[Guard], split: SplitCheck | None) -> Decision:
    statuses = {guard.status for guard in guards}
    if "broken" in statuses:
        return "regression"
    blocked = "undecided" in statuses or (split and split.mismatch)
    return "inconclusive" if blocked and EXIT_CODES[of_rules] == 0 else of_rules


def precedence(assessed: Assessment) -> tuple[bool, int, float]:
    result = assessed.significance
    # Of several regressions, the largest drop that is sure leads. A noisy rule's may only look larger.
    size = -result.ci_upper if result.verdict == "regression" else abs(result.delta)
    size = 0 if isnan(size) else size
    return assessed.measured.series.left_out, PRECEDENCE.index(result.verdict), -size


def _rule_delta(assessed: Assessment, options: Options) -> EvalCompareRuleDelta:
    series = assessed.measured.series
    # Each run's own figures, so that they are those of its summary.
    a = grade(series.a.run.table, series.a_grades.column).summary()
    b = grade(series.b.run.table, series.b_grades.column).summary()
    return EvalCompareRuleDelta(
        rule_name=series.spec.name,
        runtime=series.spec.runtime,
        a_total=a.total,
        b_total=b.total,
        a_passed=a.passed,
        b_passed=b.passed,
        a_pass_rate=a.pass_rate,
        b_pass_rate=b.pass_rate,
        delta_pass_rate=b.pass_rate - a.pass_rate,
        a_avg_score=a.avg_score,
        b_avg_score=b.avg_score,
        delta_avg_score=b.avg_score - a.avg_score,
        a_unscored=a.unscored,
        b_unscored=b.unscored,
        a_errors=a.errors,
        b_errors=b.errors,
        a_crashed=a.crashed,
        b_crashed=b.crashed,
        significance=assessed.significance,
        ceiling=series.spec.ceiling,
        rule_changed=series.rule_changed,
        left_out=series.left_out,
        traffic=assessed.traffic,
        segments=list(assessed.segments),
        adjusted=assessed.adjusted,
        corrected=corrected(series, options.confidence),
    )


def _with_headline(comparison: Comparison, lead: Significance) -> Comparison:
    threshold, half_width = comparison.threshold, (lead.ci_upper - lead.ci_lower) / 2
    too_wide = lead.design == "paired" and half_width > threshold > 0
    return replace(
        comparison,
        delta=lead.delta,
        raw_delta=lead.delta if comparison.direction == "higher" else -lead.delta + 0.0,
        ci_lower=lead.ci_lower,
        ci_upper=lead.ci_upper,
        p_value=lead.p_value,
        p_value_exact=lead.p_value_exact,
        significant=lead.significant,
        readings=[] if isnan(half_width) else _readings(lead, threshold, 1 - comparison.confidence),
        half_width=half_width,
        tasks_for_threshold=ceil(round(lead.units * (half_width / threshold) ** 2, 6)) if too_wide else None,
    )


def _readings(lead: Significance, threshold: float, level: float) -> list[str]:
    """Significance, practical relevance, and the interval against the threshold."""
    if lead.verdict == "regression" and lead.reason:  # another test than this one decided
        return []
    t = in_full(threshold)
    down, up = reaches(-lead.ci_lower, threshold), reaches(lead.ci_upper, threshold)
    if reaches(lead.ci_lower, threshold) or reaches(-lead.ci_upper, threshold):
        extent = f"beyond {'+' if up else '-'}{t}"
    elif down or up:
        extent = "reaches " + " and ".join([f"-{t}"] * down + [f"+{t}"] * up)
    else:
        extent = f"inside (-{t}, +{t})"
    if EXIT_CODES[lead.verdict] == 2 and not extent.startswith("reaches"):
        extent += " on evidence that is not enough"
    significance = "significant" if lead.significant else "not significant"
    if not lead.significant and lead.p_value <= level:
        if lead.verdict == "insufficient_evidence":
            significance = f"too few {lead.unit}s to rely on p"
        else:
            significance += (
                " once all rules are allowed for"
                if lead.p_adjusted > level
                else ", as the interval includes 0"
            )
    return [
        significance,
        f"|delta| {'>=' if reaches(abs(lead.delta), threshold) else '<'} threshold {t}",
        f"interval {extent}",
    ]


def _with_tasks(comparison: Comparison, matched: Match, lead: Assessment, options: Options) -> Comparison:
    series, pairs = lead.measured.series, lead.measured.pairs
    comparison = replace(comparison, rule_name=series.spec.name)
    if not pairs or not len(pairs.cases) or lead.measured.refusal:
        return comparison
    if not (comparison.trials or (matched.declared and len(pairs.cases) <= MOST_TRACED_TASKS)):
        return comparison
    found = examine_tasks(series, pairs, options)
    return replace(
        comparison,
        per_task=found.per_task,
        tasks_moved=found.moved,
        tasks_changed=found.changed,
        recheck=[task.task_id for task in found.recheck],
        recheck_num_runs=found.recheck_num_runs,
        recheck_tasks=found.recheck,
        task_p_values={task.task_id: task.p_value for task in found.recheck},
        reliability=reliability(series, pairs.cases),
    )


def _with_wait(comparison: Comparison, assessed: list[Assessment], options: Options) -> Comparison:
    """The wait is the slowest rule's, unless a drop would be shown sooner: that alone decides."""
    waits = []
    for each in assessed:
        if EXIT_CODES[each.significance.verdict] == 2 and each.measured.unpaired and not each.sensitive:
            series = each.measured.series
            more, of_each = sessions_needed(series, each.measured.unpaired, len(assessed), options)
            if more and more > each.measured.too_recent:
                waits.append((more, of_each, reaches(-each.significance.delta, series.threshold(options))))
    if not waits:
        return comparison
    drops = [wait for wait in waits if wait[2]]
    more, of_each, _ = min(drops) if drops else max(waits)
    return replace(comparison, sessions_needed=more, sessions_needed_of_each=of_each)
