"""What a report says, in order: what was compared, the deltas, the verdict, what changed and moved."""

from collections.abc import Iterator
from math import isnan

from spantrial_evalrules.plaintext import SHORT_FINGERPRINT
from spantrial_evalrules.report import tables
from spantrial_evalrules.report.blocks import Command, Heading, Lines, Section
from spantrial_evalrules.report.guard_wording import guard_table
from spantrial_evalrules.report.opening import alarms, method, sentence
from spantrial_evalrules.report.results import EvalCompareRuleDelta, Findings, SpecChange, TaskDelta
from spantrial_evalrules.report.wording import (
    NAMES_SHOWN,
    Figures,
    counted,
    first_few,
    in_full,
    lead_rule,
    p_equals,
    percent,
    shortened,
    verdict_line,
)

CHANGES_SHOWN = 8


def outline(comparison: Findings) -> list[Section]:
    sections: list[Section] = [
        [Heading(str(sentence(comparison))), Lines([*alarms(comparison), *method(comparison)])],
        [Heading(_title(comparison)), tables.evidence(comparison), Lines(list(_coverage(comparison)))],
        [tables.deltas(comparison), Lines(list(_findings(comparison)))],
    ]
    if comparison.guards:
        reasons = [f"{guard.guard}: {guard.reason}" for guard in comparison.guards if guard.reason]
        sections[-1] += [guard_table(comparison), Lines(reasons)]
    if (measures := tables.measures(comparison)).rows:
        sections.append([measures])
    if len(comparison.reliability) > 1:
        sections.append([tables.reliability(comparison)])
    sections.append([Heading(verdict_line(comparison)), Lines(list(_grounds(comparison)))])
    if comparison.next_command:
        sections[-1].append(Command("Next:", comparison.next_command))
    sections.append(_what_changed(comparison))
    if comparison.per_task:
        sections[-1].append(Heading(_what_moved(comparison)))
    if comparison.flips and not comparison.trials:
        counts = f"Flips: {comparison.flips_regressed:,} regressed, {comparison.flips_fixed:,} fixed"
        more = f" ({tables.FLIPS_SHOWN} shown)" if len(comparison.flips) > tables.FLIPS_SHOWN else ""
        sections.append([Heading(counts + more), Lines(list(tables.flip_lines(comparison)))])
    return sections


def _title(comparison: Findings) -> str:
    design: str = comparison.design
    if lead := lead_rule(comparison):
        result = lead.significance
        if result.units and design == "paired":
            design += f" over {counted(result.units, result.unit)}"
        elif result.units:
            units = counted(result.b_units, result.unit)
            design += f", {result.a_units:,} against {units}"
    return (
        f"Compared {comparison.b.label} vs {comparison.a.label} on {comparison.metric} "
        f"({comparison.direction} is better): {design}{', valid at every look' if comparison.drift else ''}"
    )


def _coverage(comparison: Findings) -> Iterator[str]:
    coverage = comparison.coverage
    if comparison.trials or comparison.drift:
        return
    if comparison.design == "unpaired" and coverage.both:
        yield f"coverage: {counted(coverage.both, 'request')} came to both, which only the flips use"
    else:
        yield (
            f"coverage: {coverage.both:,} in both, {coverage.a_only:,} only in {comparison.a.label}, "
            f"{coverage.b_only:,} only in {comparison.b.label}"
        )


def _findings(comparison: Findings) -> Iterator[str]:
    for rule in comparison.per_rule:
        if rule.significance.design != comparison.design and rule.significance.units:
            yield f"{rule.rule_name}: compared {rule.significance.design}"
        if gaps := ", ".join(_gaps(comparison, rule)):
            yield f"{rule.rule_name}: {gaps}"
        if rule.corrected:
            yield f"{rule.rule_name}: {rule.corrected}"
    if comparison.trials and comparison.readings:
        places = max(4, Figures(comparison.metric, comparison.delta, comparison.half_width).places)
        delta, lower, upper = (
            f"{value:+z.{places}f}" for value in (comparison.delta, comparison.ci_lower, comparison.ci_upper)
        )
        yield (
            f"delta = {delta}  {percent(comparison.confidence)} CI [{lower}, {upper}]  "
            f"{p_equals(comparison.p_value)}{' (exact)' * comparison.p_value_exact}"
            f"{'  (positive is better)' * (comparison.direction == 'lower')}"
        )
    yield from _task_findings(comparison)


def _gaps(comparison: Findings, rule: EvalCompareRuleDelta) -> Iterator[str]:
    a, b = comparison.a.label, comparison.b.label
    a_all, b_all = (
        rule.a_total + rule.a_unscored + rule.a_errors,
        rule.b_total + rule.b_unscored + rule.b_errors,
    )
    if (rule.a_unscored or rule.b_unscored) and not rule.left_out:
        shares = rule.a_unscored / max(a_all, 1), rule.b_unscored / max(b_all, 1)
        yield f"unscored on {shares[0]:.1%} of {a} and {shares[1]:.1%} of {b}"
    if rule.a_errors or rule.b_errors:
        yield f"{counted(rule.a_errors, 'error')} in {a} and {rule.b_errors:,} in {b}"


def _task_findings(comparison: Findings) -> Iterator[str]:
    level, named = 1 - comparison.confidence, set(comparison.tasks_changed)
    changed = [task for task in comparison.recheck_tasks if task.task_id in named]
    others = [task for task in comparison.recheck_tasks if task.task_id not in named]
    if changed:
        over = counted(len(comparison.per_task), "task")
        bar = f"p <= {level:.4g} after Holm over {over}"
        yield f"changed beyond trial noise ({bar}): {_tested(comparison, changed)}"
    if others and comparison.exit_code == 2:
        yield f"worth a recheck (p <= {2 * level:.4g} before adjustment): {_tested(comparison, others)}"


def _tested(comparison: Findings, tasks: list[TaskDelta]) -> str:
    write = _task_figures(comparison, tasks[0])
    shown = [
        f"{_name(task)} {write.value(task.baseline)} -> {write.value(task.candidate)} "
        f"({p_equals(task.p_value)})"
        for task in tasks[:NAMES_SHOWN]
    ]
    return first_few(shown, len(tasks))


def _grounds(comparison: Findings) -> Iterator[str]:
    several = len(comparison.per_rule) > 1
    if comparison.readings:
        yield f"readings{f' of {comparison.rule_name}' * several}: {', '.join(comparison.readings)}"
    lead = lead_rule(comparison)
    undecided = comparison.verdict == "inconclusive" and not comparison.drift
    if undecided and lead and not lead.significance.reason and not isnan(comparison.half_width):
        yield _resolution(comparison)
    reasons: dict[str, list[str]] = {}
    for rule in comparison.per_rule:
        if rule.significance.reason:
            reasons.setdefault(rule.significance.reason, []).append(rule.rule_name)
    for reason, names in reasons.items():
        decides = not several and lead and lead.significance.verdict == comparison.verdict
        yield f"{'why' if decides else ', '.join(names)}: {reason}"
    if not comparison.per_rule:
        yield "why: neither run has a rule"
    for note in comparison.notes:
        yield f"note: {note}"


def _resolution(comparison: Findings) -> str:
    reach = in_full(comparison.half_width)
    text = f"resolution: changes within about ±{reach} are inside this comparison's noise"
    if comparison.tasks_for_threshold:
        units = counted(comparison.tasks_for_threshold, "task" if comparison.trials else "case")
        text += f"; ±{in_full(comparison.threshold)} would take about {units}"
    return text


def _what_changed(comparison: Findings) -> Section:
    if not comparison.spec_changes:
        lacking = [side.label for side in (comparison.a, comparison.b) if not side.spec_fingerprints]
        said = f"not known; no DecisionSpec on {' or '.join(lacking)}" if lacking else "nothing"
        return [Heading(f"What changed in the spec: {said}")]
    lines = [_change(change) for change in comparison.spec_changes[:CHANGES_SHOWN]]
    if (more := len(comparison.spec_changes) - len(lines)) > 0:
        lines.append(f"and {more:,} more")
    sections = ", ".join(comparison.what_changed)
    return [
        Heading(f"What changed: DecisionSpec {sections} (attribution evidence, not proof of cause)"),
        Lines(lines),
    ]


def _change(change: SpecChange) -> str:
    return f"{change.path}: {' -> '.join(changed_values(change, 40))}"


def changed_values(change: SpecChange, width: int) -> tuple[str, str]:
    def show(value: object) -> str:
        if change.path.endswith("_hash") and isinstance(value, str):
            return value[:SHORT_FINGERPRINT]
        return "unset" if value is None else shortened(str(value), width)

    return show(change.a), show(change.b)


def _what_moved(comparison: Findings) -> str:
    if not comparison.tasks_moved:
        return "What moved: nothing"
    tasks = comparison.per_task[: min(NAMES_SHOWN, comparison.tasks_moved)]
    write = _task_figures(comparison, tasks[0])
    shown = [
        f"{_name(task)} {write.change(task.candidate - task.baseline)} "
        f"(n {task.n_baseline}/{task.n_candidate})"
        for task in tasks
    ]
    return f"What moved (largest first): {first_few(shown, comparison.tasks_moved)}"


def _task_figures(comparison: Findings, task: TaskDelta) -> Figures:
    metric = "mean_score" if comparison.metric == "pass_rate" else comparison.metric  # 0.400, as in `delta`
    return Figures(metric, task.baseline, task.candidate)


def _name(task: TaskDelta) -> str:
    """A long id keeps its end, where ids that `to_tasks` made from like requests differ."""
    name = task.task_id
    return shortened(f"{name[:30]}…{name[-9:]}" if len(name) > 40 else name, 40)
