"""Takes rows from the archive's files into a reader's copy, as a collector would take them from senders."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.ingest.records import Batch, RawLog
from spantrial_collector.store.archive.fetch import fetch_spans
from spantrial_collector.store.rows import RAW_COLUMNS, Row, raw_spans
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_collector.store.write.inserts import insert_signals, insert_specs
from spantrial_collector.store.write.scores import insert_scores

BYTES_AT_ONCE = 32 << 20
SPANS_PER_COMMIT = 10_000

T = TypeVar("T")


def grouped(files: Iterable[tuple[T, pa.Table]]) -> Iterator[tuple[list[T], pa.Table]]:
    """Small files come together, so that they share a commit."""
    names, tables, size = [], [], 0
    for name, rows in files:
        names.append(name)
        tables.append(rows)
        if (size := size + rows.nbytes) >= BYTES_AT_ONCE:
            yield names, pa.concat_tables(tables, promote_options="default")
            names, tables, size = [], [], 0
    if tables:
        yield names, pa.concat_tables(tables, promote_options="default")


def load(service: Service, kind: str, rows: pa.Table) -> None:
    if kind in ("spans", "logs"):  # a trace that grows is rolled up again from its spans
        fetch_spans(service, "trace_id in (from growing)", growing=rows.select(["trace_id"]))
    _LOADERS[kind](service, rows)


def _load_spans(service: Service, rows: pa.Table) -> None:
    rows = rows.select(RAW_COLUMNS).sort_by("trace_id")  # a trace that comes whole is rolled up once
    receipts = [service.writer.ingest(Batch(raw_spans(part))) for part in rows.to_batches(SPANS_PER_COMMIT)]
    eventful = rows.select(["trace_id", "span_id", "events"]).filter(pc.field("events") != "[]")
    if eventful and any(receipt.duplicates for receipt in receipts):
        logs = []
        for span in service.database.rows(sql_file(__file__, "other_events"), given=eventful):
            stored, sent = orjson.loads(span["stored"]), orjson.loads(span["sent"])
            logs += [
                RawLog(span["trace_id"], span["span_id"], event) for event in sent if event not in stored
            ]
        service.writer.ingest(Batch(logs=logs))


def _load_logs(service: Service, rows: pa.Table) -> None:
    logs = [RawLog(trace_id, span_id, orjson.loads(event)) for trace_id, span_id, event in _tuples(rows)]
    service.writer.ingest(Batch(logs=logs))


def _load_signals(service: Service, rows: pa.Table) -> None:
    with service.database.transaction() as cursor:
        insert_signals(cursor, _tuples(rows), batch=0)


def _load_scores(service: Service, rows: pa.Table) -> None:
    with service.database.transaction() as cursor:
        # Any of them may be an update, at another time, of one in an earlier file.
        rows = rows.append_column("sender_id", rows["score_id"])
        rows = rows.append_column("clock_time", pa.nulls(len(rows), rows["time"].type))
        insert_scores(cursor, rows, service.writer.next_batch())


def _load_specs(service: Service, rows: pa.Table) -> None:
    with service.database.transaction() as cursor:
        insert_specs(cursor, dict(_tuples(rows)))


def _tuples(rows: pa.Table) -> list[Row]:
    return list(zip(*rows.to_pydict().values(), strict=True))


_LOADERS = {
    "specs": _load_specs,
    "logs": _load_logs,
    "spans": _load_spans,
    "signals": _load_signals,
    "scores": _load_scores,
}
