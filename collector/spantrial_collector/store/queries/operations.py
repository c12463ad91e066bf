"""SQL from users: one read-only statement, within limits, with its result as a stream."""

import weakref
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from spantrial_collector.store.queries.guard import checked_tree
from spantrial_collector.store.queries.large_values import bound_large_values
from spantrial_collector.store.queries.limits import RunningQuery, time_limit
from spantrial_collector.store.queries.parameters import decode
from spantrial_collector.store.queries.trace_lookup import restrict_to_trace
from spantrial_collector.store.service import Service, read_operation


@read_operation
def query(
    service: Service, sql: str, params: list[Any] | dict[str, Any] | None = None
) -> pa.RecordBatchReader:
    """One read-only SELECT. `params` is a list for its `?` marks, or an object for its `$names`."""
    running = RunningQuery(service.database, time_limit())
    with running.working():
        values = decode(params) or None
        tree = checked_tree(running.cursor, sql)
        restrict_to_trace(running.cursor, tree, values)
        bound_large_values(running.cursor, tree)
    return stream(running, sql, values)


def stream(running: RunningQuery, sql: str, params: Any = None) -> pa.RecordBatchReader:
    """The result of a statement that is ours, or has been checked. Reading it out ends the query."""
    with running.working():
        reader = running.cursor.sql(sql, params=params).to_arrow_reader(running.rows_per_batch)
        running.held.enter_context(reader)
        # DuckDB works ahead of its reader, and closing waits for that work.
        running.held.callback(running.cursor.interrupt)
        schema = reader.schema
    batches = _batches(running, reader)
    weakref.finalize(batches, running.stop)  # for a result that is dropped unread
    return pa.RecordBatchReader.from_batches(schema, batches)


def _batches(running: RunningQuery, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    while True:
        with running.working():
            batch = next(reader, None)
        if batch is None:
            running.stop()
            return
        yield batch
