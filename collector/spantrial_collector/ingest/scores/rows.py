"""A score as a row, and the scores that OTLP carries: spantrial's signals, and GenAI evaluation events."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.values import as_name, as_text
from spantrial_collector.ingest.otlp.fields import Rejected
from spantrial_collector.ingest.records import Attributes, RawLog, RawSpan
from spantrial_collector.ingest.spellings import score_number


class ScoreRow(NamedTuple):
    """Without a `score_id`, it is known by its subject and name, and its `sender_id` or else its time."""

    score_id: str | None
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    user_id: str | None
    name: str
    value: float | None
    label: str | None
    comment: str | None
    time: int | None  # in microseconds; None is when it is stored
    sender_id: str | None = None
    clock_time: int | None = None  # where a zone was given apart, its time without that: it is known by this


_TIME = pa.timestamp("us", "UTC")
_TYPES = {"value": pa.float64(), "time": _TIME, "clock_time": _TIME}
SCORE_SCHEMA = pa.schema((name, _TYPES.get(name, pa.string())) for name in ScoreRow._fields)


def signal_score(span: RawSpan) -> ScoreRow:
    get = span.attributes.get
    ids = as_name(get(attr.SCORE_TRACE_ID)), as_name(get(attr.SCORE_SPAN_ID))
    return _row(span.trace_id + span.span_id, *ids, span.attributes, span.start_ns)


def event_scores(record: RawSpan | RawLog) -> Iterator[ScoreRow]:
    """An event is about the span that it is on. One that failed has no value and no label."""
    for event in [record.event] if isinstance(record, RawLog) else record.events or ():
        if event["name"] == attr.EVALUATION_EVENT:
            ids = record.trace_id or None, record.span_id or None
            row = _row(None, *ids, event.get("attributes") or {}, event.get("time_ns") or 0)
            if row.name and (row.value is not None or row.label):
                yield row


def _row(
    score_id: str | None, trace_id: str | None, span_id: str | None, attributes: Attributes, time_ns: int
) -> ScoreRow:
    get = attributes.get
    value, label = _number(get(attr.SCORE_VALUE)), as_text(get(attr.SCORE_LABEL))
    return ScoreRow(
        score_id,
        trace_id,
        span_id,
        as_name(get(attr.CONVERSATION_ID) or get("session.id")),
        as_name(get(attr.USER_ID)),
        as_name(get(attr.SCORE_NAME)) or "",
        _number(label) if value is None else value,
        label,
        as_text(get(attr.SCORE_COMMENT)),
        time_ns // 1000 or None,
    )


def _number(value: Any) -> float | None:
    with suppress(Rejected):
        return None if value is None else score_number(value)
    return None
