"""Keeps a store of large spans, such as those with images in them, readable in bounded memory.

DuckDB decompresses 2,048 rows at a time whatever their size, and a checkpoint merges short row groups into
long ones. Without that merging, no row group is larger than the log that one checkpoint moved.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the workers that decode requests need no DuckDB
    from duckdb import DuckDBPyConnection as Cursor

LARGE_SPAN_BYTES = 32 << 10
MOST_TO_MERGE = 64 << 20  # bytes of large spans in the store
ROW_GROUP_BYTES = 32 << 20
SETTINGS = ["max_vacuum_tasks", "checkpoint_threshold"]
_TEXT_COLUMNS = {"stored_spans": ("attributes", "events"), "stored_traces": ("input", "output")}


class LargeSpans:
    """Counts them, and stops the merging once there are many."""

    def __init__(self, connection: Cursor) -> None:
        self._bytes = 0
        self.many = False
        [(stored,)] = connection.execute(
            "select coalesce(sum(bytes), 0) from (select bytes, span_count from store.stored_traces "
            "union all select bytes, 1 from store.stale_traces) "
            # The first condition lets DuckDB skip whole row groups.
            f"where bytes > {LARGE_SPAN_BYTES} and bytes // span_count > {LARGE_SPAN_BYTES}"
        ).fetchall()
        self.add(connection, stored)

    def add(self, cursor: Cursor, size: int) -> None:
        self._bytes += size
        if self._bytes > MOST_TO_MERGE and not self.many:
            cursor.execute("set global max_vacuum_tasks = 0")
            cursor.execute(f"set global checkpoint_threshold = '{ROW_GROUP_BYTES}B'")
            self.many = True

    def parts(self, cursor: Cursor, table: str) -> Iterator[str]:
        """Conditions that divide a table into what may share a row group."""
        if not self.many or table not in _TEXT_COLUMNS:
            yield "true"
            return
        size = " + ".join(f"coalesce(strlen({column}), 0)" for column in _TEXT_COLUMNS[table])
        # Sizes first: a window over the table itself would hold all its text.
        cursor.execute(
            f"create or replace temp table sizes as select rowid as id, {size} as n from store.{table}"
        )
        totals = "select id, sum(n) over (order by id) as total from sizes"
        bounds = f"select min(id), max(id) from ({totals}) group by total // {ROW_GROUP_BYTES} order by 1"
        for first, last in cursor.execute(bounds).fetchall():
            yield f"rowid between {first} and {last}"
