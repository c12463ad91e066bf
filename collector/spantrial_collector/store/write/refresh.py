"""Brings the rows of traces that grew up to date, a bounded amount of work at a time.

An OTLP trace past the limit is never read whole. If it is made of many runs, they are told apart a stretch at
a time. A single run past the limit gets a row made from its most telling spans, marked `oversized`.
"""

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.ingest.prices import PriceList
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.oversized import first_spans, telling_spans, trace_limit
from spantrial_collector.store.sql_files import sql_file
from spantrial_collector.store.write.rebuild import Part, rebuild

BYTES_AT_ONCE = 16 << 20
_UNKNOWN = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost_usd")


def refresh_oldest_traces(cursor: Cursor, until: int, batch: int, prices: PriceList) -> bool:
    """Refresh the oldest traces that were stale by batch `until`, and say whether more remain."""
    [(first,)] = cursor.execute("select min(first_batch) from stale_traces").fetchall()
    if first is None:
        return False
    limits = {"until": until, "first": first, "bytes": BYTES_AT_ONCE}
    stale = cursor.sql(sql_file(__file__, "stale"), params=limits).to_arrow_table()
    if not len(stale):
        return False
    waiting = stale["waiting"][0].as_py()
    if ordinary := within_limit(stale):
        rebuild(cursor, stale := ordinary, batch, prices)
    elif not _refresh_large_trace(cursor, stale := stale.slice(0, 1), batch, prices):
        return True
    cursor.register("done", stale)
    cursor.execute("delete from stale_traces where trace_id in (select trace_id from done)")
    return bool(len(stale) < waiting)


def within_limit(traces: pa.Table) -> pa.Table:
    return traces.filter(pc.less_equal(traces["bytes"], pa.scalar(trace_limit(), pa.int64())))


def _refresh_large_trace(cursor: Cursor, stale: pa.Table, batch: int, prices: PriceList) -> bool:
    """One step. Says whether it was the last."""
    [trace] = stale.to_pylist()
    sender, near = trace["trace_id"], f"batch >= {trace['first_batch']}"
    ours = f"{near} and coalesce(sender_trace_id, trace_id) = '{sender}'"
    unplaced = f"{near} and trace_id = '{sender}' and sender_trace_id is null"  # in no run of several yet

    def count(table: str, condition: str) -> int:
        return int(cursor.execute(f"select count(*) from {table} where {condition}").fetchall()[0][0])

    if not (spans := count("stored_spans", ours)):  # only log records
        return True
    span_bytes, share = trace["bytes"] / spans, trace_limit() // 4
    was_split = count("stored_spans", unplaced) < spans
    if was_split or not count("stored_traces", f"{ours} and oversized"):
        cursor.register("arrived", arrived := first_spans(cursor, unplaced, "rowid", span_bytes, share))
        runs = cursor.sql(
            sql_file(__file__, "nearby_runs").format(near=near), params={"sender": sender, "bytes": share}
        )
        part = pa.concat_tables([arrived, runs.to_arrow_table()])
        rebuild(cursor, stale, batch, prices, part=Part(part, was_split))
    if count("stored_spans", unplaced) == spans:  # so far, it is one run
        rebuild(cursor, stale, batch, prices, part=Part(telling_spans(cursor, ours, span_bytes), False))
    if (left := count("stored_spans", unplaced)) == spans:
        _mark_oversized(cursor, ours, batch, span_bytes)
        return True
    _mark_oversized(cursor, f"{near} and sender_trace_id = '{sender}'", batch, span_bytes)
    _keep_stale(cursor, sender, max(int(left * span_bytes), 1))
    return not left


def _mark_oversized(cursor: Cursor, spans: str, batch: int, span_bytes: float) -> None:
    """The rows just written that leave out some of their spans. Sums of a part would only mislead."""
    cursor.execute(
        "update stored_traces t set oversized = true, complete = false, span_count = spans, "
        f"bytes = greatest(bytes, spans * {span_bytes}), {', '.join(f'{name} = null' for name in _UNKNOWN)} "
        f"from (select trace_id, count(*) as spans from stored_spans where {spans} group by trace_id) s "
        f"where t.batch = {batch} and t.trace_id = s.trace_id and spans > span_count"
    )


def _keep_stale(cursor: Cursor, sender: str, size: int) -> None:
    """Only for the `size` bytes that no row counts yet."""
    first = "select min(rowid) from stale_traces where trace_id = $1"
    cursor.execute(
        f"update stale_traces set bytes = if(rowid = ({first}), $2, 0) where trace_id = $1", [sender, size]
    )
