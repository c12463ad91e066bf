"""Reads what is new in the store: counts it, samples it, and queues the sample until its session ends."""

from collections.abc import Mapping
from typing import Any

from spantrial_collector.evaluation.monitors.admission import withdraw
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.runs.creation import insert_runs
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.sql_files import sql_file

TRACES_AT_ONCE = 20_000  # ingest waits while they are taken in


def enqueue_traces(
    cursor: Cursor,
    monitor: Stored,
    after: int,
    until: int,
    *,
    stored_late: bool,
    within: tuple[str, Mapping[str, Any]] | None = None,
) -> int:
    """Take the first traces stored in batches `after` to `until`, and return the last batch read.

    `within` makes it a backfill, which leaves alone what is sampled already. `stored_late` says that traces
    may have ended long before they were stored, as they do in a spool.
    """
    [(last,)] = cursor.execute(
        f"select max(batch) from (select batch from stored_traces where batch > {after} "
        f"and batch <= {until} order by batch limit {TRACES_AT_ONCE})"
    ).fetchall()
    if last is None:
        return until
    where, params = monitor.where()
    condition, more = within or ("true", {})
    cursor.execute(
        sql_file(__file__, "changed").format(where=where, after=after, until=last, within=condition),
        {**params, **more, "sample_pct": monitor.sample_pct, "stored_late": stored_late},
    )
    _take_back_known(cursor, monitor, backfill=within is not None)
    _open_buckets(cursor, monitor)
    paused = monitor.paused and within is None
    cursor.execute(sql_file(__file__, "record").format(monitor=monitor.monitor, paused=paused))
    return int(last)


def _take_back_known(cursor: Cursor, monitor: Stored, backfill: bool) -> None:
    """Forget the changed traces that were seen before, leaving what was known of them in `known`."""
    [(first,)] = cursor.execute("select coalesce(min(first_batch), 0) from changed").fetchall()
    ours = f"monitor = {monitor.monitor} and trace_id in (select trace_id from changed)"
    recent = f"first_batch >= {first or 2**62}"
    if backfill:
        cursor.execute(
            "delete from changed where trace_id in "
            f"(select trace_id from monitor_traces where {ours} and {recent} and fate = 'sampled')"
        )
    known = cursor.execute(
        f"create or replace temp table known as from monitor_traces where {ours} and {recent}"
    )
    if known.fetchall() == [(0,)]:
        return
    cursor.execute(f"delete from monitor_traces where {ours} and {recent}")
    cursor.execute(f"delete from monitor_queue where {ours}")
    if cursor.execute(sql_file(__file__, "moved")).fetchall() != [(0,)]:
        cursor.execute(
            "create or replace temp table leaving as from run_traces semi join moved using (run, trace_id)"
        )
        withdraw(cursor)


def _open_buckets(cursor: Cursor, monitor: Stored) -> None:
    """All in a few statements, since every trace may bring a version of its own."""
    ours = f"b.monitor = {monitor.monitor} and b.agent_version is not distinct from v.agent_version"
    versions = "(select agent_version, min(ran_at) as seen from changed where ours group by 1) v"
    if cursor.execute(f"from {versions} join monitor_buckets b on {ours} where seen < first_seen").fetchall():
        cursor.execute(
            f"update monitor_buckets b set first_seen = seen from {versions} "
            f"where {ours} and seen < first_seen"
        )
    new = cursor.execute(
        f"select agent_version from {versions} anti join monitor_buckets b on {ours} order by seen, 1"
    ).fetchall()
    if not new:
        return
    scope = {"agent_id": monitor.agent_id, "purpose": "production", "sample_pct": monitor.sample_pct}
    scope |= {"environment": monitor.environment} if monitor.environment else {}
    runs = insert_runs(
        cursor,
        monitor.rules,
        [
            {
                "kind": "monitor",
                "name": f"{monitor.name}@{version or ''}",
                "in_collector": False,
                "agent_id": monitor.agent_id,
                "agent_version": version,
                "scope": scope | {"agent_version": version},
            }
            for (version,) in new
        ],
    )
    # From the whole store, so that the order of versions is right for a monitor attached during a split.
    where, params = monitor.where()
    cursor.execute(
        f"insert into monitor_buckets select {monitor.monitor}, run, r.agent_version, "
        f"min(least(start_time, received_at)) from (from stored_traces where {where}) t "
        "join stored_runs r on t.agent_version is not distinct from r.agent_version "
        f"where run >= {runs[0][0]} group by all order by run",
        params,
    )
