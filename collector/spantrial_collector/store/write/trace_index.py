"""Which OTLP traces the store holds, and from which batch on.

A DuckDB primary key would slow every insert as the table grew. This costs 16 bytes a trace, and tells the
writer that a new trace is new without a query. Two ids may share a hash: that only widens a search.
"""

from collections.abc import Sequence

import numpy as np

from spantrial_collector.store import rows
from spantrial_collector.store.database import Database
from spantrial_evalrules.arrow import to_numpy

MERGE_AT = 50_000
# Loading costs about as much as this many searches of the table, and a single call seldom needs more.
SEARCHES_BEFORE_LOADING = 4

_KNOWN = (
    "select coalesce(sender_trace_id, trace_id) as trace_id, first_batch from stored_traces "
    "union all select trace_id, first_batch from stale_traces "
    "union all select trace_id, batch from waiting_logs"
)


def _hashes(trace_ids: Sequence[str]) -> np.ndarray:
    halves = np.frombuffer(bytes.fromhex("".join(trace_ids)), dtype=np.uint64).reshape(-1, 2)
    hashes: np.ndarray = halves[:, 0] * np.uint64(0x9E3779B97F4A7C15) + halves[:, 1]
    return hashes


class TraceIndex:
    def __init__(self, database: Database) -> None:
        self._recent: dict[str, int] = {}
        self._hashes = np.empty(0, np.uint64)
        self._batches = np.empty(0, np.int64)
        self._database = database
        self._searches = 0

    def first_batches(self, trace_ids: Sequence[str]) -> dict[str, int]:
        """For each id that may be stored, a batch at or before its first."""
        self._searches += 1
        if self._searches <= SEARCHES_BEFORE_LOADING:
            with self._database.cursor(wanted=rows.trace_ids(trace_ids)) as cursor:
                sql = f"select trace_id, min(first_batch) from ({_KNOWN}) semi join wanted using (trace_id)"
                return dict(cursor.execute(f"{sql} group by trace_id").fetchall())
        if self._searches == SEARCHES_BEFORE_LOADING + 1:
            self._load()
        found = {trace_id: self._recent[trace_id] for trace_id in trace_ids if trace_id in self._recent}
        if len(self._hashes) and trace_ids:
            hashes = _hashes(trace_ids)
            places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
            for hit in np.flatnonzero(self._hashes[places] == hashes).tolist():
                found[trace_ids[hit]] = int(self._batches[places[hit]])
        return found

    def add(self, trace_ids: Sequence[str], batch: int) -> None:
        self._recent.update(dict.fromkeys(trace_ids, batch))
        if len(self._recent) >= MERGE_AT:
            self._merge(_hashes(list(self._recent)), np.fromiter(self._recent.values(), np.int64))
            self._recent = {}

    def _load(self) -> None:
        with self._database.cursor() as cursor:
            chunks = cursor.sql(_KNOWN).to_arrow_reader(MERGE_AT)
            parts = [(_hashes(chunk[0].to_pylist()), to_numpy(chunk[1])) for chunk in chunks]
        self._recent, self._hashes, self._batches = {}, self._hashes[:0], self._batches[:0]
        if parts:
            self._merge(*map(np.concatenate, zip(*parts, strict=True)))

    def _merge(self, hashes: np.ndarray, batches: np.ndarray) -> None:
        # Among equal hashes the earliest batch comes first, which is the one that a search finds.
        order = np.lexsort((batches, hashes))
        places = np.searchsorted(self._hashes, hashes[order], side="right")
        self._hashes = np.insert(self._hashes, places, hashes[order])
        self._batches = np.insert(self._batches, places, batches[order])
