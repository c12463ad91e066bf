"""A stored run as the source of an explanation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa

from spantrial_collector.evaluation.explanations.source import SqlSource
from spantrial_collector.evaluation.runs.conversations import batches_of
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.page_work import SpanLoader
from spantrial_collector.evaluation.runs.pages import read_spans
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.stats.arrays import Ints
from spantrial_evalrules.trace import Span

MOST_RANGES = 40


class StoredSource(SqlSource):
    def __init__(self, service: Service, run: Run) -> None:
        self._service, self._run = service, run

    @contextmanager
    def open(self, conversations: Ints | None) -> Iterator[tuple[Cursor, str]]:
        keys = pa.array([] if conversations is None else conversations, pa.uint64())
        wanted = "true" if conversations is None else "conversation_key in (from wanted)"
        members = f"from run_traces where run = {self._run.number} and {wanted}"
        with self._service.database.cursor(wanted=pa.table({"key": keys})) as cursor:
            near = (
                f"batch >= (select min(first_batch) {members})"
                if conversations is None
                else _near(cursor, members)
            )
            tables = sql_file(__file__, "stored").format(run=self._run.number, wanted=wanted, near=near)
            yield cursor, tables

    def spans(self, conversations: Ints) -> list[Sequence[Span]]:
        sql = "select trace_id, first_batch, batch from turns where turn < 2"
        if not len(turns := self._read(conversations, sql)):
            return []
        ids = turns["trace_id"].to_pylist()
        return list(map(SpanLoader(partial(read_spans, self._service, ids, *batches_of(turns))), ids))


def _near(cursor: Cursor, members: str) -> str:
    """A condition on `batch` for these traces and their spans, which lets DuckDB skip most others."""
    found = cursor.sql(
        "select distinct first_batch, batch from stored_traces "
        f"where id_tail in (select id_tail(trace_id) {members}) "
        f"and first_batch in (select first_batch {members}) order by first_batch"
    ).fetchnumpy()
    firsts, lasts = np.asarray(found["first_batch"]), np.maximum.accumulate(np.asarray(found["batch"]))
    if not len(firsts):
        return "false"
    gaps = firsts[1:] - lasts[:-1]
    widest = np.argsort(-gaps, kind="stable")[: MOST_RANGES - 1]
    breaks = np.sort(widest[gaps[widest] > 1])
    ranges = zip(firsts[np.append(0, breaks + 1)], lasts[np.append(breaks, -1)], strict=True)
    return "(" + " or ".join(f"batch between {low} and {high}" for low, high in ranges) + ")"
