"""Running an agent on a suite."""

import inspect
import logging
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from math import inf
from pathlib import Path
from typing import Any

from spantrial import tracing
from spantrial.tracing.capture.values import to_json
from spantrial.tracing.context.scope import TraceScope, agent_scope
from spantrial.trials import checkpoint
from spantrial.trials.adapters import AgentAdapter, InfraError, SimpleAdapter
from spantrial.trials.driver import Driver
from spantrial.trials.eval_sets import EvalSet
from spantrial.trials.graders import Attempt, GraderRule
from spantrial.trials.recorder import Recorder
from spantrial.trials.references import load_graders, load_stubs
from spantrial.trials.replay.frameworks import no_real_tools
from spantrial.trials.replay.stubs import StubsLike, ToolRef, tool_names
from spantrial.trials.replay.suite import SuitePlayer
from spantrial.trials.replay.tools import Tools
from spantrial.trials.tasks import Task, content_hash
from spantrial.trials.transcripts import Transcript
from spantrial.trials.trials import CRASHES, Outcome, Provenance, Trial, TrialBatch, TrialStatus
from spantrial.trials.users import UserLike, checked_user, for_one_run
from spantrial_collector.ingest import attributes as attr
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rules import Evaluator, Rule, RulesLike, Sql, as_rules, resolve_method
from spantrial_evalrules.specs import DecisionSpec
from spantrial_evalrules.trace import Session, Trace
from spantrial_evalrules.userfiles import FilePath
from spantrial_evalrules.verdict import Verdict

_Labels = tuple[TraceScope, str, str]  # of a task: its scope, its JSON and its hash
NO_GRADER = "A run needs at least one grader: a CodeGrader or a rule."
_log = logging.getLogger("spantrial")


@dataclass(frozen=True)
class RunnerConfig:
    """How a runner works through a suite.

    Attributes:
        num_runs: Trials of each task.
        max_concurrency: Trials at a time.
        timeout_seconds: The agent's time for each trial, after which it has failed.
        checkpoint_path: A file for finished trials, so that an interrupted run can go on.
        infra_exception_types: Errors, besides InfraError, that are not the agent's fault.
    """

    num_runs: int = 1
    max_concurrency: int = 5
    timeout_seconds: float = 300.0
    checkpoint_path: FilePath | None = None
    infra_exception_types: tuple[type[BaseException], ...] = ()

    def __post_init__(self) -> None:
        for name in ("num_runs", "max_concurrency"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise InvalidInput(f"{name} must be a whole number of 1 or more, not {value!r}.")
        if not (isinstance(self.timeout_seconds, int | float) and 0 < self.timeout_seconds < inf):
            raise InvalidInput(
                f"The time-out must be a number of seconds above 0, not {self.timeout_seconds!r}."
            )


class EvaluationRunner:
    """Runs an agent on tasks, and grades each trial.

    Args:
        adapter: An AgentAdapter, or a function of a task's input.
        graders: CodeGraders, and any rules but SQL ones. They add to a suite's own, or replace those by name.
        config: How many trials, how many at a time, and their time limit.
        decision_spec: What produced the agent's behaviour. By default that of `st.init`.
        agent_name: Labels the trials' traces.
        agent_version: Labels the traces and the batch.
        stubs: Answers to calls that have no recording, as in `st.evals.replay`. With any, no tool runs.
        user: Plays the user in recorded conversations, as in `st.evals.replay`.
        allow: Tools that may run for real where a call has no recording and no stub.
    """

    def __init__(
        self,
        adapter: AgentAdapter | Callable[..., object],
        graders: RulesLike = None,
        config: RunnerConfig | None = None,
        decision_spec: DecisionSpec | None = None,
        *,
        agent_name: str | None = None,
        agent_version: str | None = None,
        stubs: StubsLike = None,
        user: UserLike = None,
        allow: Iterable[ToolRef] = (),
    ) -> None:
        self.adapter = adapter if isinstance(adapter, AgentAdapter) else SimpleAdapter(adapter)
        self.config = config or RunnerConfig()
        self._rules = [_for_trials(rule, self.config) for rule in as_rules(graders)]
        if graders is not None and not self._rules:
            raise InvalidInput(NO_GRADER)
        checked_user(user)
        self._stubs = None if stubs is None else load_stubs(stubs, Path())
        self._user, self._allowed = user, tool_names(allow)
        self._scope = agent_scope(agent_name, agent_version, decision_spec)

    async def run(self, eval_set: EvalSet | Iterable[Task], *, keep_checkpoint: bool = False) -> TrialBatch:
        """Run every trial of every task.

        Args:
            eval_set: The tasks.
            keep_checkpoint: Leave the checkpoint file, which is otherwise removed at the end.
        """
        if isinstance(eval_set, str | os.PathLike):
            raise InvalidInput(f"run takes tasks, not a file; pass st.EvalSet.load({str(eval_set)!r}).")
        suite = eval_set if isinstance(eval_set, EvalSet) else EvalSet(tasks=list(eval_set))
        if not suite.tasks:
            raise InvalidInput(f"Suite {suite.name!r} has no tasks.")
        own = as_rules(load_graders(suite.graders, suite.folder))
        rules = {rule.name: rule for rule in [*(_for_trials(r, self.config) for r in own), *self._rules]}
        if not rules:
            raise InvalidInput(NO_GRADER)
        tools = Tools(load_stubs(suite.stubs, suite.folder) | (self._stubs or {}), self._allowed)
        async with for_one_run(self._user) as user:
            with tracing.recording(), Evaluator(rules.values()) as evaluator, ExitStack() as stack:
                player = None
                if suite.is_recorded or self._stubs is not None:
                    player = SuitePlayer(self.adapter, self._scope.agent_version, suite.tasks, tools, user)
                    stack.enter_context(no_real_tools())
                batch = await _Run(self, list(rules.values()), evaluator, player).of(suite, stack)
        batch.provenance.stubs_to_write.update(tools.stubs_to_write)
        if self.config.checkpoint_path and not keep_checkpoint:
            checkpoint.discard(self.config.checkpoint_path)
        return batch


class _Run:
    """One call of `EvaluationRunner.run`."""

    def __init__(
        self, runner: EvaluationRunner, rules: list[Rule], evaluator: Evaluator, player: SuitePlayer | None
    ) -> None:
        self.adapter, self.rules, self.config, self.player = runner.adapter, rules, runner.config, player
        self.name, self.is_async = self.adapter.name, self.adapter.is_async
        self.recorder, self.evaluator = Recorder(runner._scope), evaluator
        graders: list[Any] = [rule for rule in self.rules if isinstance(rule, GraderRule)]
        if len(graders) < len(self.rules) and not self.recorder.is_tracing:
            raise InvalidInput(
                "Rules grade a trial's trace, and tracing is off; turn it on or use a CodeGrader."
            )
        # An async CodeGrader runs on the agent's event loop, so the two can share a client.
        self.on_loop = {g.name: inspect.iscoroutinefunction(g.function.compute_metrics) for g in graders}

    async def of(self, suite: EvalSet, stack: ExitStack) -> TrialBatch:
        started, about, config = datetime.now(UTC), self.provenance(suite), self.config
        saved = None
        if config.checkpoint_path:
            saved = checkpoint.Checkpoint(config.checkpoint_path, self.identity(about))
            stack.enter_context(closing(saved))
        done = {(trial.task_id, trial.run_index): trial for trial in (saved.trials if saved else ())}
        planned = [(task, index) for task in suite for index in range(config.num_runs)]
        left = [(task, index) for task, index in planned if (task.task_id, index) not in done]
        if done:
            _log.warning("Resuming: %d of %d trials are in the checkpoint", len(done), len(planned))

        tasks = {task.task_id: task for task in suite}

        @lru_cache(maxsize=1)  # a task's trials start one after another
        def labels(task_id: str) -> _Labels:
            scope = self.recorder.scope._replace(case_id=task_id)
            task = tasks[task_id]
            shown = replace(task, recorded_turns=()) if task.recorded_turns else task  # its spans have those
            return scope, to_json(shown.to_dict()), about.tasks[task_id]

        async def play(item: tuple[Task, int]) -> None:
            trial = await self.trial(driver, *item, labels(item[0].task_id))
            done[trial.task_id, trial.run_index] = trial
            if saved:
                saved.add(trial)

        title = f"Running {len(left):,} trials"
        with Driver(title, len(left), config.max_concurrency, config.timeout_seconds) as driver:
            await driver.play_all(left, play)
        trials = [done[task.task_id, index] for task, index in planned]
        return TrialBatch(started_at=started, completed_at=datetime.now(UTC), provenance=about, trials=trials)

    async def trial(self, driver: Driver, task: Task, run_index: int, labels: _Labels) -> Trial:
        recorder, (scope, task_json, task_hash) = self.recorder, labels
        root, inside = driver.begin(self.name, scope)
        root.collected = []
        root.set_input(task.input_data)
        root.set_attribute(attr.TASK, task_json)
        root.set_attribute(attr.TASK_HASH, task_hash)
        if self.player:
            called, gap, load_turns = await self.player.play(driver, recorder, root, inside, _own_copy(task))
        else:
            work, gap, load_turns = partial(self.adapter.run, _own_copy(task)), None, None
            called = await driver.call(root, inside, work, self.is_async)
        steps, root.collected = root.collected or [], None
        duration_ms, trace_id = (called.end_ns - called.start_ns) / 1e6, root.trace_id
        load_trace = partial(recorder.trace, root, steps, called)
        transcript = Transcript(
            task.task_id, called.value, duration_ms, recorder.spec, load_trace, load_turns
        )

        status: TrialStatus = "timeout" if called.timed_out else "failed" if called.error else "completed"
        message = recorder.message(called.error) if called.error else None
        if gap:
            status, message = gap.kind, recorder.storable(gap.reason) or gap.kind
            root.set_attribute(attr.MISSING_EVIDENCE, gap.kind)
        elif status == "failed" and isinstance(
            called.error, (InfraError, *self.config.infra_exception_types)
        ):
            status = "infra_error"
            root.set_attribute(attr.INFRA_ERROR, True)
        outcomes = [Outcome(rule.name, False, 0.0) for rule in self.rules] if status in CRASHES else []
        errors, attempt = {}, Attempt(trace_id or "", transcript, task)
        for rule in self.rules if status == "completed" else ():
            verdict = await self.verdict(rule, attempt)
            if verdict.status == "error":
                errors[rule.name] = recorder.grader_error(verdict.reason)
            elif verdict.status == "scored":
                passed, feedback = bool(verdict.passed), recorder.reason(verdict.reason) or ""
                outcomes.append(Outcome(rule.name, passed, verdict.score or 0.0, verdict.metrics, feedback))
        trial = Trial(
            task_id=task.task_id,
            run_index=run_index,
            status=status,
            outcomes=outcomes,
            grader_errors=errors,
            error_message=message,
            trace_id=trace_id,
            duration_ms=duration_ms,
            tokens=transcript.total_tokens if steps else None,
            cost_usd=transcript.trace.cost_usd if steps else None,
            output=recorder.storable(called.value),
            _transcript=transcript,
        )
        if trial.passed is not None:  # SQL has the grade as the trace's outcome
            root.attributes.setdefault(attr.OUTCOME, trial.passed)
        driver.end(root, called)
        return trial

    def verdict(self, rule: Rule, attempt: Attempt) -> Awaitable[Verdict]:
        if rule.name in self.on_loop:
            return self.evaluator.evaluate_one(rule, attempt, self.on_loop[rule.name], lock=rule.name)
        turns = attempt.transcript.turns
        if getattr(rule, "level", "trace") == "session":
            return self.evaluator.evaluate_one(rule, Session(turns))
        return (
            self.evaluator.evaluate_one(rule, turns[0]) if len(turns) == 1 else self.over_turns(rule, turns)
        )

    async def over_turns(self, rule: Rule, turns: Sequence[Trace]) -> Verdict:
        """A conversation passes if every turn that the rule applies to does, and else scores as its worst."""
        verdicts = [await self.evaluator.evaluate_one(rule, turn) for turn in turns]
        worst = min(
            verdicts,
            key=lambda v: (v.passed is not False, v.status != "error", v.status != "scored", v.score or 0.0),
        )
        place = f"turn {verdicts.index(worst) + 1}: " * (worst.passed is False)
        return replace(worst, reason=place + worst.reason)

    def provenance(self, suite: EvalSet) -> Provenance:
        return Provenance(
            eval_set=suite.name,
            tasks={task.task_id: content_hash(task.to_dict()) for task in suite},
            graders={rule.name: rule.spec.fingerprint for rule in self.rules},
            ceilings=[rule.name for rule in self.rules if rule.ceiling],
            python="{}.{}".format(*sys.version_info),
            agent_version=self.recorder.scope.agent_version,
            spec_fingerprint=self.recorder.scope.fingerprint,
            spec=self.recorder.storable_spec,
        )

    def identity(self, about: Provenance) -> dict[str, object]:
        return {
            "tasks": content_hash(about.tasks),
            "graders": about.graders,
            "agent": self.name,
            "agent version": about.agent_version,
            "spec": about.spec_fingerprint,
            "number of runs": self.config.num_runs,
            "time-out": self.config.timeout_seconds,
        }


def _for_trials(rule: Rule, config: RunnerConfig) -> Rule:
    if isinstance(rule, Sql):
        raise InvalidInput(f"{rule.name} is a SQL rule; apply it to the stored trials with st.evals.run.")
    if isinstance(rule, GraderRule):  # it has no time limit of its own to set
        return replace(rule, timeout=max(config.timeout_seconds, rule.timeout))
    return resolve_method(rule, 0)


def _own_copy(task: Task) -> Task:
    """An agent that appends to its input, as to a list of messages, must not change the next trial's."""
    own = object.__new__(type(task))  # `replace` would validate it again for every trial
    vars(own).update(vars(task), input_data=_copied(task.input_data))
    return own


def _copied(value: Any) -> Any:
    """Containers only: a client or a lock in a task's input cannot be copied, and need not be."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if type(value) is list else value
