"""Spans as rules and the dashboard see them."""

from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects import content
from spantrial_collector.ingest.dialects.history import History
from spantrial_collector.ingest.dialects.mapping import display_name, map_span
from spantrial_collector.ingest.dialects.tool_calls import Request, untraced_requests
from spantrial_collector.ingest.dialects.values import as_text, decoded
from spantrial_collector.ingest.records import MappedSpan, RawSpan
from spantrial_evalrules.trace import Span, SpanKind, ToolCall

_EPOCH = datetime.fromtimestamp(0, UTC)


def view_span(raw: RawSpan) -> Span:
    return _view(map_span(raw), History())


def _view(mapped: MappedSpan, history: History) -> Span:
    raw = mapped.raw
    span = Span(
        span_id=raw.span_id,
        parent_span_id=raw.parent_span_id,
        name=display_name(raw),
        kind=cast(SpanKind, mapped.kind),
        start_time=_EPOCH + timedelta(microseconds=raw.start_ns // 1000),
        duration_ms=max(raw.end_ns - raw.start_ns, 0) / 1e6,
        status="error" if mapped.is_error else "ok",
        status_message=raw.status_message,
        input=mapped.input,
        output=mapped.output,
        tool_name=mapped.tool_name,
        tool_arguments=decoded(mapped.tool_arguments),
        model=mapped.model,
        input_tokens=mapped.input_tokens,
        output_tokens=mapped.output_tokens,
        attributes=raw.attributes,
        events=raw.events or (),
    )
    if span.kind == "llm":
        span.input_messages = content.input_messages(mapped, history)
        span.output_messages = content.output_messages(mapped)
    elif span.kind == "retriever":
        span.documents = content.documents(mapped)
    elif span.kind == "agent":
        span.input = as_text(content.question(mapped)) or span.input
        span.output = as_text(content.answer(mapped)) or span.output
    return span


def view_spans(raws: Iterable[RawSpan], history: History | None = None) -> list[Span]:
    """The spans of one trace, by start time, with a tool span for each call that only a model's reply has."""
    mapped = list(map(map_span, sorted(raws, key=lambda raw: (raw.start_ns, raw.end_ns, raw.span_id))))
    history = history or History()
    spans = [_view(span, history) for span in mapped]
    _name_arguments(spans)
    retrievers = {span.name for span in spans if span.kind == "retriever"}
    requests = [request for request in untraced_requests(mapped) if request.call.name not in retrievers]
    if not requests:
        return spans
    placed = [
        (request.position - 0.5, _requested_span(spans, request, n)) for n, request in enumerate(requests)
    ]
    return [span for _, span in sorted([*enumerate(spans), *placed], key=lambda pair: pair[0])]


def _name_arguments(spans: list[Span]) -> None:
    """Some libraries record a tool's only argument without its name, or none. The model's call has them."""
    by_value: dict[tuple[str | None, str | None], Any] = {}
    by_id: dict[str | None, Any] = {}
    for span in spans:
        for call in (call for message in span.output_messages for call in message.tool_calls):
            by_id[call.id] = call.arguments
            if isinstance(call.arguments, dict) and len(call.arguments) == 1:
                by_value[call.name, as_text(*call.arguments.values())] = call.arguments
        if span.kind == "tool" and not isinstance(span.tool_arguments, dict):
            requested = by_id.get(as_text(span.attributes.get("gen_ai.tool.call.id")) or "")
            call_key = span.tool_name, as_text(span.tool_arguments)
            span.tool_arguments = by_value.get(
                call_key, requested if span.tool_arguments is None else span.tool_arguments
            )


def _requested_span(spans: list[Span], request: Request, number: int) -> Span:
    source, call = spans[request.source], request.call
    return Span(
        span_id=f"{source.span_id}-{number}",
        parent_span_id=source.parent_span_id,
        name=call.name,
        kind="tool",
        start_time=(source.start_time or _EPOCH) + timedelta(milliseconds=source.duration_ms),
        input=as_text(call.arguments),
        output=_result_of(call, spans[request.position]) if request.position < len(spans) else None,
        tool_name=call.name,
        tool_arguments=call.arguments,
        attributes={attr.REQUESTED_BY: source.span_id},
    )


def _result_of(call: ToolCall, next_call: Span) -> str | None:
    """Results follow their calls in order, in what the model is sent next."""
    waiting: deque[ToolCall] = deque()
    result = None
    for message in next_call.input_messages:
        if message.role == "user":
            waiting.clear()
        waiting += message.tool_calls
        if message.role == "tool" and waiting:
            answered = waiting.popleft()
            if answered.id == call.id if answered.id and call.id else answered.name == call.name:
                result = message.text
    return result
