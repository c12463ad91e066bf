"""The limit on the work for one trace, and choosing spans within it."""

import pyarrow as pa

from spantrial_collector.store.database import Cursor
from spantrial_collector.store.resources import size_setting

LIMIT_VARIABLE = "SPANTRIAL_TRACE_LIMIT"
DEFAULT_LIMIT = 64 << 20  # as much as one request may hold
MOST_SPANS = 20_000  # at a time, of a trace past the limit
SPAN_BYTES = "200 + strlen(attributes) + coalesce(strlen(events), 0)"
# Roots and agents say whose the trace is, and the first and last steps what was asked and answered.
_MOST_TELLING = (
    "parent_span_id is not null, kind <> 'agent', least("
    "row_number() over (order by start_ns, span_id), row_number() over (order by start_ns desc, span_id desc)"
    "), span_id"
)


def trace_limit() -> int:
    return size_setting(LIMIT_VARIABLE) or DEFAULT_LIMIT


def telling_spans(cursor: Cursor, condition: str, span_bytes: float) -> pa.Table:
    """The row ids of the spans that stand for a trace past the limit, whose spans meet `condition`."""
    return first_spans(cursor, condition, _MOST_TELLING, span_bytes, trace_limit() // 4)


def first_spans(cursor: Cursor, condition: str, order: str, span_bytes: float, most_bytes: int) -> pa.Table:
    """The row ids of the first spans in `order` that fit, and at least one.

    Finding a span's size means reading its text, so `span_bytes`, their average, first narrows the choice.
    """
    count = min(int(most_bytes / span_bytes) + 1, MOST_SPANS)
    ids = cursor.execute(
        f"select rowid from stored_spans where {condition} order by {order} limit {count}"
    ).fetchall()
    cursor.register(
        "ranked",
        pa.table(
            {
                "id": pa.array([id for (id,) in ids], pa.int64()),
                "place": pa.array(range(len(ids)), pa.int64()),
            }
        ),
    )
    sizes = f"select rowid as id, {SPAN_BYTES} as bytes from stored_spans where {condition}"
    return cursor.sql(
        f"with sizes as materialized ({sizes} and rowid in (select id from ranked)) "
        "select id from sizes join ranked using (id) "
        f"qualify place = 0 or sum(bytes) over (order by place) <= {most_bytes}"
    ).to_arrow_table()
