"""Spans and traces to and from the rows of their tables."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import orjson
import pyarrow as pa

from spantrial_collector.ingest.records import MappedSpan, Origin, RawSpan, TraceRow

Row = tuple[Any, ...]
Rows: TypeAlias = list[Row] | pa.Table

_TEXT, _INTEGER = pa.string(), pa.int64()
_TOKENS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]

RAW_COLUMNS = [*RawSpan._fields[:-1], "resource", "scope"]
# For `select`: the same columns, with the trace id that the sender gave.
SENT_COLUMNS = ", ".join(["coalesce(sender_trace_id, trace_id) as trace_id", *RAW_COLUMNS[1:]])
_SPAN_TYPES = {
    **dict.fromkeys(["start_ns", "end_ns", "otel_kind", "status_code", "flags", *_TOKENS], _INTEGER),
    "is_error": pa.bool_(),
}
SPAN_SCHEMA = pa.schema(
    (name, _SPAN_TYPES.get(name, _TEXT)) for name in [*RAW_COLUMNS, *MappedSpan._fields[1:-1]]
)
_ATTRIBUTES = RAW_COLUMNS.index("attributes")
_EVENTS = RAW_COLUMNS.index("events")
_FIXED_BYTES = 200  # ids, name and times

_TRACE_TYPES = {
    **dict.fromkeys(["start_ns", "llm_calls", "span_count", "bytes", "first_batch", *_TOKENS], _INTEGER),
    **dict.fromkeys(["case_declared", "outcome", "complete"], pa.bool_()),
    **dict.fromkeys(["duration_ms", "cost_usd"], pa.float64()),
    "tools": pa.list_(_TEXT),
    "tags": pa.map_(_TEXT, _TEXT),
}
TRACE_SCHEMA = pa.schema(
    (name, _TRACE_TYPES.get(name, _TEXT))
    for name in [*TraceRow._fields, "bytes", "first_batch", "sender_trace_id"]
)


def to_table(rows: Sequence[Row], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pa.table(
        [pa.array(column, field.type) for column, field in zip(columns, schema, strict=True)], schema=schema
    )


def joined(parts: Sequence[Rows], schema: pa.Schema) -> pa.Table:
    tables = [part for part in parts if not isinstance(part, list)]
    if (rows := [row for part in parts if isinstance(part, list) for row in part]) or not tables:
        tables.append(to_table(rows, schema))
    return pa.concat_tables(tables)


def without(rows: Rows, places: Collection[int]) -> list[Rows]:
    """In slices, which copy no text."""
    bounds = pairwise([-1, *sorted(places), len(rows)])
    return [rows[before + 1 : after] for before, after in bounds if after > before + 1]


def trace_ids(ids: Iterable[str]) -> pa.Table:
    return pa.table({"trace_id": pa.array(list(ids), _TEXT)})


def to_json(value: object) -> str:
    # orjson's bytes keep their spare capacity; the string is exact.
    return orjson.dumps(value).decode()


@lru_cache(maxsize=64)
def _origin_json(origin: Origin) -> tuple[str, str]:
    return to_json(origin.resource), to_json(origin.scope)


def span_row(span: MappedSpan) -> Row:
    raw, kind, input_text, input_key, output_text, output_key = span[:6]
    attributes, events, links, flags, extra, origin = raw[-6:]
    return (
        *raw[:_ATTRIBUTES],
        to_json(attributes),
        to_json(events) if events else None,
        to_json(links) if links else None,
        flags,
        to_json(extra) if extra else None,
        *_origin_json(origin),
        kind,
        None if input_key else input_text,
        input_key,
        None if output_key else output_text,
        output_key,
        *span[6:-1],
    )


def sizes_of(rows: Iterable[Row]) -> list[int]:
    """About how many bytes each of these span rows takes in memory."""
    return [_FIXED_BYTES + len(row[_ATTRIBUTES]) + len(row[_EVENTS] or "") for row in rows]


def raw_spans(table: pa.Table | pa.RecordBatch) -> list[RawSpan]:
    """The spans, as their senders gave them, from a table that has RAW_COLUMNS."""
    return parse_rows(raw_rows(table), {})


def raw_rows(table: pa.Table | pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    columns = [table[name] for name in RAW_COLUMNS]
    columns[_ATTRIBUTES] = columns[_ATTRIBUTES].cast(pa.binary())  # orjson would encode a string again
    return zip(*(column.to_pylist() for column in columns), strict=True)


def parse_rows(rows: Iterable[tuple[Any, ...]], origins: dict[tuple[str, str], Origin]) -> list[RawSpan]:
    """`origins` holds those already parsed, and gains the rest."""
    loads = orjson.loads
    spans = []
    for row in rows:
        attributes, events, links, flags, extra, resource, scope = row[_ATTRIBUTES:]
        origin = origins.get((resource, scope))
        if origin is None:
            origin = origins[resource, scope] = Origin(loads(resource), loads(scope))
        parsed = loads(attributes), events and loads(events), links and loads(links)
        spans.append(RawSpan._make((*row[:_ATTRIBUTES], *parsed, flags, extra and loads(extra), origin)))
    return spans
