"""The user's text among a call's arguments, in JSON's types. The SDK imports this, so it stays light."""

import functools
from collections.abc import Mapping
from typing import Any

from spantrial_collector.ingest.media import describe_media

# An expression for a turn that asks for nothing yet, in the syntax that Python and DuckDB share.
GREETING_WORDS = (
    "(hi|hello|hey|good (morning|afternoon|evening)|hola|hallo|guten tag|bonjour|salut|ciao"
    "|ol[aá]|oi|hej|привет|здравствуйте)( there)?"
)
# Best first.
TEXT_NAMES = ("message", "query", "question", "prompt", "text", "input", "messages", "task", "msg", "q")
REQUEST_NAMES = ("body", "payload", "request", "req", "state", "inputs")
# These differ from run to run of one task, so with them in the input no two versions would pair.
RUN_IDS = frozenset(
    f"{name}_id"
    for name in (
        "request",
        "session",
        "conversation",
        "thread",
        "chat",
        "run",
        "trace",
        "correlation",
        "user",
    )
)
NOT_THE_USERS = frozenset({"system", "developer", "assistant"})
USER_ROLES = ("user", "human")


def user_text(arguments: Mapping[str, Any]) -> str | None:
    """The only argument, else the one named like a message, else the only one beside ids."""
    if len(arguments) == 1:
        (only,) = arguments.values()
        return only if type(only) is str else text_of(only)
    if (text := named_text(arguments)) is not None:
        return text
    for name, is_alone in _other_names(tuple(arguments)):
        value = arguments[name]
        if (is_alone or not isinstance(value, str)) and (text := text_of(value)) is not None:
            return text
    return None


@functools.lru_cache(maxsize=1024)
def _other_names(names: tuple[str, ...]) -> list[tuple[str, bool]]:
    """The only argument beside ids; else those that may be a request object."""
    rest = [name for name in names if name not in RUN_IDS]
    return [(rest[0], True)] if len(rest) == 1 else [(name, False) for name in REQUEST_NAMES if name in rest]


def text_of(value: Any, depth: int = 2) -> str | None:
    """The value itself, the last user message of a list, or a request's field that is named like text."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return next((text for item in reversed(value) if (text := _user_message(item))), None)
    if not isinstance(value, dict) or not depth:
        return None
    return _user_message(value) or named_text(value, depth - 1)


def named_text(fields: Mapping[Any, Any], depth: int = 2) -> str | None:
    """The text in the field that is named most like a user's message."""
    for name in _text_names(tuple(fields)) if len(fields) < 100 else ():
        if (text := text_of(fields[name], depth)) is not None:
            return text
    return None


@functools.lru_cache(maxsize=1024)
def _text_names(names: tuple[Any, ...]) -> list[str]:
    """`user_message` and `query_text` count; `system_prompt` and `message_id` do not."""
    ranked = []
    for name in names:
        words = str(name).lower().split("_")
        if words[-1] in TEXT_NAMES and NOT_THE_USERS.isdisjoint(words):
            qualified = len(words) > 1
            ranked.append((words[0] != "user", qualified, TEXT_NAMES.index(words[-1]), name))
    return [name for *_, name in sorted(ranked)]


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, dict) else None


def _user_message(message: Any) -> str | None:
    if isinstance(message, list | tuple) and len(message) == 2:
        role, content = message
    else:
        role = _field(message, "role") or _field(message, "type")
        content = _field(message, "content") or _field(message, "parts") if isinstance(role, str) else None
    if not isinstance(role, str) or role not in USER_ROLES:
        return None
    if isinstance(content, list):
        texts = [_part_text(part) for part in content]
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else None


def _part_text(part: Any) -> Any:
    if isinstance(part, str):
        return part
    if isinstance(part, Mapping) and (media := describe_media(part)):
        return media
    return _field(part, "text") or (_field(part, "content") if _field(part, "type") == "text" else None)
