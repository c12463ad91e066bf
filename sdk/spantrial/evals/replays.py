"""Trying a candidate on the inputs that a baseline really had."""

from collections.abc import Callable, Iterable, Sequence

from spantrial.client import refuse_archive, service
from spantrial.evals import start
from spantrial.evals.selection import Traces, chosen_ids, judged_like, part_of, run_of
from spantrial.stored_runs import RunRef, compare_stored, completed
from spantrial.tracing import recording
from spantrial.tracing.context import active
from spantrial.tracing.context.scope import agent_scope
from spantrial.trials.replay.candidate import Candidate
from spantrial.trials.replay.frameworks import no_real_tools
from spantrial.trials.replay.player import Player
from spantrial.trials.replay.report import as_recheck, explained, first_missing
from spantrial.trials.replay.results import RECHECK_TRIALS, Replay
from spantrial.trials.replay.scripts import Scripts
from spantrial.trials.replay.stubs import StubsLike, ToolRef
from spantrial.trials.replay.tools import Tools
from spantrial.trials.users import UserLike, checked_user
from spantrial_collector.evaluation.runs.models import Run
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.judge import JudgeLike
from spantrial_evalrules.rules import RulesLike
from spantrial_evalrules.specs import DecisionSpec

MOST_AT_ONCE = 1_000


def replay(
    baseline: Traces,
    agent_fn: Callable[..., object],
    agent_version: str,
    *,
    stubs: StubsLike = None,
    user: UserLike = None,
    allow: Iterable[ToolRef] = (),
    trace_ids: Iterable[str] | None = None,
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
        baseline: A run; a scope, which is evaluated first; or a group that `explain` found, for its
            conversations in the version under test.
        agent_fn: The candidate. It is called as the recorded agent was.
        agent_version: Labels the candidate's traces, and replaces an argument that held the recorded version.
        stubs: Answers to calls that have no recording: a function or a fixed result for each tool, or a
            Python file of them.
        user: Plays the user after the first turn: an `st.SimulatedUser`, or a function of the messages so
            far that returns the next, or None to end. By default the recorded turns are sent, and a
            conversation that goes off script is missing evidence; "recorded" scores it all the same.
        allow: Tools that may run for real where a call has no recording and no stub.
        trace_ids: Play only the conversations that hold these traces.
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
    checked_user(user)
    scope = agent_scope(None, agent_version, spec)._replace(purpose="replay")
    candidate = Candidate(agent_fn, scope.agent_version)
    player = Player(candidate, scope, Tools(stubs, allow), user, concurrency, timeout)

    refuse_archive("replay")
    base, trace_ids = run_of(baseline, zero_configs, rules, judge), chosen_ids(baseline, trace_ids)
    if trace_ids is not None or (base.kind == "monitor" and base.status == "running"):
        base = part_of(base, trace_ids, rules)
    start.baseline_rules(service(), base, rules)  # fails before the candidate is called
    return _play(player, rules, chosen, base, trials, completed(recheck) if recheck else None)


def _play(
    player: Player, rules: RulesLike, options: Options, whole: Run, trials: int, recheck: Run | None
) -> Replay:
    base, earlier = whole, None
    if recheck:
        if not (earlier := compare_stored(whole, recheck, options)).flips:
            raise InvalidInput(f"Nothing flipped in {recheck.id}, so there is nothing to recheck.")
        base = part_of(whole, {flip.a_trace_id for flip in earlier.flips}, rules)
    scripts = Scripts(service(), base)
    with recording():
        if active.pipeline is None:
            raise InvalidInput(
                "Tracing is turned off, and a replay is recorded as traces; turn it on to replay."
            )
        scripts.check(player.candidate, player.tools)
        player.tools.unanswered.clear()
        with no_real_tools():
            played = [
                each for each in player.play(scripts, trials) if each.baseline_trace_id in scripts.members
            ]
    scope = {"purpose": "replay", "agent_version": player.scope.agent_version}
    originals = {each.trace_id: each.baseline_trace_id for each in played}
    run = judged_like(base, rules, scope, originals)
    scripts.find_examples(player.tools)
    comparison = explained(service(), compare_stored(base, run, options), played, scripts, player.tools)
    return Replay(
        run=run,
        baseline=base,
        comparison=as_recheck(comparison, earlier) if earlier else comparison,
        diverged=[each for each in played if each.diverged],
        off_script=first_missing(played, "off_script"),
        again=lambda times: _play(player, rules, options, whole, _count(times, "trials"), recheck or run),
    )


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
