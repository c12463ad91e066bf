"""Keeps each score matched to its trace, whichever of the two arrives first."""

import threading
import time
from collections.abc import Callable

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.store.database import Cursor, Database
from spantrial_collector.store.sql_files import sql_file

# Traces that concern no score are passed over without a write, and the store is told at most this often.
SAVE_EVERY_SECONDS = 30.0
_LAST_BATCH = (
    "select max(batch) from (select batch from stored_scores where batch > {0} "
    "union all select batch from stored_traces where batch > {0})"
)


class ScoreMatcher:
    def __init__(self, database: Database, next_batch: Callable[[], int]) -> None:
        self._database, self._next_batch = database, next_batch
        self._lock = threading.Lock()
        self._commits = -1  # the database's, at the last look
        self._batch = 0
        self._save_at = 0.0

    def catch_up(self) -> None:
        """Match every score and trace that has been stored so far."""
        if (commits := self._database.commits) == self._commits:
            return
        with self._lock, self._database.cursor() as cursor:
            cursor.begin()
            saved = cursor.execute("from score_progress where exists (from stored_scores)").fetchall()
            last, unsettled = self._look(cursor, saved[0][0]) if saved else (None, 0)
            if last and not unsettled:
                self._batch = last
        if unsettled or (last and time.monotonic() > self._save_at):
            self._match()
        self._commits = commits

    def _look(self, cursor: Cursor, saved: int) -> tuple[int | None, int]:
        """The last batch, if any is new, and how many scores it has put in the table `unsettled`."""
        self._batch = max(self._batch, saved)
        [(last,)] = cursor.execute(_LAST_BATCH.format(self._batch)).fetchall()
        if last is None:
            return None, 0
        sql = sql_file(__file__, "unsettled_scores").format(after=self._batch)
        return last, cursor.execute(sql).fetchall()[0][0]

    def _match(self) -> None:
        with self._database.transaction() as cursor:
            [(saved,)] = cursor.execute("from score_progress").fetchall()
            last, unsettled = self._look(cursor, saved)
            if unsettled:
                last = self._next_batch()
                given = {"after": self._batch, "batch": last, "outcome": attr.OUTCOME_SCORE}
                cursor.execute(sql_file(__file__, "match_scores").format(**given))
            cursor.execute(f"update score_progress set batch = {last or self._batch}")
        self._save_at = time.monotonic() + SAVE_EVERY_SECONDS
