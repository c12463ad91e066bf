"""Plays a suite's tasks with their recorded tools. A trial is one trace, with a span for each turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from opentelemetry.context import Context

from spantrial.tracing import RecordingSpan
from spantrial.tracing.context import active
from spantrial.trials.adapters import AgentAdapter, HTTPAdapter, SimpleAdapter
from spantrial.trials.driver import Driver
from spantrial.trials.recorded import Message, RecordedTurn
from spantrial.trials.recorder import Recorder
from spantrial.trials.replay.candidate import Candidate
from spantrial.trials.replay.conversation import Conversation, Gap
from spantrial.trials.replay.tools import Tools
from spantrial.trials.tasks import Task
from spantrial.trials.users import AS_RECORDED, UserLike
from spantrial_collector.ingest import attributes as attr
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.invoker import Called
from spantrial_evalrules.trace import Trace


class PlayedTask(NamedTuple):
    called: Called  # from the start of its first turn to the answer of its last
    gap: Gap | None
    load_turns: Callable[[], Sequence[Trace]]


class _ThroughAdapter:
    """An adapter gets the task. In a recorded one, its input is the user's text, and later the messages."""

    def __init__(self, adapter: AgentAdapter, task: Task) -> None:
        self._adapter, self._task, self.is_async = adapter, task, adapter.is_async

    def call_for(
        self, turn: RecordedTurn, session_id: str, history: Sequence[Message]
    ) -> Callable[[], object]:
        if not self._task.recorded_turns:
            return partial(self._adapter.run, self._task)
        said = turn.arguments if turn.user is None else turn.user
        given = [*history, {"role": "user", "content": said}] if history else said
        return partial(self._adapter.run, replace(self._task, input_data=given))


class SuitePlayer:
    """Whatever would make `adapter` fail on `tasks`, or run a real tool, is refused before any is played."""

    def __init__(
        self, adapter: AgentAdapter, version: str | None, tasks: Sequence[Task], tools: Tools, user: UserLike
    ) -> None:
        self._adapter, self._tools, self._user = adapter, tools, user
        recorded = [task.recorded_turns for task in tasks if task.recorded_turns]
        self._candidate = None
        if recorded and type(adapter) is SimpleAdapter:
            self._candidate = Candidate(adapter.fn, version)
        for task in tasks:
            tools.learn(task.recorded_turns or (), failed=bool(task.metadata.get("failed")))
            if self._candidate:
                for turn in task.recorded_turns or ():
                    self._candidate.call_for(turn, "", [])
        called = {call.tool for turns in recorded for turn in turns for call in turn.calls}
        if isinstance(adapter, HTTPAdapter) and (real := sorted({*called, *tools.stubs} - tools.allowed)):
            raise InvalidInput(
                f"An HTTP agent runs its tools in its own process, so {listing(real)} would run for real; "
                "name the agent's function instead, or name those tools in allow= (--allow)."
            )
        tools.refuse_undecorated(adapter)

    async def play(
        self, driver: Driver, recorder: Recorder, root: RecordingSpan, inside: Context, task: Task
    ) -> PlayedTask:
        """Play `task` under `root`, as far as it can say anything about the agent."""
        adapter = _ThroughAdapter(self._adapter, task)
        if task.recorded_turns:
            conversation = Conversation(
                task.recorded_turns, self._candidate or adapter, self._tools, self._user
            )
        else:  # it has only stubs
            conversation = Conversation([RecordedTurn()], adapter, self._tools, AS_RECORDED)
        steps, views, outcome = root.collected or [], [], None
        root.collected = steps
        while True:
            first, name = len(steps), f"turn {conversation.played + 1}"
            span, within = active.begin(inside, name, "agent") or (RecordingSpan(None, name, "agent"), inside)
            if not task.recorded_turns:
                span.set_input(task.input_data)
            called, _ = await conversation.play(driver, span, within)
            if attr.OUTCOME in root.attributes:  # `st.outcome` writes to the root, and speaks of its turn
                outcome = span.attributes[attr.OUTCOME] = root.attributes.pop(attr.OUTCOME)
            views.append(partial(recorder.trace, span, steps[first:], called))
            span.end(called.end_ns)
            if conversation.over or conversation.gap or called.error:
                break
        root.set_attribute(attr.OUTCOME, outcome)
        root.fail(called.error) if called.error else root.set_output(called.value)
        whole = called._replace(start_ns=root.start_ns)
        return PlayedTask(whole, conversation.gap, cache(partial(_as_conversation, views)))


def _as_conversation(views: Sequence[Callable[[], Trace]]) -> list[Trace]:
    turns = [view() for view in views]
    for number, turn in enumerate(turns):
        turn.conversation, turn.turn = turns, number
    return turns
