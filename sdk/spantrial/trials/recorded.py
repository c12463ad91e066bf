"""A recorded conversation as plain data, whether it comes from a store or from a task file."""

import re
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, Literal

from spantrial_collector.ingest.user_text import GREETING_WORDS
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.userfiles.validation import adapter_for

GREETING = re.compile(rf"\W*({GREETING_WORDS}\W*)?", re.IGNORECASE)
NO_RESULT = "is missing"
USER_ARGUMENT = "user_argument"  # in a file, the name of the argument that gets the user's text
Message = dict[str, Any]  # with a `role` and its `content`


@dataclass(frozen=True, kw_only=True)
class RecordedCall:
    """A call of a tool or a retriever.

    Attributes:
        tool: Its name.
        arguments: By name.
        result: What it returned, in JSON's types. Of a tool that yields, the list of its chunks.
        form: "chunks" for such a list, "text" where another library kept the result as text, and "printed"
            where it was an object that has no JSON form.
        error: The class of what it raised.
        message: That error's message.
        unusable: Why `result` cannot stand for the real one, if it cannot.
    """

    tool: str
    arguments: dict[str, Any]
    result: Any = None
    form: Literal["chunks", "text", "printed"] | None = None
    error: str | None = None
    message: str = ""
    unusable: str | None = None


@dataclass(frozen=True, kw_only=True)
class RecordedTurn:
    """What the user said, and what the agent did about it.

    Attributes:
        user: The user's text.
        arguments: What the agent was called with, by name, if that was recorded.
        session_id: The conversation's id, if any arguments hold it.
        agent_version: The version that answered, if one of the agent's arguments holds it.
        calls: Its calls of tools, in order.
        undecorated: The tools that ran without `@st.tool`.
        wrappers: The tools of another library that call one with `@st.tool` and another name.
        agent: The agent's answer.
    """

    user: str | None = None
    arguments: dict[str, Any] | None = None
    session_id: str | None = None
    agent_version: str | None = None
    calls: Sequence[RecordedCall] = ()
    undecorated: Sequence[str] = ()
    wrappers: Sequence[str] = ()
    agent: str | None = None

    def __post_init__(self) -> None:
        for name in ("calls", "undecorated", "wrappers"):  # so that a turn equals its copy from a file
            object.__setattr__(self, name, tuple(getattr(self, name)))


def as_messages(turns: Sequence[RecordedTurn]) -> list[Message]:
    """What was said in `turns`."""
    said = (pair for turn in turns for pair in (("user", turn.user), ("assistant", turn.agent)))
    return [{"role": role, "content": text} for role, text in said if text]


def opening_turn(turns: Sequence[RecordedTurn]) -> int:
    """The first of `turns` in which the user does more than greet."""
    return next((n for n, turn in enumerate(turns) if not GREETING.fullmatch(turn.user or "")), 0)


def opening_request(turns: Sequence[RecordedTurn]) -> Any:
    """What the user came for."""
    turn = turns[opening_turn(turns)]
    return turn.arguments if turn.user is None else turn.user


def as_data(item: RecordedTurn | RecordedCall) -> dict[str, Any]:
    """The fields of `item` that are set."""
    values = {field.name: (getattr(item, field.name), field.default) for field in fields(item)}
    data = {
        name: value for name, (value, default) in values.items() if default is MISSING or value != default
    }
    if isinstance(item, RecordedCall):
        return data
    if item.calls:
        data["calls"] = list(map(as_data, item.calls))
    # The user's text is written once, so that an edit to it is what the agent gets.
    arguments = item.arguments or {}
    if name := next((name for name in arguments if item.user and arguments[name] == item.user), None):
        rest = {key: value for key, value in data.pop("arguments").items() if key != name}
        data = {"user": item.user, USER_ARGUMENT: name, **({"arguments": rest} if rest else {}), **data}
    return data


def turns_from(data: object) -> list[RecordedTurn]:
    """The turns that `data` from a task file holds. People edit these, so a misspelt key is refused."""
    from pydantic import ValidationError

    if isinstance(data, list):
        data = list(map(_with_user_argument, data))
    try:
        turns: list[RecordedTurn] = adapter_for(list[RecordedTurn]).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(key + 1 if isinstance(key, int) else key) for key in first["loc"])
        raise InvalidInput(f"recorded_turns {place}: {first['msg']}.") from None
    for turn, entry in enumerate(data if isinstance(data, list) else (), 1):
        _refuse_unknown(entry, RecordedTurn, f"turn {turn}")
        for number, call in enumerate(entry.get("calls", ()), 1):
            _refuse_unknown(call, RecordedCall, f"call {number} of turn {turn}")
    if any(turn.user is None and turn.arguments is None for turn in turns):
        raise InvalidInput("each of recorded_turns needs the text of its `user`, or `arguments`.")
    return turns


def _with_user_argument(entry: Any) -> Any:
    if not (
        isinstance(entry, dict) and USER_ARGUMENT in entry and isinstance(entry.get("arguments", {}), dict)
    ):
        return entry
    turn = dict(entry)
    if "user" not in turn:
        raise InvalidInput(f"a turn with {USER_ARGUMENT} needs the text of its `user`.")
    turn["arguments"] = {turn.pop(USER_ARGUMENT): turn["user"], **turn.get("arguments", {})}
    return turn


def _refuse_unknown(entry: dict[str, Any], kind: type[RecordedTurn] | type[RecordedCall], place: str) -> None:
    known = [field.name for field in fields(kind)]
    if unknown := [key for key in entry if key not in known]:
        raise InvalidInput(
            f"recorded_turns has no key {unknown[0]!r} in {place}; the keys are {listing(known)}."
        )
