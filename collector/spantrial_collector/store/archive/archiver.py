"""Writes a collector's new rows to the archive: those of every batch after the last archived one."""

import logging
import threading
import time
from contextlib import suppress

import pyarrow as pa

from spantrial_collector.store.archive.erasures import Erasures
from spantrial_collector.store.archive.ledger import register_store
from spantrial_collector.store.archive.location import Archive
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput, SpantrialError, Unavailable

FILE_BYTES = 32 << 20  # of spans' attributes and events, before compression

_ROWS_OF_KIND = {
    "spans": "select * exclude (sender_trace_id) replace (sender_trace_id as trace_id) "
    "from spans_in_batches($first, $last)",
    "logs": "select trace_id, span_id, event from waiting_logs where batch between $first and $last",
    "signals": "select * exclude (received_at, batch) from signals where batch between $first and $last",
    "scores": "select * exclude (received_at, batch) from stored_scores "
    "where batch between $first and $last order by batch",
    # Last, so that a reader finds the spans of every row that it sees.
    "traces": "select * exclude (first_batch, batch, received_at, id_tail, score_batch, traced_outcome) "
    "replace (if(score_batch is null, outcome, traced_outcome) as outcome) from stored_traces "
    "where batch between $first and $last order by agent_id, agent_version, session_id",
}
_ORDER = "agent_id, agent_version, session_id, trace_id, place"

log = logging.getLogger("spantrial")


class Archiver:
    def __init__(self, service: Service, address: str) -> None:
        self._service, self._database = service, service.database
        self._archive = Archive(address)
        if self._archive.since:
            raise InvalidInput("?since is for reading an archive; a collector archives all that it has.")
        self._archive.create()
        self._erasures = Erasures(self._archive)
        self._lock = threading.Lock()
        self._writer, self._batch, self._specs = register_store(self._database, self._archive.location)
        with self._database.transaction() as cursor:
            cursor.execute("update archives set active = (location = ?)", [self._archive.location])
        service.archived_at = time.time()

    def round(self, last: bool = False) -> None:
        """Archive all that the store holds now. A file may be written twice, and is never left out."""
        with self._lock:
            started = time.time()
            self._erasures.refresh()
            try:
                if not last:
                    self._erasures.apply(self._service, self._writer)
            finally:
                with suppress(Unavailable):  # spans go even if the rows of their traces cannot be made now
                    self._service.catch_up()
                self._send_specs()
                ends = {"after": self._batch, "bytes": FILE_BYTES}
                for file in self._database.rows(sql_file(__file__, "file_ends"), ends):
                    if self._service.stopping.is_set() and not last:
                        break
                    self._send_batches(file["last"])
            self._service.archived_at = started

    def close(self) -> None:
        try:
            self.round(last=True)
        except SpantrialError as error:
            log.warning("The latest spans will be archived after the next start. %s", error)

    def _send_specs(self) -> None:
        select = f"select fingerprint, spec from specs order by rowid offset {self._specs}"
        if specs := self._database.read(select):
            self._send("specs", specs)
            self._record(self._batch, self._specs + len(specs))

    def _send_batches(self, last: int) -> None:
        # A log record that joins its span meanwhile gives that span a later batch, so it is sent again.
        for kind, select in _ROWS_OF_KIND.items():
            rows = self._database.read(select, {"first": self._batch + 1, "last": last})
            self._send(kind, self._by_conversation(rows, last) if kind == "spans" else rows)
        self._record(last, self._specs)

    def _by_conversation(self, spans: pa.Table, last: int) -> pa.Table:
        """So that a question about one agent, or a sample, reads few row groups."""
        given = spans.select(["trace_id"]).append_column("place", pa.array(range(len(spans)), pa.int64()))
        traces = f"(from stored_traces where batch > {self._batch} and first_batch <= {last})"
        order = f"select place from given left join {traces} using (trace_id) order by {_ORDER}"
        return spans.take(self._database.read(order, given=given)["place"])

    def _send(self, kind: str, rows: pa.Table) -> None:
        kept = self._erasures.without_erased(kind, rows)
        if len(kept) < len(rows) and kind in ("spans", "logs"):  # sent late, or sent again
            self._erasures.reopen(self._service, rows)
        if kept:
            self._archive.add(kind, self._writer, kept)

    def _record(self, batch: int, specs: int) -> None:
        with self._database.transaction() as cursor:
            cursor.execute("update archives set batch = ?, specs = ? where active", [batch, specs])
        self._batch, self._specs = batch, specs
