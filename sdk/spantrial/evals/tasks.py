"""Failures from production, as a suite that plays without the store."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from spantrial.client import service
from spantrial.evals import start
from spantrial.evals.comparison import compare
from spantrial.evals.selection import Traces, chosen_ids, members_among, run_of
from spantrial.stored_runs import RunRef
from spantrial.tracing.lifecycle import privacy_with
from spantrial.trials.eval_sets import EvalSet
from spantrial.trials.recorded import RecordedTurn, as_data, opening_turn
from spantrial.trials.replay.from_traces import CONVERSATIONS_AT_ONCE, is_playable, read_recordings
from spantrial.trials.saved_conversations import as_task
from spantrial.trials.saved_rules import CannotSave, as_grader
from spantrial.trials.tasks import Task
from spantrial_collector.evaluation.runs.conversations import traces_in_context
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.results import read_verdicts
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.personal import mask_personal
from spantrial_collector.ingest.stored_text import each_text
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.judge import JudgeLike
from spantrial_evalrules.report.wording import counted
from spantrial_evalrules.rules import RulesLike
from spantrial_evalrules.trace import Trace
from spantrial_evalrules.userfiles import FilePath

LATE_OUTCOME = (
    "its outcomes were recorded outside the agent, and a trial gets none; grade with a judge or a rule "
    "on what the agent did"
)
Failures = dict[str, dict[str, str]]  # each failed rule's reason, by trace id
_log = logging.getLogger("spantrial")


def to_tasks(
    run_id: Traces,
    path: FilePath | None = None,
    *,
    flips_from: RunRef | None = None,
    rule: str | None = None,
    trace_ids: Iterable[str] | None = None,
    rules: RulesLike = None,
    zero_configs: Iterable[str] | None = None,
    judge: JudgeLike = None,
    mask: Callable[[str], str] | None = None,
    mask_pii: bool | None = None,
) -> EvalSet:
    """Make a task of each conversation that failed, with its recorded tools and the rules as graders.

    A rule that cannot be a grader is left out, with a warning that says why.

    Args:
        run_id: A run; a scope, which is evaluated first; or a group that `explain` found.
        path: A .json, .jsonl or .yaml file to save the suite in.
        flips_from: An earlier run. Only what passed there and fails now is taken.
        rule: Take only this rule's failures.
        trace_ids: Take only the conversations that hold these traces.
        rules: The run's Python rules, if this process has not used them. For a scope, those to apply.
        zero_configs: For a scope, as in `st.evals.run`.
        judge: For a scope, as in `st.evals.run`.
        mask: Rewrites every text in the tasks. By default that of `st.init`.
        mask_pii: True masks personal data. By default as in `st.init`. Secrets are masked in any case.
    """
    run, privacy = run_of(run_id, zero_configs, rules, judge), privacy_with(mask, mask_pii)
    members = members_among(run, trace_ids := chosen_ids(run_id, trace_ids))
    failures, passing = _failures(run, flips_from, rule)
    one_of_each = {row["conversation_key"]: row for row in members if row["trace_id"] in failures}
    if not one_of_each:
        what = "regressed flip" if flips_from else "failure"
        raise InvalidInput(
            f"Run {run.id} has no {what} {'among these traces ' * bool(trace_ids)}to make a task of."
        )
    cases = {row["trace_id"]: row["case_id"] for row in members if row["declared"]}
    earlier = traces_in_context(service(), list(passing.values())) if passing else {}
    tasks: dict[str, Task] = {}
    unplayable, agent_records_outcome = 0, False
    for traces, turns in _conversations([row["trace_id"] for row in one_of_each.values()]):
        if not is_playable(turns):
            unplayable += 1
            continue
        spans = (span for trace in traces for span in trace.spans)
        agent_records_outcome |= any(span.attributes.get(attr.OUTCOME) is False for span in spans)
        failed = [trace.trace_id for trace in traces if trace.trace_id in failures]
        reasons = {name: reason for each in reversed(failed) for name, reason in failures[each].items()}
        about: dict[str, Any] = {"trace_id": failed[0], "failed": dict(sorted(reasons.items()))}
        if before := earlier.get(passing.get(failed[0], "")):
            is_whole = any(spec.level == "session" and spec.name in reasons for spec in run.rules)
            said = [RecordedTurn(user=each.input) for each in before.conversation]
            about["baseline_output"] = (
                before.conversation[opening_turn(said)] if is_whole else before
            ).output
        task = as_task(turns, cases.get(failed[0]), about, privacy)
        if first := tasks.get(task.task_id):
            reasons = task.metadata["failed"] | first.metadata["failed"]
            task = replace(first, tags=sorted(reasons), metadata={**first.metadata, "failed": reasons})
        tasks[task.task_id] = task
    if not tasks:
        raise InvalidInput(f"The failures of run {run.id} have no recorded input; capture_content was off.")
    if unplayable:
        _log.warning("Left out, for lack of a recorded input: %s", counted(unplayable, "conversation"))
    failed_rules = {name for task in tasks.values() for name in task.tags}
    suite = EvalSet(
        name=f"{run.name or run.agent_id or run.id} failures",
        tasks=[tasks[task_id] for task_id in sorted(tasks)],
        graders=list(_graders(run, failed_rules, rules, agent_records_outcome)),
    )
    if path is not None:
        suite.save(path)
        if mask_pii is None and (exposed := sum(map(_has_personal_data, suite.tasks))):
            _log.warning(
                "%s holds an email address, a phone number or the like in %s, and erasing a user does not "
                "reach it. Before you commit it, save it again with --mask-pii (mask_pii=True).",
                path,
                counted(exposed, "task"),
            )
    return suite


def _has_personal_data(task: Task) -> bool:
    content = [task.metadata, *map(as_data, task.recorded_turns or ())]
    return bool(each_text(content, mask_personal) != content)


def _failures(run: Run, flips_from: RunRef | None, rule: str | None) -> tuple[Failures, dict[str, str]]:
    """Also, for flips, the trace that passed in the earlier run."""
    failures: Failures = {}
    passing = {}
    failed = service().call(read_verdicts, run.id, False, rule).to_pylist()
    for row in () if flips_from else failed:
        failures.setdefault(row["trace_id"], {})[row["rule_name"]] = row["reason"]
    for flip in compare(flips_from, run).flips if flips_from else ():
        if not flip.b_passed and rule in (None, flip.rule_name):
            failures.setdefault(flip.trace_id, {})[flip.rule_name] = flip.b_reason
            passing[flip.trace_id] = flip.a_trace_id
    return failures, passing


def _conversations(trace_ids: list[str]) -> Iterator[tuple[Sequence[Trace], Sequence[RecordedTurn]]]:
    # Every version is given the same masked results, so unlike in a replay they are a fair test.
    for first in range(0, len(trace_ids), CONVERSATIONS_AT_ONCE):
        yield from read_recordings(
            service(), trace_ids[first : first + CONVERSATIONS_AT_ONCE], use_masked=True
        )


def _graders(run: Run, names: set[str], rules: RulesLike, has_outcomes: bool) -> Iterator[Any]:
    own = start.held_rules(run.rules, rules)
    for spec in (spec for spec in run.rules if spec.name in names):
        try:
            if spec.runtime == "outcome" and not has_outcomes:
                raise CannotSave(LATE_OUTCOME)
            yield as_grader(spec, own.get(spec.name))
        except CannotSave as why:
            _log.warning("Rule %s is not saved as a grader: %s.", spec.name, why)
