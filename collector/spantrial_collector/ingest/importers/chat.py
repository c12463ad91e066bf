"""Chat transcripts: a conversation is an object with `messages`. Each turn becomes a trace of one session."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import orjson

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.messages import find_messages
from spantrial_collector.ingest.dialects.values import (
    as_name,
    at,
    decoded,
    first,
    structured,
)
from spantrial_collector.ingest.importers.spans import ImportOptions, new_span
from spantrial_collector.ingest.otlp.fields import Rejected, reject
from spantrial_collector.ingest.otlp.from_json import WRONG_SHAPE, explained
from spantrial_collector.ingest.records import Attributes, Batch, RawSpan
from spantrial_collector.ingest.spellings import SPAN_ID_DIGITS, TRACE_ID_DIGITS, hex_id, time_ns
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.trace import Message, ToolCall

# What a conversation may state, and the keys that are tried for each, also inside `metadata`.
FIELDS = {
    "messages": ("messages", "conversations", "conversation", "traj"),
    "agent": ("agent", "agent_id"),
    "version": ("version", "agent_version", "model"),
    "model": ("model",),
    "session": ("session_id", "conversation_id", "thread_id"),
    "user": ("user_id", "user"),
    "case": ("case_id", "task_id"),
    "environment": ("environment",),
    "outcome": ("outcome", "success"),
    "time": ("timestamp", "created_at", "time"),
}
DEFAULT_AGENT = "chat"
_STEP_NS = 1000  # keeps messages in order; their spans take no time, which stands for "not timed"
# What help desks and ShareGPT call the speakers.
_ROLES = {
    "customer": "user",
    "agent": "assistant",
    "bot": "assistant",
    "gpt": "assistant",
    "observation": "tool",
}
OUTCOMES_CHECKED = 200  # before any conversation with a number for its outcome is stored
_OUTCOMES = {"true": True, "yes": True, "success": True, "false": False, "no": False, "failure": False}


@dataclass
class _Turn:
    asked: list[str] = field(default_factory=list)
    steps: list[tuple[Message, str | None]] = field(
        default_factory=list
    )  # with the id of the call it answers


class ChatReader:
    """One for each file: it numbers conversations that are alike, so that both are kept."""

    def __init__(self, options: ImportOptions) -> None:
        if unknown := options.fields.keys() - FIELDS.keys():
            raise InvalidInput(f"--field cannot set {listing(sorted(unknown))}; it sets {', '.join(FIELDS)}.")
        self._options = options
        self._seen: Counter[bytes] = Counter()
        self._lengths: dict[bytes, int] = {}  # for a session's opening turns, of the line that first had them
        self._clock = time.time_ns()
        self._unused = dict(options.fields)
        self._numeric_outcomes = 0

    @property
    def may_hold_ratings(self) -> bool:
        """Whether its outcomes are numbers, and too few as yet to show that none is above 1."""
        return 0 < self._numeric_outcomes < OUTCOMES_CHECKED

    def takes(self, record: Mapping[str, Any]) -> bool:
        return isinstance(structured(self._field(record, "messages")), list)

    def read(self, record: dict[str, Any]) -> Batch:
        batch = Batch()
        try:
            batch.spans = list(self._spans(record))
        except InvalidInput:
            raise
        except WRONG_SHAPE as error:
            reject(batch, explained(error))
        return batch

    def check_fields(self) -> None:
        """After the last conversation. A misspelt key would otherwise leave a column empty without a sign."""
        for name, key in self._unused.items():
            raise InvalidInput(f"No conversation in it has the key {key!r}, which --field {name} names.")

    def _field(self, record: Mapping[str, Any], name: str) -> Any:
        if key := self._options.fields.get(name):
            value = record[key] if key in record else at(record, *key.split("."))
            if value is not None:
                self._unused.pop(name, None)
            return value
        for holder in record, record.get("metadata"):
            if isinstance(holder, dict) and (value := first(holder, *FIELDS[name])) is not None:
                return value
        return None

    def _spans(self, record: dict[str, Any]) -> Iterator[RawSpan]:
        def text(name: str) -> str | None:
            return as_name(self._field(record, name))

        system, turns = _turns(structured(self._field(record, "messages")), record.get("system"))
        outcome = _outcome(given := self._field(record, "outcome"))
        self._numeric_outcomes += type(decoded(given) if isinstance(given, str) else given) in (int, float)
        if not turns and outcome is None:
            raise Rejected("a conversation has no message from the user; expected `role` and `content`")
        shared = {
            attr.AGENT_ID: self._options.agent or text("agent") or DEFAULT_AGENT,
            attr.AGENT_VERSION: self._options.agent_version or text("version"),
            attr.USER_ID: text("user"),
            attr.CASE_ID: text("case"),
            attr.ENVIRONMENT: text("environment"),
        }
        # From the content, so that importing it again changes nothing, even from a file that has grown.
        content = sha256(orjson.dumps([record, shared], option=orjson.OPT_SORT_KEYS, default=str)).digest()
        self._seen[content] += 1
        key = f"{content.hex()} {self._seen[content]}"
        shared[attr.CONVERSATION_ID] = text("session") or hex_id(key, TRACE_ID_DIGITS)
        stated_time = time_ns(self._field(record, "time"))
        clock = self._clock if stated_time is None else stated_time
        repeated = self._repeated_turns(shared, turns) if text("session") else 0
        if outcome is not None:  # it needs a trace to be on
            repeated = min(repeated, max(len(turns) - 1, 0))
        for number, turn in enumerate(turns[repeated:] if turns else [_Turn()], repeated):
            root = shared | {attr.OUTCOME: outcome if number >= len(turns) - 1 else None}
            spans = _turn_spans(
                hex_id(f"{key} {number}", TRACE_ID_DIGITS), turn, system, root, text("model"), clock
            )
            clock = max(each.end_ns for each in spans) + _STEP_NS
            yield from spans
        if stated_time is None:
            self._clock = clock

    def _repeated_turns(self, session: Mapping[str, Any], turns: list[_Turn]) -> int:
        """A log of requests has the whole history on each line. Lines of one length are not history."""
        digest, repeated = sha256(repr(session).encode()), 0
        for number, turn in enumerate(turns, 1):
            digest.update(repr(turn).encode())
            if self._lengths.setdefault(digest.digest(), len(turns)) != len(turns):
                repeated = number
        return repeated


def _outcome(value: Any) -> bool | None:
    """A number, such as a reward, is a success at 1."""
    if value is None or value == "":
        return None
    value = _OUTCOMES.get(value.strip().lower(), decoded(value)) if isinstance(value, str) else value
    if not isinstance(value, int | float):
        raise Rejected(f"the outcome {str(value)[:40]!r} is neither true, false nor a number")
    if value > 1:  # the whole file is refused, or a rating's lowest value would be kept as a success
        raise InvalidInput(
            f"The outcome {value} is above 1, so it may be a rating. Make it true or false, or import "
            "the ratings with `spantrial scores import` and give st.rules.Score a threshold."
        )
    return value == 1


def _turns(items: list[Any], system_prompt: Any) -> tuple[list[Message], list[_Turn]]:
    system = find_messages({"role": "system", "content": system_prompt}) if system_prompt else []
    turns = [_Turn()]
    for item in items:
        item = _in_usual_shape(item)
        messages = find_messages([item])
        if not messages and at(item, "role") == "user":  # an empty message starts a turn too
            messages = [Message("user")]
        if not messages and (not isinstance(item, dict) or first(item, "content", "text")):
            role = at(item, "role") or at(item, "type")
            if role not in ("assistant", "reasoning"):  # whose content may be only thinking
                raise Rejected(
                    f"a message has the role {str(role)[:40]!r}; expected system, user, assistant or tool"
                )
        call_ids = deque(_answered_ids(item))
        for message in messages:
            if message.role == "system":
                system.append(message)
            elif message.role == "user":
                if turns[-1].steps:
                    turns.append(_Turn())
                turns[-1].asked.append(message.text)
            else:
                turns[-1].steps.append(
                    (message, call_ids.popleft() if call_ids and message.role == "tool" else None)
                )
    # A greeting before the user speaks is context, and what the agent never acted on is no turn.
    if len(turns) > 1 and not turns[0].asked:
        system += [message for message, _ in turns.pop(0).steps]
    if len(turns) > 1 and not turns[-1].steps:
        turns.pop()
    return system, [turn for turn in turns if turn.asked]


def _in_usual_shape(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    if "from" in item and "role" not in item:  # ShareGPT
        item = {"role": item["from"], "content": first(item, "value", "content", "text")}
    if item.get("role") == "function_call":
        calls = structured(item.get("content"))
        return {"role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]}
    role = _ROLES.get(str(item.get("role")).lower())
    return item | {"role": role} if role else item


def _answered_ids(item: Any) -> Iterator[str]:
    parts = at(item, "content") if isinstance(item, dict) else None
    for holder in item, *(parts if isinstance(parts, list) else ()):
        if isinstance(holder, dict) and (
            found := as_name(first(holder, "tool_call_id", "tool_use_id", "call_id"))
        ):
            yield found


def _turn_spans(
    trace_id: str, turn: _Turn, system: list[Message], root: Attributes, model: str | None, start: int
) -> list[RawSpan]:
    """A model span holds only what was new to it; whole histories would take quadratic space."""
    root_id, asked, answer = hex_id(trace_id, SPAN_ID_DIGITS), "\n".join(turn.asked), None
    new: list[Message] = [Message("user", asked)]
    waiting: list[ToolCall] = []
    spans = []
    clock = start
    for number, (message, call_id) in enumerate(turn.steps):
        if message.role == "tool":
            call = next(
                (call for call in waiting if call.id == call_id), waiting[0] if waiting else ToolCall("tool")
            )
            waiting = [other for other in waiting if other is not call]
            name, attributes = (
                call.name,
                {attr.KIND: "tool", attr.INPUT: call.arguments, attr.OUTPUT: message.text},
            )
            new.append(message)
        else:
            name = "chat"
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": model,
                "gen_ai.input.messages": [_as_chat(each) for each in (*system, *new)],
                "gen_ai.output.messages": [_as_chat(message)],
            }
            waiting += message.tool_calls
            new, answer = [], message.text or answer
        ids, clock = (trace_id, hex_id(f"{trace_id} {number}", SPAN_ID_DIGITS), root_id), clock + _STEP_NS
        spans.append(new_span(ids, name, (clock, clock), attributes))
    root = root | {attr.KIND: "agent", attr.ROOT: True, attr.INPUT: asked or None, attr.OUTPUT: answer}
    return [*spans, new_span((trace_id, root_id, None), root[attr.AGENT_ID], (start, start), root)]


def _as_chat(message: Message) -> dict[str, Any]:
    calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    return {"role": message.role, "content": message.text} | ({"tool_calls": calls} if calls else {})
