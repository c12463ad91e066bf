"""Traces as rules see them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

SpanKind = Literal["agent", "llm", "tool", "retriever", "chain", "other"]
Status = Literal["ok", "error"]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request for the tool `name` with `arguments`. `id` is the provider's id for the call."""

    name: str
    arguments: Any = None
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Message:
    """A chat message: its `role` (system, user, assistant or tool), its `text` and any `tool_calls`."""

    role: str
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()


@dataclass(slots=True, kw_only=True)
class Span:
    """One step of a trace.

    Attributes:
        span_id: Its id, in hex.
        parent_span_id: The step that it is part of.
        name: As it was traced.
        kind: What sort of step it is.
        start_time: In UTC.
        duration_ms: How long it took.
        status: "error" if it failed.
        status_message: The error's text.
        input: What it was given.
        output: What it gave back; of a tool, its result.
        tool_name: The tool that it called.
        tool_arguments: Parsed JSON, usually a dict.
        model: The model that it called.
        input_tokens: Including cached ones.
        output_tokens: Those that the model wrote.
        input_messages: What a model was sent, system prompt first.
        output_messages: What the model answered.
        documents: The texts that a retriever returned.
        attributes: Its OpenTelemetry attributes.
        events: Its OpenTelemetry events, such as exceptions: each has a `name`, `time_ns` and `attributes`.
    """

    span_id: str = ""
    parent_span_id: str | None = None
    name: str = ""
    kind: SpanKind = "other"
    start_time: datetime | None = None
    duration_ms: float = 0.0
    status: Status = "ok"
    status_message: str | None = None
    input: str | None = None
    output: str | None = None
    tool_name: str | None = None
    tool_arguments: Any = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_messages: Sequence[Message] = ()
    output_messages: Sequence[Message] = ()
    documents: Sequence[str] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    events: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class ReceivedScore:
    """Feedback or a later event, as `st.score` or an import gave it.

    Attributes:
        name: What it measures.
        value: True is 1 and false is 0. None for a category.
        label: The category.
        comment: The text that came with it.
        time: When it happened, in UTC.
        delay_seconds: How long after its trace it happened, or arrived if that was later.
    """

    name: str
    value: float | None = None
    label: str | None = None
    comment: str | None = None
    time: datetime | None = None
    delay_seconds: float = 0.0


@dataclass(slots=True, kw_only=True)
class Trace:
    """One turn of an agent: a row of the `traces` table, with its spans and its conversation.

    Attributes:
        trace_id: Its id, in hex.
        agent_id: The agent's name.
        agent_version: The agent's version.
        spec_fingerprint: That of the agent's DecisionSpec.
        environment: Where it ran, such as "staging".
        session_id: Its conversation.
        user_id: Whom it served.
        case_id: What pairs it with another version's trace.
        name: Of its root span.
        purpose: "production", "trial" or "replay".
        start_time: In UTC.
        duration_ms: How long it took.
        status: "error" if it ended in one.
        input: The user's text.
        output: The agent's answer.
        outcome: What the app recorded with `st.outcome`.
        model: The model that it called.
        llm_calls: The number of model calls.
        tools: The names of the tools that it called, in order.
        input_tokens: Over all its model calls, including cached ones.
        output_tokens: Over all its model calls.
        cache_read_tokens: Input tokens that were read from the provider's cache.
        cache_write_tokens: Input tokens that were written to it.
        cost_usd: None if the price is unknown.
        span_count: The number of its spans.
        complete: False if spans are known to be missing.
        tags: From `st.conversation` and `st.using`.
        scores: Those that belong to it, oldest first. A session's go to its last turn before them.
        load_spans: Fetches `spans` on first use, since they are large and many rules need none.
        conversation: Every turn of its conversation, oldest first.
        turn: Its index in `conversation`.
    """

    trace_id: str = ""
    agent_id: str | None = None
    agent_version: str | None = None
    spec_fingerprint: str | None = None
    environment: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    case_id: str | None = None
    name: str = ""
    purpose: str = "production"
    start_time: datetime | None = None
    duration_ms: float = 0.0
    status: Status = "ok"
    input: str | None = None
    output: str | None = None
    outcome: bool | None = None
    model: str | None = None
    llm_calls: int = 0
    tools: list[str] = field(default_factory=list)
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    span_count: int = 0
    complete: bool = True
    tags: dict[str, str] = field(default_factory=dict)
    scores: Sequence[ReceivedScore] = ()
    load_spans: Callable[[str], Sequence[Span]] = field(default=lambda _: (), repr=False, compare=False)
    conversation: Sequence[Trace] = field(default=(), repr=False, compare=False)
    turn: int = 0

    @property
    def spans(self) -> Sequence[Span]:
        """Every span of the trace, by start time."""
        return self.load_spans(self.trace_id)

    @property
    def history(self) -> Sequence[Trace]:
        """The earlier turns of its conversation, oldest first."""
        return self.conversation[: self.turn]


@dataclass(frozen=True, slots=True)
class Session:
    """A conversation, whose turns are `traces`. A trace outside any is a session of one turn."""

    traces: Sequence[Trace]

    @property
    def trace_id(self) -> str:
        """That of the last turn, where a verdict on the conversation is kept."""
        return self.traces[-1].trace_id

    @property
    def session_id(self) -> str | None:
        """None for a trace outside any conversation."""
        return self.traces[0].session_id

    @property
    def input(self) -> str | None:
        """The user's first message."""
        return self.traces[0].input

    @property
    def output(self) -> str | None:
        """The agent's last answer."""
        return self.traces[-1].output

    @property
    def tools(self) -> list[str]:
        """The names of the tools that any turn called, in order."""
        return [tool for trace in self.traces for tool in trace.tools]

    @property
    def scores(self) -> list[ReceivedScore]:
        """The scores of all its turns, oldest first."""
        scores = [score for trace in self.traces for score in trace.scores]
        return sorted(scores, key=lambda score: score.time.timestamp() if score.time else 0)

    @property
    def outcome(self) -> bool | None:
        """The last outcome that the app recorded."""
        return next((t.outcome for t in reversed(self.traces) if t.outcome is not None), None)
