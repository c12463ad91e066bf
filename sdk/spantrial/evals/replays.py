"""Trying a candidate on the inputs that a baseline really had."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from spantrial.client import refuse_archive, service
from spantrial.evals import start
from spantrial.stored_runs import RunRef, compare_stored, completed
from spantrial.tracing import recording
from spantrial.tracing.context import active, replay_hook
from spantrial.tracing.context.scope import agent_scope
from spantrial.trials.replay.candidate import Candidate
from spantrial.trials.replay.player import Player
from spantrial.trials.replay.report import as_recheck, explained
from spantrial.trials.replay.results import RECHECK_TRIALS, Replay
from spantrial.trials.replay.scripts import Scripts
from spantrial_collector.evaluation.runs.creation import create_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.results import read_members
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.judge import JudgeLike
from spantrial_evalrules.rules import RulesLike
from spantrial_evalrules.specs import DecisionSpec

MOST_AT_ONCE = 1_000


def replay(
    baseline: RunRef | Mapping[str, object],
    agent_fn: Callable[..., object],
    agent_version: str,
    *,
    allow: Iterable[str | Callable[..., object]] = (),
    trials: int | None = None,
    concurrency: int = 1,
    timeout: float | None = 300,
    spec: DecisionSpec | None = None,
    zero_configs: Iterable[str] | None = None,
    rules: RulesLike = None,
    judge: JudgeLike = None,
    recheck: RunRef | None = None,
    **options: str | float | Sequence[str] | None,
) -> Replay:
    """Run a candidate on a baseline's conversations, with tools answered from the recording, and compare.

    Args:
        baseline: A run, or a scope, which is evaluated first.
        agent_fn: The candidate. It is called as the recorded agent was.
        agent_version: Labels the candidate's traces.
        allow: Tools that may run for real where a call has no recording. Any other raises `Diverged`.
        trials: How many times each conversation is played: 1, or 8 in a recheck.
        concurrency: Conversations at a time.
        timeout: Seconds for a turn, after which it has failed.
        spec: The candidate's DecisionSpec. By default that of `st.init`.
        zero_configs: For a scope, as in `st.evals.run`.
        rules: The baseline's Python rules, if this process has not used them. For a scope, those to apply.
        judge: For a scope, as in `st.evals.run`.
        recheck: An earlier replay, whose flips alone are played.
        **options: Those of `st.evals.compare`, such as `metric`, `threshold` and `guards`.
    """
    chosen = Options.of(options)
    trials = (RECHECK_TRIALS if recheck else 1) if trials is None else trials
    _check(agent_version, trials, concurrency, timeout)
    tools: Any = [allow] if isinstance(allow, str) or callable(allow) else allow
    allowed = frozenset(tool if isinstance(tool, str) else tool.__name__ for tool in tools)
    scope = agent_scope(None, agent_version, spec)._replace(purpose="replay")
    player = Player(Candidate(agent_fn), scope, allowed, concurrency, timeout)

    refuse_archive("replay")
    if isinstance(baseline, Mapping):
        baseline = start.run(baseline, zero_configs=zero_configs, rules=rules, judge=judge)
    elif zero_configs or judge:
        raise InvalidInput("A replay is judged as its baseline was; leave out zero_configs and judge.")
    base = completed(baseline)
    if base.kind == "monitor" and base.status == "running":
        base = _part_of(base, None, rules)
    start.baseline_rules(service(), base, rules)  # fails before the candidate is called
    return _play(player, rules, chosen, base, trials, completed(recheck) if recheck else None)


def _play(
    player: Player, rules: RulesLike, options: Options, whole: Run, trials: int, recheck: Run | None
) -> Replay:
    base, earlier = whole, None
    if recheck:
        if not (earlier := compare_stored(whole, recheck, options)).flips:
            raise InvalidInput(f"Nothing flipped in {recheck.id}, so there is nothing to recheck.")
        base = _part_of(whole, {flip.a_trace_id for flip in earlier.flips}, rules)
    scripts = Scripts(service(), base)
    with recording():
        if active.pipeline is None:
            raise InvalidInput(
                "Tracing is turned off, and a replay is recorded as traces; turn it on to replay."
            )
        scripts.check(player.candidate, player.allowed)
        with replay_hook.replaying():
            played = [
                each for each in player.play(scripts, trials) if each.baseline_trace_id in scripts.members
            ]
    scope = {"purpose": "replay", "agent_version": player.scope.agent_version}
    originals = {each.trace_id: each.baseline_trace_id for each in played}
    run = _judged_like(base, rules, scope, originals)
    comparison = explained(service(), compare_stored(base, run, options), played, scripts)
    return Replay(
        run=run,
        baseline=base,
        comparison=as_recheck(comparison, earlier) if earlier else comparison,
        diverged=[each for each in played if each.diverged],
        again=lambda times: _play(player, rules, options, whole, _count(times, "trials"), recheck or run),
    )


def _part_of(base: Run, trace_ids: set[str] | None, rules: RulesLike) -> Run:
    """A run of its own with the conversations that hold these traces, or with all that `base` has now."""
    members = service().call(read_members, base.id).to_pylist()
    wanted = {row["conversation_key"] for row in members if trace_ids is None or row["trace_id"] in trace_ids}
    kept = {row["trace_id"]: row["trace_id"] for row in members if row["conversation_key"] in wanted}
    if not kept:
        raise InvalidInput(f"Run {base.id} holds no traces to replay.")
    return _judged_like(base, rules, {"purpose": base.scope["purpose"]}, kept)


def _judged_like(base: Run, rules: RulesLike, scope: dict[str, Any], originals: dict[str, str]) -> Run:
    """A completed run with the rules of `base`, over the traces that `originals` maps to traces of `base`."""
    client = service()
    own = start.baseline_rules(client, base, rules)
    in_caller = any(rule.needs_caller for rule in own.values())
    run = client.call(create_run, scope, (), None, base.id, in_caller, originals)
    return completed(run if run.in_collector else start.work(client, run, own))


def _check(agent_version: object, trials: int, concurrency: int, timeout: float | None) -> None:
    if agent_version in (None, ""):
        raise InvalidInput("agent_version must name the candidate, such as 'v2'.")
    _count(trials, "trials")
    _count(concurrency, "concurrency")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise InvalidInput(f"timeout must be a number of seconds above 0, not {timeout!r}.")


def _count(count: int, what: str) -> int:
    if not isinstance(count, int) or not 0 < count <= MOST_AT_ONCE:
        raise InvalidInput(f"{what} must be a whole number from 1 to {MOST_AT_ONCE:,}, not {count!r}.")
    return count
