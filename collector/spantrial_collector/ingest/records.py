"""What passes between the decoders, the dialects and the store. Times are nanoseconds since the epoch."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Attributes = dict[str, Any]  # JSON values only: bytes arrive as base64, NaN and infinities as their names


@dataclass(frozen=True, slots=True, eq=False)
class Origin:
    """The resource and scope that many spans share."""

    resource: Attributes
    scope: Attributes  # name, version, attributes, schema_url, resource_schema_url; unset ones left out


class RawSpan(NamedTuple):
    """A span as its sender gave it. Ids are lower-case hex."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    start_ns: int
    end_ns: int
    otel_kind: int
    status_code: int
    status_message: str | None
    attributes: Attributes
    events: list[Attributes] | None  # each has name, time_ns and attributes
    links: list[Attributes] | None  # each has trace_id, span_id and attributes
    flags: int
    extra: Attributes | None  # trace_state and the dropped_*_count fields, where set
    origin: Origin


class RawLog(NamedTuple):
    """A GenAI log record, in the shape of a span event. Only a session's or a user's score has empty ids."""

    trace_id: str
    span_id: str
    event: Attributes  # name, time_ns and attributes


class MappedSpan(NamedTuple):
    """A span with its dialect read into the columns that all dialects share."""

    raw: RawSpan
    kind: str
    input: str | None
    # The attribute that holds `input` verbatim as a string, if one does; the text is then stored once.
    input_key: str | None
    output: str | None
    output_key: str | None
    agent_version: str | None
    spec_fingerprint: str | None
    model: str | None
    tool_name: str | None
    tool_arguments: str | None  # JSON
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    is_error: bool  # its status is an error, and not a pause or a hand-off
    detail: Any  # whatever else the roll-up needs; never stored


class TraceRow(NamedTuple):
    """A row of `traces`."""

    trace_id: str
    agent_id: str | None  # null when no span is GenAI traffic, such as a health check
    agent_version: str | None
    spec_fingerprint: str | None
    environment: str | None
    session_id: str | None
    user_id: str | None
    case_id: str  # the declared case, else input_hash, else the trace id
    case_declared: bool
    input_hash: str | None  # the sender's keyed hash, else the SHA-256 of the input, in hex
    name: str  # of the root span
    purpose: str  # production, trial or replay
    start_ns: int
    duration_ms: float
    status: str  # ok or error
    input: str | None
    output: str | None
    outcome: bool | None
    model: str | None
    llm_calls: int
    tools: list[str]
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None
    span_count: int
    complete: bool
    split_name: str | None = None
    split_key: str | None = None
    split_shares: str | None = None  # JSON
    tags: dict[str, str] | None = None


class Experiment(NamedTuple):
    """Trials that another tool ran and scored."""

    name: str
    scope: dict[str, str]  # the columns of `traces` that pick them out
    scores: list[str]  # the names of those that are from 0 to 1


@dataclass(slots=True)
class Batch:
    """A decoded request."""

    spans: list[RawSpan] = field(default_factory=list)
    logs: list[RawLog] = field(default_factory=list)
    ignored: int = 0  # valid log records that are not about GenAI
    rejected: int = 0
    reason: str = ""  # why the first rejected item was rejected
    experiment: Experiment | None = None
