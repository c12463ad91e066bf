"""Scores sessions again that have been given a score, or have grown old enough for a rule's `within`."""

import re
import time

from spantrial_collector.evaluation.monitors.admission import SESSIONS_AT_ONCE, move_due
from spantrial_collector.evaluation.monitors.lookup import update
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.verdict import RuleSpec

LONGEST_TRACE_SECONDS = 7 * 86_400  # narrows the search for traces by when they ended
_NAMES_SCORES = re.compile(r"outcome|scores", re.IGNORECASE)


def rescoring_due(monitor: Stored) -> str:
    """A SQL condition: whether `rescore` has anything to do."""
    scored = f"exists (from stored_traces where score_batch > {monitor.score_batch})"
    return f"{scored} or exists ({_aged(monitor, time.time())})" if _windows(monitor) else scored


def rescore(cursor: Cursor, monitor: Stored) -> bool:
    """Say whether more is left."""
    more = _rescore_scored(cursor, monitor)
    return _rescore_aged(cursor, monitor) or more if _windows(monitor) else more


def _rescore_scored(cursor: Cursor, monitor: Stored) -> bool:
    latest = f"select max(score_batch) from stored_traces where score_batch > {monitor.score_batch}"
    [(last,)] = cursor.execute(latest).fetchall()
    if last is None:
        return False
    standing = [number for number, spec in enumerate(monitor.rules) if not _may_read_scores(spec)]
    if len(standing) < len(monitor.rules):
        given = {"monitor": monitor.monitor, "after": monitor.score_batch, "limit": SESSIONS_AT_ONCE}
        if _move(cursor, monitor, sql_file(__file__, "scored").format(**given), standing) == SESSIONS_AT_ONCE:
            return True
    update(cursor, monitor, score_batch=last)
    return False


def _rescore_aged(cursor: Cursor, monitor: Stored) -> bool:
    now = time.time()
    next_few = f"select count(*), max(aged_at) from ({_aged(monitor, now)} order by aged_at limit ?)"
    [(count, last)] = cursor.execute(next_few, [SESSIONS_AT_ONCE]).fetchall()
    until = last if count == SESSIONS_AT_ONCE else now
    if count:
        standing = [number for number, spec in enumerate(monitor.rules) if not spec.within_seconds]
        _move(cursor, monitor, _aged(monitor, until), standing)
        update(cursor, monitor, aged_to=until)
    return bool(count == SESSIONS_AT_ONCE)


def _move(cursor: Cursor, monitor: Stored, traces: str, standing: list[int]) -> int:
    [(due,)] = cursor.execute(
        "create or replace temp table due as "
        f"select run, trace_id, conversation_key, {2**63 - 1} as start_ns from ({traces})"
    ).fetchall()
    if due:
        move_due(cursor, monitor, standing)
    return int(due)


def _aged(monitor: Stored, until: float) -> str:
    """A query for the traces that have become old enough for a rule since the last look."""
    since = monitor.aged_to or monitor.created_at.timestamp()
    parts = (
        sql_file(__file__, "aged").format(
            monitor=monitor.monitor,
            within=spec.within_seconds,
            since=since,
            until=until,
            each_turn=spec.level == "trace",
            earliest=round((since - spec.within_seconds - LONGEST_TRACE_SECONDS) * 1e9),
            latest=round((until - spec.within_seconds + 1) * 1e9),
        )
        for spec in _windows(monitor)
    )
    return f"from ({' union '.join(parts)})"


def _windows(monitor: Stored) -> list[RuleSpec]:
    return [spec for spec in monitor.rules if spec.within_seconds]


def _may_read_scores(spec: RuleSpec) -> bool:
    if spec.kind == "sql":
        return bool(_NAMES_SCORES.search(spec.config["expression"]))
    return spec.reads_scores or spec.kind == "python"
