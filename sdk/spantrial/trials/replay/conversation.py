"""One recorded conversation, played to a candidate turn by turn. Replays and suites both play this way."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from opentelemetry.context import Context

from spantrial.tracing import RecordingSpan
from spantrial.tracing.capture.values import dumps, snapshot
from spantrial.tracing.context import replay_hook
from spantrial.tracing.lifecycle import privacy_with
from spantrial.trials.driver import Driver
from spantrial.trials.recorded import Message, RecordedTurn, as_messages
from spantrial.trials.replay.candidate import Playable, reworded
from spantrial.trials.replay.off_script import unanswered_request
from spantrial.trials.replay.recording import Recording
from spantrial.trials.replay.tools import Tools
from spantrial.trials.replay.turn import Turn
from spantrial.trials.replay.untraced import just_run_untraced
from spantrial.trials.users import AS_RECORDED, User, most_turns, next_message
from spantrial_collector.ingest import attributes as attr
from spantrial_evalrules.invoker import UNTRACED, Called
from spantrial_evalrules.judge import JudgeStopped
from spantrial_evalrules.report.wording import shortened

REQUEST_SHOWN = 100


class Gap(NamedTuple):
    """Why a conversation, from some turn on, says nothing about the candidate."""

    kind: Literal["diverged", "off_script", "infra_error"]
    reason: str


class Conversation:
    """Call `play` until it is `over`. `user` plays the user; without one the recorded turns are sent."""

    def __init__(
        self, turns: Sequence[RecordedTurn], candidate: Playable, tools: Tools, user: User | str | None
    ) -> None:
        self.session_id = f"replay-{secrets.token_hex(8)}"
        self.played = 0
        self.gap: Gap | None = None
        self.was_cut_short = False  # the user would have gone on
        self._turns, self._candidate, self._tools, self._user = turns, candidate, tools, user
        self._recording, self._history = Recording(turns), list[Message]()
        self._next: RecordedTurn | None = turns[0]

    @property
    def over(self) -> bool:
        return self._next is None

    async def play(self, driver: Driver, span: RecordingSpan, inside: Context) -> tuple[Called, str | None]:
        """Play the next turn as `span`, which the caller ends. Also says why it diverged, if it did."""
        recorded = self._next
        assert recorded
        work = self._candidate.call_for(recorded, self.session_id, self._history)
        number = None if callable(self._user) else self.played  # a live user has turns of their own
        session_ids = self.session_id, next(filter(None, (each.session_id for each in self._turns)), None)
        turn = Turn(self._recording, number, self._tools, session_ids, inside)
        if recorded.user is not None:
            span.set_input(recorded.user)
        root = span.root or span
        root.collected = steps = [] if root.collected is None else root.collected
        first = len(steps)
        replay_hook.turns.append(turn)
        try:
            called = await driver.call(span, turn.inside, work, self._candidate.is_async)
        finally:
            replay_hook.turns.remove(turn)
        self._tools.stop_after(just_run_untraced(steps[first:]))
        if isinstance(called.error, replay_hook.Diverged):  # as from another process
            turn.spoil(str(called.error))
        span.set_attribute(attr.DIVERGED, turn.diverged)
        self._history += [{"role": "user", "content": recorded.user}]
        self._history += [] if called.error else [{"role": "assistant", "content": called.value}]
        self.played += 1
        if turn.spoilt:
            self.gap = self.gap or Gap("diverged", turn.spoilt)
        if callable(self._user):
            self._next = None if called.error or self.gap else await self._ask(driver, self._user)
        else:
            self._next = self._turns[self.played] if self.played < len(self._turns) else None
            if self._user != AS_RECORDED and not (called.error or self.gap):
                self._check_script(called.value)
        return called, turn.diverged

    def _check_script(self, answer: object) -> None:
        if request := unanswered_request(_text(answer), self._turns[self.played - 1 :]):
            asked = shortened(_masked(request), REQUEST_SHOWN)
            self.gap = Gap("off_script", f'the recorded user never answers "{asked}"')

    async def _ask(self, driver: Driver, user: User) -> RecordedTurn | None:
        if self.played >= most_turns(user, len(self._turns)):
            self.was_cut_short = True
            return None
        messages = [each | {"content": _text(each["content"])} for each in self._history]
        work = partial(next_message, user, messages, as_messages(self._turns))
        said = await driver.invoker.call(work, False, UNTRACED, driver.timeout)
        if isinstance(said.error, JudgeStopped):
            raise said.error
        if said.error or not isinstance(said.value, str | None):
            fault = (
                f"{type(said.error).__name__}: {said.error}" if said.error else "it must return text or None"
            )
            self.gap = Gap("infra_error", f"the user could not be played ({_masked(fault)})")
        if self.gap or not said.value:
            return None
        like = self._turns[min(self.played, len(self._turns) - 1)]
        first, last = self._turns[0], self._turns[-1]
        resends = first is last or dumps(first.user)[1:-1] in dumps(last.arguments)
        arguments = reworded(like.arguments, like.user, said.value, self._history, resends)
        return replace(like, user=said.value, arguments=arguments)


def _masked(text: str) -> str:
    """Reports show these reasons, and may be posted where traces are not."""
    return privacy_with(None, None).name(text)


def _text(answer: object) -> str:
    """What the user would read of an answer that may be a dict, an object or a list of messages."""
    return "\n".join(_texts(answer if isinstance(answer, str) else snapshot(answer)))


def _texts(data: Any) -> list[str]:
    if isinstance(data, list):
        is_chat = all(isinstance(item, dict) and ("content" in item) for item in data)
        return [text for item in (data[-1:] if is_chat else data) for text in _texts(item)]
    if isinstance(data, dict):
        return _texts(data["content"] if "content" in data else list(data.values()))
    return [data] if isinstance(data, str) else []
