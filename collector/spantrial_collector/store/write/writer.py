"""Stores spans exactly once, however they are batched, ordered or repeated."""

import time
from concurrent.futures import Future

from spantrial_collector.ingest.prices import ModelPrice, PriceList
from spantrial_collector.ingest.records import Batch
from spantrial_collector.store.database import Database, OutOfMemory
from spantrial_collector.store.file import CHECKPOINT_BYTES, ROW_GROUP_SIZE
from spantrial_collector.store.write.inserts import insert_group
from spantrial_collector.store.write.prepare import Prepared, prepare
from spantrial_collector.store.write.refresh import refresh_oldest_traces
from spantrial_collector.store.write.trace_index import TraceIndex
from spantrial_collector.store.write.waiting import Receipt, Request, Waiting
from spantrial_evalrules.errors import Unavailable

# Pauses before a commit is retried, in which stopped queries release their memory.
MEMORY_RETRY_SECONDS = (0.05, 0.5)
MOST_SPANS_HELD = 200_000


class Writer:
    """A new trace gets its row at once. One that grows is marked stale until `refresh_traces`.

    So a trace that arrives in a thousand pieces is not rolled up a thousand times.
    """

    def __init__(self, database: Database) -> None:
        self.commits = 0
        self._database = database
        self._waiting = Waiting()
        self._index = TraceIndex(database)
        # The span ids of the latest traces that came without their root, so that the rest needs no search.
        self._held: dict[str, set[str]] = {}
        self._spans_since_held = 0
        self._known_specs: set[str] = set()
        self._spans_in_log = self._log_bytes = 0
        self.load_prices()
        # Batch numbers start from the clock, so that none is reused after its rows have been pruned.
        [last] = database.rows(
            "select greatest(0, (select max(batch) from stored_spans), (select max(batch) from archives), "
            "(select max(batch) from stored_traces), (select max(batch) from stale_traces), "
            "(from score_progress)) as batch"
        )
        self._batch: int = max(last["batch"], time.time_ns() // 1000)
        # Stale traces may exist while _stale_batch > _refreshed_batch.
        self._stale_batch, self._refreshed_batch = self._batch, 0

    @property
    def is_behind(self) -> bool:
        return self._refreshed_batch < self._stale_batch

    def ingest(self, batch: Batch) -> Receipt:
        """Return once the batch is on disk. Threads that wait together share one commit."""
        receipt = self.enqueue(batch)
        self.commit_waiting()
        return receipt.result()

    def enqueue(self, batch: Batch) -> Future[Receipt]:
        """The half of `ingest` that needs no store. The next `commit_waiting` gives the receipt."""
        return self.enqueue_prepared(prepare(batch, self.prices))

    def enqueue_prepared(self, prepared: Prepared, *, can_wait: bool = False) -> Future[Receipt]:
        """With `can_wait`, `commit_due` may leave it for a fuller commit."""
        return self._waiting.add(prepared, can_wait)

    def commit_waiting(self) -> None:
        if not self._waiting:
            return
        with self._database.write_lock:
            if group := self._waiting.take_all():
                self._commit_and_reply(group)

    def commit_due(self) -> None:
        if not self._waiting:
            return
        with self._database.write_lock:
            if group := self._waiting.take_due():
                self._commit_and_reply(group)

    def refresh_traces(self) -> None:
        """Bring `traces` up to date with every span that has been committed so far."""
        until = self._stale_batch
        while self._refreshed_batch < until:
            with self._database.write_lock:
                self.commit_due()  # senders do not wait for a long backlog
                if self._refreshed_batch < until:
                    with self._database.transaction() as cursor:
                        more = refresh_oldest_traces(cursor, until, self.next_batch(), self.prices)
                    if not more:
                        self._refreshed_batch = until

    def load_prices(self) -> None:
        self.own_prices = tuple(ModelPrice(**row) for row in self._database.rows("from model_prices"))
        self.prices = PriceList(self.own_prices)

    def forget(self) -> None:
        """Drop what is remembered of the store; call it, under the write lock, after deleting rows."""
        self._index, self._known_specs, self._held = TraceIndex(self._database), set(), {}
        self._stale_batch = self.next_batch()

    def next_batch(self) -> int:
        """Call it under the write lock."""
        self._batch += 1
        return self._batch

    def _commit_and_reply(
        self, group: list[Request], retries: tuple[float, ...] = MEMORY_RETRY_SECONDS
    ) -> None:
        try:
            duplicates = self._commit([waiting.prepared for waiting in group])
        except BaseException as error:
            self.forget()  # a commit that failed late may still be on disk
            if isinstance(error, OutOfMemory) and retries:
                time.sleep(retries[0])
                retries = retries[1:]
            elif len(group) == 1 or isinstance(error, Unavailable) or not isinstance(error, Exception):
                for waiting in group:
                    waiting.receipt.set_exception(error)
                return
            for waiting in group:  # each alone, so that one bad request does not fail the others
                self._commit_and_reply([waiting], retries)
        else:
            for waiting, count in zip(group, duplicates, strict=True):
                waiting.receipt.set_result(Receipt(waiting.prepared.span_count, count))

    def _checkpoint_before(self, spans: int) -> None:
        """Where a row group ends, if the log would be full before the next did.

        DuckDB's own checkpoint leaves a short row group, and the next one writes both again to merge them.
        """
        log_bytes = self._database.log_bytes()
        logged = self._spans_in_log if log_bytes >= self._log_bytes else 0
        ends_row_group = logged and logged // ROW_GROUP_SIZE < (logged + spans) // ROW_GROUP_SIZE
        is_last = ends_row_group and log_bytes * (1 + ROW_GROUP_SIZE / logged) > CHECKPOINT_BYTES
        if is_last and self._database.checkpoint():
            logged = log_bytes = 0
        self._spans_in_log, self._log_bytes = logged + spans, log_bytes

    def _commit(self, group: list[Prepared]) -> list[int]:
        self._checkpoint_before(sum(len(prepared.spans) for prepared in group))
        batch = self.next_batch()
        logged = {log.trace_id for prepared in group for log in prepared.logs}
        ids = list(logged.union(*(prepared.traces for prepared in group)))
        known = self._index.first_batches(ids)
        specs = {k: v for prepared in group for k, v in prepared.specs.items() if k not in self._known_specs}
        with self._database.transaction() as cursor:
            self._database.large_spans.add(cursor, sum(prepared.large_bytes for prepared in group))
            duplicates, any_stale = insert_group(cursor, group, known, self._held, specs, batch)
        self._index.add([trace_id for trace_id in ids if trace_id not in known], batch)
        self._known_specs.update(specs)
        self.commits += 1
        self._spans_since_held += sum(prepared.span_count for prepared in group)
        if self._spans_since_held > MOST_SPANS_HELD:
            self._held, self._spans_since_held = {}, 0
        if any_stale:
            self._stale_batch = batch
        return duplicates
