"""The statements of one commit of spans."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from spantrial_collector.ingest.scores.rows import SCORE_SCHEMA
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.rows import (
    SPAN_SCHEMA,
    TRACE_SCHEMA,
    Row,
    Rows,
    joined,
    to_json,
    to_table,
    without,
)
from spantrial_collector.store.write.masked_ids import as_in_spans, hash_key
from spantrial_collector.store.write.prepare import SIGNAL_SCHEMA, Prepared
from spantrial_collector.store.write.scores import insert_scores

_STALE_SCHEMA = pa.schema({"trace_id": pa.string(), "first_batch": pa.int64(), "bytes": pa.int64()})
_LOG_SCHEMA = pa.schema(dict.fromkeys(["trace_id", "span_id", "event"], pa.string()))
_KEY_SCHEMA = pa.schema(dict.fromkeys(["trace_id", "span_id"], pa.string()))
_SPEC_SCHEMA = pa.schema(dict.fromkeys(["fingerprint", "spec"], pa.string()))


def insert_group(
    cursor: Cursor,
    group: list[Prepared],
    known: dict[str, int],
    held: dict[str, set[str]],
    specs: dict[str, str],
    batch: int,
) -> tuple[list[int], bool]:
    """`known` has the first batch of each trace that may be stored already.

    `held` has the ids of all the stored spans of some of those. It gains the spans of those traces, and of
    new ones that are likely to grow. Returns each request's duplicates, and whether any trace became stale.
    """
    seen = _stored(
        cursor, group, {trace_id: first for trace_id, first in known.items() if trace_id not in held}
    )
    spans: list[Rows] = []
    traces: list[Rows] = []
    grown: Counter[str] = Counter()
    duplicates = []
    for prepared in group:
        repeated, outdated = [], []
        for trace_id, (start, end, rolled_up) in prepared.traces.items():
            if trace_id in known or trace_id in seen:
                ids = held[trace_id] if trace_id in held else seen.setdefault(trace_id, set())
                for place in range(start, end):
                    if prepared.span_ids[place] in ids:
                        repeated.append(place)
                    else:
                        ids.add(prepared.span_ids[place])
                        grown[trace_id] += prepared.sizes[place]
                if rolled_up is not None:
                    outdated.append(rolled_up)
            else:
                seen[trace_id] = set(prepared.span_ids[start:end])
                if rolled_up is None:
                    grown[trace_id], held[trace_id] = sum(prepared.sizes[start:end]), seen[trace_id]
        spans += without(prepared.spans, repeated)
        traces += without(prepared.rolled_up, outdated)
        duplicates.append(prepared.duplicates + len(repeated))
    logs = [(log.trace_id, log.span_id, to_json(log.event)) for prepared in group for log in prepared.logs]
    for trace_id, _, event in logs:
        grown[trace_id] += len(event)

    insert_spans(cursor, spans, batch)
    insert_traces(cursor, traces, batch)
    stale = [(trace_id, known.get(trace_id, batch), size) for trace_id, size in grown.items()]
    _insert(cursor, f"stale_traces select *, {batch} from given", stale, _STALE_SCHEMA)
    _insert(cursor, f"waiting_logs select *, {batch}, now() from given", logs, _LOG_SCHEMA)
    insert_signals(cursor, [row for prepared in group for row in prepared.signals], batch)
    if parts := [prepared.scores for prepared in group if prepared.scores]:
        scores = joined(parts, SCORE_SCHEMA)
        # Without the key nothing can be done for a sender of OTLP, which would drop its spans if refused.
        insert_scores(cursor, as_in_spans(cursor, scores) if hash_key() else scores, batch)
    insert_specs(cursor, specs)
    return duplicates, bool(stale)


def insert_signals(cursor: Cursor, rows: list[Row], batch: int) -> None:
    new = f"select distinct on (span_id) *, now(), {batch} from given anti join signals using (span_id)"
    _insert(cursor, f"signals {new}", rows, SIGNAL_SCHEMA)


def insert_specs(cursor: Cursor, specs: dict[str, str]) -> None:
    new = "select *, now() from given anti join specs using (fingerprint)"
    _insert(cursor, f"specs {new}", list(specs.items()), _SPEC_SCHEMA)


def insert_spans(cursor: Cursor, parts: Sequence[Rows], batch: int) -> None:
    if any(parts):
        given = _numbered(cursor, joined(parts, SPAN_SCHEMA), batch)
        cursor.execute(f"insert into stored_spans by name from {given}")


def insert_traces(cursor: Cursor, parts: Sequence[Rows], batch: int) -> None:
    """A row with no first batch is of a new trace."""
    if any(parts):
        given = _numbered(cursor, joined(parts, TRACE_SCHEMA).combine_chunks(), batch)
        cursor.execute(
            "insert into stored_traces by name "
            f"select * replace (coalesce(first_batch, {batch}) as first_batch), "
            "make_timestamptz(start_ns // 1000) as start_time, now() as received_at, "
            f"id_tail(trace_id) as id_tail from {given}"
        )


def _numbered(cursor: Cursor, rows: pa.Table, batch: int) -> str:
    """SQL for `rows` with their batch. The join keeps DuckDB from a parallel insert, which costs more."""
    cursor.register("given", rows)
    return f"given positional join (select {batch} as batch from range({len(rows)}))"


def _insert(cursor: Cursor, into: str, rows: list[Row], schema: pa.Schema) -> None:
    if rows:
        cursor.register("given", to_table(rows, schema))
        cursor.execute(f"insert into {into}")


def _stored(cursor: Cursor, group: list[Prepared], known: dict[str, int]) -> dict[str, set[str]]:
    """By trace id, those of the spans of `known` traces that are stored already."""
    keys = [
        (trace_id, span_id)
        for prepared in group
        for trace_id in known.keys() & prepared.traces.keys()
        for span_id in prepared.span_ids[slice(*prepared.traces[trace_id][:2])]
    ]
    stored: dict[str, set[str]] = {}
    if keys:
        cursor.register("sent", to_table(keys, _KEY_SCHEMA))
        found = cursor.execute(
            "from (select coalesce(sender_trace_id, trace_id) as trace_id, span_id from stored_spans "
            f"where batch >= {min(known.values())}) semi join sent using (trace_id, span_id)"
        )
        for trace_id, span_id in found.fetchall():
            stored.setdefault(trace_id, set()).add(span_id)
    return stored
