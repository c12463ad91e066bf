"""Answers the tool calls of one replayed turn."""

import threading
from contextlib import suppress
from typing import Any, NoReturn

import orjson
from opentelemetry.context import Context

from spantrial.tracing.capture.privacy import MaskFailed, Privacy
from spantrial.tracing.capture.values import dumps, snapshot
from spantrial.tracing.context import active
from spantrial.tracing.context.replay_hook import KEY, Diverged, Tool
from spantrial.trials.replay.recording import Recording, call_key, outcome
from spantrial.trials.replay.stubs import stub_call
from spantrial.trials.replay.tools import Tools
from spantrial.trials.replay.values import Unusable

# A task file may have been masked more than this process's traces are.
_BUILT_IN_MASKS = [Privacy(True, None, personal, None) for personal in (False, True)]


class Turn:
    """Stands in for the tools during turn `number` of `recording`. None takes calls from any turn."""

    def __init__(
        self,
        recording: Recording,
        number: int | None,
        tools: Tools,
        session_ids: tuple[str, str | None],
        inside: Context,
    ) -> None:
        self.inside, self.tools = Context({**inside, KEY: self}), tools
        self.diverged: str | None = None  # the first reason
        self.spoilt: str | None = None  # the first for which the agent got no sound answer
        self._recording, self._number = recording, number
        self._session_ids = session_ids  # the replay's, and the recorded one that it stands for
        self._lock = threading.Lock()

    def answer(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, given = tool.name, tool.parameters.given(args, kwargs)
        forms = [
            form for each in (tool.parameters.complete(given), given) for form in self._as_recorded(each)
        ]
        with self._lock:
            found = self._recording.take([call_key(name, form) for form in forms], self._number)
        why = "has no recording with these arguments"
        if found and (found.in_place or name not in self.tools.stubs):
            try:
                give = outcome(found.call, tool.function)
            except Unusable as fault:
                why = f"has a recorded result that {fault}"
            else:
                elsewhere = f"{name} was answered from an equal call elsewhere in the recording"
                if not found.is_certain:
                    self.tools.unanswered.setdefault(name, tool.function)
                    self.spoil(f"{elsewhere}, where its results differ")
                elif not found.in_place:
                    self._diverge(elsewhere)
                return give()
        if name in self.tools.stubs:
            try:
                give = stub_call(self.tools.stubs[name], tool.function, args, kwargs)
                self._diverge(f"{name} was answered by its stub")
                return give()
            except Unusable as fault:
                self._refuse(f"the stub of {name} {fault}")
        if name not in self.tools.allowed:
            self.tools.unanswered.setdefault(name, tool.function)
        self.permit(name, why)
        return tool.function(*args, **kwargs)

    def permit(self, name: str, why: str) -> None:
        if name not in self.tools.allowed:
            self._refuse(f"{name} {why}, and was not run{self.tools.misspelling_of(name)}")
        self._diverge(f"{name} {why}, and ran for real")

    def spoil(self, reason: str) -> None:
        self.spoilt = self.diverged = self.spoilt or reason

    def _diverge(self, reason: str) -> None:
        self.diverged = self.diverged or reason

    def _refuse(self, reason: str) -> NoReturn:
        self.spoil(reason)
        raise Diverged(reason)

    def _as_recorded(self, arguments: dict[str, Any]) -> list[Any]:
        """As they are, and as they would be stored: an argument may be a key that was masked."""
        ours, recorded = self._session_ids
        text = dumps(snapshot(arguments))
        texts = [text.replace(ours, dumps(recorded)[1:-1]) if recorded else text]
        own = [pipeline.settings.privacy] if (pipeline := active.pipeline) else []
        for privacy in own + _BUILT_IN_MASKS:
            with suppress(MaskFailed):
                texts.append(privacy.content(texts[0]))
        return list(map(orjson.loads, dict.fromkeys(texts)))
