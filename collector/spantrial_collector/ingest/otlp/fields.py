"""The rules for single fields, which hold whatever the encoding."""

import math
from typing import Any

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.otlp.limits import MAX_INT64, MAX_NESTING
from spantrial_collector.ingest.records import Attributes, Batch, RawLog

NO_TRACE_ID = "0" * 32
NO_SPAN_ID = "0" * 16
_CLAUDE_EVENTS = ("claude_code.user_prompt", "claude_code.assistant_response", "claude_code.tool_result")


class Rejected(ValueError):
    """One span or log record is invalid. The rest of its request is kept."""


def reject(batch: Batch, error: Exception) -> None:
    batch.rejected += 1
    batch.reason = batch.reason or str(error)


def check_ids(trace_id: str, span_id: str, parent_span_id: str | None = None) -> None:
    if len(trace_id) != 32 or len(span_id) != 16 or trace_id == NO_TRACE_ID or span_id == NO_SPAN_ID:
        _explain_ids(trace_id, span_id)
    if parent_span_id and len(parent_span_id) != 16:
        raise Rejected(f"the parent span id is {len(parent_span_id) // 2} bytes; expected 8, or none")


def _explain_ids(trace_id: str, span_id: str) -> None:
    for name, value, zeros in ("trace", trace_id, NO_TRACE_ID), ("span", span_id, NO_SPAN_ID):
        if len(value) != len(zeros) or value == zeros:
            found = "empty" if not value else "all zeros" if value == zeros else f"{len(value) // 2} bytes"
            raise Rejected(f"the {name} id is {found}; expected {len(zeros) // 2} bytes, not all zeros")


def checked_time(nanoseconds: int) -> int:
    if not 0 <= nanoseconds <= MAX_INT64:
        raise Rejected("a time is out of range; expected nanoseconds since 1970, before the year 2262")
    return nanoseconds


def deeper(depth: int) -> int:
    if depth >= MAX_NESTING:
        raise Rejected(f"an attribute is nested more than {MAX_NESTING} levels deep")
    return depth + 1


def finite(number: float) -> float | str:
    """JSON has no NaN or infinity, so they are kept by name."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def present(**fields: Any) -> Attributes:
    return {name: value for name, value in fields.items() if value}


def add_log(
    batch: Batch, trace_id: str, span_id: str, name: Any, time_ns: int, attributes: Attributes, body: Any
) -> None:
    """Keeps a GenAI record, as a span event. An event has no body, so its fields join the attributes."""
    name = name or attributes.get("event.name")
    if trace_id and (body in _CLAUDE_EVENTS or name in _CLAUDE_EVENTS):
        name, body = body if body in _CLAUDE_EVENTS else name, None
    elif not (isinstance(name, str) and name.startswith("gen_ai.")):
        batch.ignored += time_ns > 0  # a span that is read as a log record has no time
        return
    if body is not None:
        attributes = attributes | (body if isinstance(body, dict) else {"content": body})
    if name != attr.EVALUATION_EVENT or trace_id.strip("0"):
        check_ids(trace_id, span_id)
    elif attributes.keys() & {attr.CONVERSATION_ID, "session.id", attr.USER_ID}:
        trace_id = span_id = ""
    else:
        raise Rejected(
            f"an evaluation needs the ids of its span, or {attr.CONVERSATION_ID}, or {attr.USER_ID}"
        )
    event = {"name": name, "time_ns": checked_time(time_ns), "attributes": attributes}
    batch.logs.append(RawLog(trace_id, span_id, event))
