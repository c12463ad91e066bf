"""The traces that a replay or a task file is made from: a run, a scope, or a group that was explained."""

from collections.abc import Iterable, Mapping
from typing import Any

from spantrial.client import service
from spantrial.evals import start
from spantrial.stored_runs import RunRef, completed
from spantrial_collector.evaluation.runs.creation import create_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.results import read_members
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.explain.results import Slice
from spantrial_evalrules.judge import JudgeLike
from spantrial_evalrules.rules import RulesLike

Traces = RunRef | Mapping[str, object] | Slice


def run_of(source: Traces, zero_configs: Iterable[str] | None, rules: RulesLike, judge: JudgeLike) -> Run:
    """The run that `source` is. A scope is evaluated first, and a group is in the version under test."""
    if isinstance(source, Mapping):
        return completed(start.run(source, zero_configs=zero_configs, rules=rules, judge=judge))
    if zero_configs or judge:
        raise InvalidInput("A run has been judged already; leave out zero_configs and judge.")
    if not isinstance(source, Slice):
        return completed(source)
    if not source.b_run_id:
        raise InvalidInput(
            "That group is of trials files, whose tasks you have; explain stored runs instead."
        )
    return completed(source.b_run_id)


def chosen_ids(source: Traces, trace_ids: Iterable[str] | None) -> Iterable[str] | None:
    """The traces that the caller chose within the run of `source`; None for all."""
    if not isinstance(source, Slice):
        return trace_ids
    if trace_ids is not None:
        raise InvalidInput("A group names its own traces; leave out trace_ids.")
    return source.b_trace_ids


def members_among(run: Run, trace_ids: Iterable[str] | None) -> list[dict[str, Any]]:
    """The traces of `run` in the conversations that hold any of `trace_ids`; with None, all."""
    members: list[dict[str, Any]] = service().call(read_members, run.id).to_pylist()
    if trace_ids is None:
        return members
    ids = {each.strip().lower() for each in ([trace_ids] if isinstance(trace_ids, str) else trace_ids)}
    wanted = {row["conversation_key"] for row in members if row["trace_id"] in ids}
    if not wanted:
        raise InvalidInput(f"Run {run.id} holds none of these traces.")
    return [row for row in members if row["conversation_key"] in wanted]


def part_of(base: Run, trace_ids: Iterable[str] | None, rules: RulesLike) -> Run:
    """A run of its own with the conversations that hold these traces, or with all that `base` has now."""
    kept = {row["trace_id"]: row["trace_id"] for row in members_among(base, trace_ids)}
    if not kept:
        raise InvalidInput(f"Run {base.id} holds no traces to replay.")
    return judged_like(base, rules, {"purpose": base.scope["purpose"]}, kept)


def judged_like(base: Run, rules: RulesLike, scope: dict[str, Any], originals: dict[str, str]) -> Run:
    """A completed run with the rules of `base`, over the traces that `originals` maps to traces of `base`."""
    client = service()
    own = start.baseline_rules(client, base, rules)
    in_caller = any(rule.needs_caller for rule in own.values())
    run = client.call(create_run, scope, (), None, base.id, in_caller, originals)
    return completed(run if run.in_collector else start.work(client, run, own))
