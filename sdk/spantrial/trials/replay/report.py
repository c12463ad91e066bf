"""Adds to a comparison what only a replay knows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from spantrial.trials.replay.from_traces import CONVERSATIONS_AT_ONCE
from spantrial.trials.replay.results import Played, ReplayFlip
from spantrial.trials.replay.scripts import Scripts
from spantrial.trials.replay.stubs import stubs_line
from spantrial.trials.replay.tools import Tools
from spantrial.trials.users import OFF_SCRIPT_ADVICE
from spantrial_collector.evaluation.runs.differences import first_differences
from spantrial_collector.evaluation.runs.results import read_verdicts
from spantrial_collector.store.service import Client
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.explain.difference import Difference
from spantrial_evalrules.report.wording import counted, shortened
from spantrial_evalrules.stats.decision import EXIT_CODES

REASONS_SHOWN = 3
DIFFERENCES_SHOWN = 10
CHOSEN = "a recheck can only confirm the full replay's verdict; read each case's count"


def explained(
    client: Client, comparison: Comparison, played: Sequence[Played], scripts: Scripts, tools: Tools
) -> Comparison:
    """`comparison`, with first differences and with notes on what diverged or could not be played."""
    flips = _flips(client, comparison, played)
    notes = [*_divergence(played), *_lost_users(played), *_lost_inputs(scripts), *_differences(flips)]
    # Recorded tools answer at once.
    measures = [measure for measure in comparison.measures if measure.name != "duration"]
    return replace(
        comparison,
        flips=flips,
        notes=[*comparison.notes, *notes],
        measures=measures,
        next_command=stubs_line(tools.stubs_to_write),
    )


def first_missing(played: Sequence[Played], kind: str) -> list[Played]:
    """Of each conversation that is missing evidence of this `kind`, the turn where that began."""
    found: dict[str, Played] = {}
    for each in played:
        if each.missing == kind:
            found.setdefault(each.session_id, each)
    return list(found.values())


def as_recheck(comparison: Comparison, earlier: Comparison) -> Comparison:
    """Cases that were chosen for having flipped can confirm a verdict, and cannot make one."""
    before = {rule.rule_name: rule.significance.verdict for rule in earlier.per_rule}
    per_rule = [
        rule
        if rule.significance.verdict == before[rule.rule_name]
        else replace(rule, significance=replace(rule.significance, verdict="inconclusive", reason=CHOSEN))
        for rule in comparison.per_rule
    ]
    verdict = comparison.verdict if comparison.verdict == earlier.verdict else "inconclusive"
    return replace(comparison, per_rule=per_rule, verdict=verdict, exit_code=EXIT_CODES[verdict])


def _flips(client: Client, comparison: Comparison, played: Sequence[Played]) -> list[ReplayFlip]:
    flips = comparison.flips[:]
    if not flips:
        return []
    originals = {each.trace_id: each.baseline_trace_id for each in played}
    # A conversation that grew has several turns for the baseline's last; the final one stands for them.
    standing = {
        (each.session_id, each.baseline_trace_id): each.trace_id for each in played if not each.missing
    }
    trials, counted_ids = Counter(original for _, original in standing), set(standing.values())
    passed = client.call(read_verdicts, str(comparison.b.run_id), True).to_pylist()
    passes = Counter(
        (originals[row["trace_id"]], row["rule_name"]) for row in passed if row["trace_id"] in counted_ids
    )
    pairs = list({(flip.a_trace_id, flip.trace_id) for flip in flips})
    found: dict[tuple[str, str], Difference | None] = {}
    for start in range(0, len(pairs), CONVERSATIONS_AT_ONCE):
        some = pairs[start : start + CONVERSATIONS_AT_ONCE]
        found.update(zip(some, client.call(first_differences, some), strict=True))
    return [
        ReplayFlip(
            **vars(flip),
            first_difference=found[flip.a_trace_id, flip.trace_id],
            b_passes=passes[originals[flip.trace_id], flip.rule_name],
            b_trials=trials[originals[flip.trace_id]],
        )
        for flip in flips
    ]


def _divergence(played: Sequence[Played]) -> Iterator[str]:
    reasons = Counter(each.diverged for each in played if each.diverged)
    everything = counted(len(played), "replayed trace")
    yield f"{reasons.total():,} of {everything} diverged from the recording."
    for reason, count in reasons.most_common(REASONS_SHOWN):
        yield f"in {count:,} of them {reason}."
    if others := sum(count for _, count in reasons.most_common()[REASONS_SHOWN:]):
        yield f"in {others:,} of them for another reason."
    if missing := first_missing(played, "diverged"):
        lost = counted(len(missing), "conversation")
        yield f"{lost} had no sound answer to a call: missing evidence from there on, shown as errors."


def _lost_users(played: Sequence[Played]) -> Iterator[str]:
    if off_script := first_missing(played, "off_script"):
        lost = counted(len(off_script), "conversation")
        yield f"{lost} went off script: missing evidence, shown as errors; {OFF_SCRIPT_ADVICE}."
    failed = first_missing(played, "infra_error")
    for some in off_script, failed:
        for reason, count in Counter(each.why_missing for each in some).most_common(REASONS_SHOWN):
            yield f"in {counted(count, 'conversation')} {reason}"
    if cut_short := sum(each.cut_short for each in played):
        yield f"{counted(cut_short, 'conversation')} reached the most turns allowed, and ended there."


def _lost_inputs(scripts: Scripts) -> Iterator[str]:
    if scripts.unplayable:
        yield f"{counted(scripts.unplayable, 'conversation')} had no recorded input to replay."
    if scripts.altered_inputs:
        yield f"{counted(scripts.altered_inputs, 'input')} had been masked or cut, and played as stored."


def _differences(flips: Sequence[ReplayFlip]) -> Iterator[str]:
    by_trace: dict[str, ReplayFlip] = {}
    for flip in flips:
        by_trace.setdefault(flip.a_trace_id, flip)
    for flip in list(by_trace.values())[:DIFFERENCES_SHOWN]:
        tally = f" passed {flip.rule_name} in {flip.b_passes} of {flip.b_trials} trials, and"
        difference = flip.first_difference
        where = f"first differs at {difference}" if difference else "took the same steps"
        yield f'"{shortened(flip.label, 50)}"{tally * (flip.b_trials > 1)} {where}'
