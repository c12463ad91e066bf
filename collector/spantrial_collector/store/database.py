"""The DuckDB file: opening it safely, reads, transactions and checkpoints."""

import re
import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import duckdb
import pyarrow as pa

from spantrial_collector.store.commit_marker import CommitMarker
from spantrial_collector.store.file import (
    CHECKPOINT_BYTES,
    FILE_NAME,
    Cursor,
    first_line,
    keep_private,
    log_of,
    open_store,
    prepare_scratch,
)
from spantrial_collector.store.large_spans import LargeSpans
from spantrial_evalrules.arrow import defer_pandas
from spantrial_evalrules.errors import SpantrialError, Unavailable

__all__ = ["Cursor", "Database", "OutOfMemory", "Params", "ReadOnly", "is_read_only", "reading_only"]

# DuckDB cannot checkpoint while a reader is older than an update. Past this size the reader is stopped.
MAX_LOG_BYTES = 2 * CHECKPOINT_BYTES
CHECKPOINT_WAIT_SECONDS = 3.0
READERS_WAIT_SECONDS = 30.0
# Within a commit or a checkpoint, DuckDB reports it as another kind of error.
_NO_MEMORY = re.compile(r"Out of Memory|(failed to|could not) (pin|allocate)")

Params = Sequence[Any] | Mapping[str, Any] | None


class OutOfMemory(Unavailable):
    """The store's own work found no memory. Users' queries are stopped, so it is worth trying again."""


class ReadOnly(SpantrialError):
    """A caller with a read key asked for a change."""

    def __init__(self) -> None:
        super().__init__("A read key cannot do this; it needs the collector's API key.")


_read_only: ContextVar[bool] = ContextVar("read_only", default=False)
is_read_only = _read_only.get


@contextmanager
def reading_only(enabled: bool = True) -> Iterator[None]:
    """Refuse every transaction in the block, in case code that is declared as reading does not just read."""
    token = _read_only.set(enabled)
    try:
        yield
    finally:
        _read_only.reset(token)


class Query(Protocol):
    def stop(self, why: SpantrialError) -> None: ...


class Database:
    """Any number of threads read at once; writers take turns. The caller holds the folder's lock."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / FILE_NAME
        self.write_lock = threading.RLock()
        self.commits = 0  # since it was opened
        self.queries: set[Query] = set()  # users' SQL, which is stopped when it blocks a write
        self._log = log_of(self.path)
        self._marker = CommitMarker(self.path)
        self._file: BinaryIO | None = None
        self._changed = threading.Condition()
        self._holders: list[int] = []  # the thread that opened each open cursor
        self._paused = self._must_open = False
        self._next_forced_checkpoint = 0.0
        self._connection: Cursor | None = None
        defer_pandas()
        prepare_scratch(self.path)
        self._open()

    @contextmanager
    def cursor(self, **tables: pa.Table) -> Iterator[Cursor]:
        """A connection for one thread, in which each of `tables` can be named."""
        if self._must_open:
            self._reopen()
        thread = threading.get_ident()
        with self._changed:
            # A pause waits for every holder, so a holder must not wait for the pause.
            self._changed.wait_for(lambda: not self._paused or thread in self._holders)
            if (connection := self._connection) is None:
                raise Unavailable("The store is closed.")
            self._holders.append(thread)
        try:
            with connection.cursor() as cursor:
                cursor.execute("use store")
                for name, table in tables.items():
                    cursor.register(name, table)
                yield cursor
        except (duckdb.FatalException, duckdb.OperationalError) as error:
            # After a failed checkpoint, as on a full disk, the instance refuses everything.
            cause = first_line(error)
            self._must_open |= isinstance(error, duckdb.FatalException | duckdb.IOException)
            self._must_open |= "failed to commit" in cause.lower() and "checkpoint" in cause.lower()
            if _NO_MEMORY.search(cause):
                self.stop_queries("the store needed its memory")
                raise OutOfMemory(f"The store is out of memory: {cause}") from error
            raise Unavailable(f"The store could not do the work: {cause}") from error
        finally:
            with self._changed:
                self._holders.remove(thread)
                self._changed.notify_all()

    def read(self, sql: str, params: Params = None, **tables: pa.Table) -> pa.Table:
        with self.cursor(**tables) as cursor:
            return cursor.sql(sql, params=params).to_arrow_table()

    def rows(self, sql: str, params: Params = None, **tables: pa.Table) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.read(sql, params, **tables).to_pylist()
        return rows

    @contextmanager
    def transaction(self, **tables: pa.Table) -> Iterator[Cursor]:
        """All of the block is on disk when it ends, or none of it."""
        if is_read_only():
            raise ReadOnly
        with self.write_lock:
            if self.log_bytes() > MAX_LOG_BYTES and time.monotonic() > self._next_forced_checkpoint:
                self._force_checkpoint()
            with self.cursor(**tables) as cursor:
                keep_private(self.path)
                cursor.begin()
                yield cursor
                [(commit,)] = cursor.execute("select nextval('commit_numbers')").fetchall()
                cursor.commit()
            self.commits += 1
            self._marker.write(commit)

    def copy_to(self, copy: Path) -> None:
        """Copy the file and its log as they are between two commits. Writers wait, and readers do not."""
        with self.write_lock, self.cursor():
            # It stays open: closing any handle on the file would drop DuckDB's lock on it.
            self._file = self._file or self.path.open("rb", buffering=0)
            self._file.seek(0)
            with copy.open("wb") as target:
                shutil.copyfileobj(self._file, target, 8 << 20)
            with suppress(FileNotFoundError):
                shutil.copyfile(self._log, log_of(copy))

    def unused_bytes(self) -> int:
        """Space within the file that deleted rows have left."""
        [row] = self.rows("from pragma_database_size() where database_name = 'store'")
        return int(row["free_blocks"] * row["block_size"])

    def checkpoint(self) -> bool:
        """Move the write-ahead log into the file. False if a reader or the disk does not allow it now."""
        with self.write_lock, suppress(Unavailable), self.cursor() as cursor:
            cursor.execute("checkpoint store")
            return True
        return False

    def log_bytes(self) -> int:
        try:
            return self._log.stat().st_size
        except FileNotFoundError:
            return 0

    def stop_queries(self, because: str) -> None:
        for query in self.queries.copy():
            query.stop(Unavailable(f"The query was stopped because {because}; run it again."))

    @contextmanager
    def closed(self, because: str) -> Iterator[None]:
        """Nothing has the file open within the block. Reads and writes wait for its end."""
        with self.write_lock:
            with self._changed:
                self._paused = True
            try:
                self._disconnect(because)
                yield
            finally:
                try:
                    if self._connection is None:
                        self._open()
                finally:
                    with self._changed:
                        self._paused = False
                        self._changed.notify_all()

    def close(self) -> None:
        with self.write_lock:
            self._disconnect("the store was closed")
            self._must_open = False

    def _open(self) -> None:
        self._must_open = True  # stays set if opening fails
        connection = open_store(self.path)
        self.large_spans = LargeSpans(connection)
        self._connection, self._must_open = connection, False

    def _disconnect(self, because: str) -> None:
        # An instance lives as long as any cursor of it, and would checkpoint over its successor's file.
        deadline = time.monotonic() + READERS_WAIT_SECONDS
        while self._holders:
            if time.monotonic() > deadline:
                raise Unavailable("A long read is holding the store; try again when it has finished.")
            self.stop_queries(because)
            with self._changed:
                self._changed.wait_for(lambda: not self._holders, timeout=0.1)
        connection, self._connection = self._connection, None
        if connection is not None:
            # The log holds whatever a last checkpoint fails to write.
            with suppress(duckdb.Error), connection:
                connection.execute("use memory; detach store")
        if self._file:
            self._file.close()
            self._file = None
        with suppress(FileNotFoundError):
            if connection is not None and not self._log.stat().st_size:
                self._log.unlink()

    def _reopen(self) -> None:
        with self.write_lock:
            if self._must_open:
                with self.closed("the store had to be opened again"):
                    pass

    def _force_checkpoint(self) -> None:
        # No update commits meanwhile, so only readers that are running now stand in the way.
        started = time.monotonic()
        while not self.checkpoint():
            waited = time.monotonic() - started
            if waited > CHECKPOINT_WAIT_SECONDS:
                self._next_forced_checkpoint = time.monotonic() + CHECKPOINT_WAIT_SECONDS
                return
            if waited > CHECKPOINT_WAIT_SECONDS / 3:
                self.stop_queries("it kept the store from taking in new spans")
            time.sleep(0.05)
