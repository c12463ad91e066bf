"""The hook through which a replay answers tool calls from its recording, whether or not tracing is on.

During a replay no tool in the process runs for real: a call from an unknown thread may be the candidate's.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from opentelemetry.context import Context, get_current

from spantrial.tracing.capture.arguments import Parameters
from spantrial.tracing.context.active import REPLAY_KEY
from spantrial_evalrules.errors import SpantrialError

KEY = REPLAY_KEY
KINDS = ("tool", "retriever")


class Diverged(SpantrialError):
    """Raised into a replayed agent, in place of a call that has no recording and may not run."""


class Tool(Protocol):
    name: str
    function: Callable[..., Any]
    parameters: Parameters


class ReplayTurn(Protocol):
    """One turn of a replay."""

    inside: Context

    def answer(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

    def permit(self, name: str, why: str) -> None:
        """Raise Diverged, unless that tool may run for real."""

    def spoil(self, reason: str) -> None:
        """Note that the agent got no sound answer to a call."""


used = False  # until the first replay, tool calls check only this flag
turns: list[ReplayTurn] = []  # those under way
decorated_meanwhile: set[str] = set()  # tools that an agent decorates, or imports, as it is played
_replays = 0
_lock = threading.Lock()


class InAnotherProcess:
    """The turn of work that a replayed agent hands to another process, where there is no recording."""

    inside = Context()

    def __init__(self) -> None:
        global used
        used = True

    def answer(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.permit(tool.name, "")

    def permit(self, name: str, why: str) -> None:
        raise Diverged(f"{name} was called in another process, which has no recording, and was not run")

    def spoil(self, reason: str) -> None:
        """Only the error can reach the replay."""


def is_on() -> bool:
    return _replays > 0 or get_current().get(KEY) is not None


def surroundings() -> Context:
    """A worker thread older than the turn has no context, and takes that of the only one under way."""
    current, under_way = get_current(), turns[:]
    if isinstance(current.get(KEY), InAnotherProcess):  # a forked process has a copy of `turns`
        return current
    return under_way[0].inside if len(under_way) == 1 and current.get(KEY) not in under_way else current


def find(name: str) -> ReplayTurn | None:
    """The turn that answers the tool called here; None outside a replay."""
    turn: Any = surroundings().get(KEY)
    if turn is None and _replays:
        reason = f"{name} was called from a thread that belongs to no turn; play one conversation at a time"
        for each in turns[:]:
            each.spoil(reason)
        raise Diverged(reason)
    return turn  # type: ignore[no-any-return]


@contextmanager
def replaying() -> Iterator[None]:
    global used, _replays
    with _lock:
        used, _replays = True, _replays + 1
    try:
        yield
    finally:
        with _lock:
            _replays -= 1
            if not _replays:
                decorated_meanwhile.clear()
