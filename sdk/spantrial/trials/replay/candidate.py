"""Calls the candidate as the recorded agent was called."""

import copy
import inspect
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from spantrial.trials.recorded import Message, RecordedTurn
from spantrial.trials.replay.values import Unusable, hints_of, rebuilt
from spantrial_collector.ingest.user_text import text_of, user_text
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.report.wording import shortened

SESSION_NAMES = ("session_id", "conversation_id")
PROMPT_ROLES = ("system", "developer")
_log = logging.getLogger("spantrial")


class Playable(Protocol):
    """An agent that can be given a recorded turn."""

    is_async: bool

    def call_for(
        self, turn: RecordedTurn, session_id: str, history: Sequence[Message]
    ) -> Callable[[], Any]: ...


class Candidate:
    """The `function` under test, and the name of its `version` if it has one."""

    def __init__(self, function: Callable[..., Any], version: str | None) -> None:
        if not callable(function):
            raise InvalidInput(f"The candidate must be a function, not a {type(function).__name__}.")
        self._function, self._signature = function, inspect.signature(function)
        self._hints, self._version = hints_of(function), version
        self._fixed = function.keywords if isinstance(function, partial) else {}
        self._version_arguments: set[str] = set()  # those that the log has named
        self.is_async = inspect.iscoroutinefunction(function)

    def call_for(self, turn: RecordedTurn, session_id: str, history: Sequence[Message]) -> Callable[[], Any]:
        """With the recorded arguments that it has parameters for; the user's text goes first if need be."""
        # Copied, since the agent may change them and they may be played again.
        arguments, parameters = copy.deepcopy(turn.arguments or {}), self._signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        given = {
            name: self._argument(name, value, turn, session_id)
            for name, value in arguments.items()
            if name in parameters or takes_any
        }
        offered = {"history": list(history), **dict.fromkeys(SESSION_NAMES, session_id)}
        given = {name: value for name, value in offered.items() if name in parameters} | given
        text = user_text(arguments) if arguments else turn.user
        has_text = any(user_text({name: arguments[name]}) == text for name in given.keys() & arguments)
        free = [p for p in parameters.values() if p.name not in given and p.kind <= p.VAR_POSITIONAL]
        first: list[Any] = []
        if free and not (has_text and text is not None) and (text is not None or not given):
            only = next(iter(arguments.values())) if len(arguments) == 1 else arguments
            first = (
                [self._typed(free[0].name, only) if text is None else text] if turn.arguments != {} else []
            )
            if first and free[0].kind is free[0].POSITIONAL_OR_KEYWORD:
                given[free[0].name] = first.pop()
        try:
            self._signature.bind(*first, **given)
        except TypeError as error:
            has = f"the arguments {listing(arguments)}" if arguments else "only the user's text"
            raise InvalidInput(
                f"The candidate cannot be called as the agent was for {shortened(turn.user or '', 50)!r} "
                f"({error}): that has {has}. Wrap it in a function that supplies the rest."
            ) from None
        return partial(self._function, *first, **given)

    def _argument(self, name: str, value: Any, turn: RecordedTurn, session_id: str) -> Any:
        if name in self._fixed:
            return self._fixed[name]
        # A session of its own keeps the replay out of whatever the app remembers of the real one.
        if turn.session_id and value == turn.session_id:
            return session_id
        # An agent that picks its prompt by this argument would otherwise be compared with itself.
        if turn.agent_version and value == turn.agent_version:
            return self._version_for(name, value)
        return self._typed(name, value)

    def _version_for(self, name: str, recorded: str) -> str:
        held = f"The argument {name!r} held the recorded version, {recorded!r}"
        if not self._version:
            raise InvalidInput(f"{held}; name the one to test with agent_version= (--agent-version).")
        if self._version != recorded and name not in self._version_arguments:
            self._version_arguments.add(name)
            _log.warning("%s, so the candidate gets %r there.", held, self._version)
        return self._version

    def _typed(self, name: str, value: Any) -> Any:
        with suppress(Unusable):
            return rebuilt(value, self._hints.get(name))
        raise InvalidInput(
            f"The recorded argument {name!r} cannot be made into its type again; "
            "wrap the candidate in a function that supplies it."
        )


def reworded(arguments: Any, old: str | None, new: str, history: Sequence[Message], resends: bool) -> Any:
    """Recorded `arguments` for a user who says `new` in place of `old`, after `history`.

    An app that `resends` the conversation with each turn gets all of it in a list of messages.
    """
    if isinstance(arguments, dict):
        return {
            name: list(history) if name == "history" else reworded(value, old, new, history, resends)
            for name, value in arguments.items()
        }
    if isinstance(arguments, list) and old is not None and text_of(arguments) == old:  # a list of messages
        prompts = [each for each in arguments if isinstance(each, dict) and each.get("role") in PROMPT_ROLES]
        earlier = history if resends else []
        return [*prompts, *earlier, {"role": "user", "content": new}]
    return new if old is not None and arguments == old else arguments
