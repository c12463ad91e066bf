"""Moves sessions that have ended from the queue into their buckets.

A session that changes after it was scored, by a late span or a new turn, is put in again whole once it has
ended again. So a bucket holds one verdict for each trace and rule, given on all the spans.
"""

from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.runs.creation import add_traces
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.sql_files import sql_file

SESSIONS_AT_ONCE = 10_000  # ingest waits while they are moved
BUCKETS_AT_ONCE = 8  # each costs some statements, however few its sessions


def admit(cursor: Cursor, monitor: Stored) -> bool:
    """Say whether more sessions may be due."""
    each_trace = monitor.trigger_mode == "on_trace_end"
    idle = f"to_microseconds({round(monitor.idle_seconds * 1e6)})"
    unit, ours = "trace_id" if each_trace else "conversation_key", f"monitor = {monitor.monitor}"
    sql = sql_file(__file__, "due").format(
        monitor=monitor.monitor, unit=unit, at_once=each_trace, idle=idle, limit=SESSIONS_AT_ONCE
    )
    [(due,)] = cursor.execute(sql).fetchall()
    newest = f"select distinct run from due order by run desc limit {BUCKETS_AT_ONCE}"
    [(put_off,)] = (
        cursor.execute(f"delete from due where run not in ({newest})").fetchall() if due else [(0,)]
    )
    if due:
        of_turns = [number for number, spec in enumerate(monitor.rules) if spec.level == "trace"]
        move_due(cursor, monitor, of_turns)
        cursor.execute(f"delete from monitor_queue where {ours} and trace_id in (select trace_id from due)")
    cursor.execute(
        f"update stored_monitors set looked_at = now(), next_due = (select min(last) + {idle} from "
        f"(select max(arrived_at) as last from monitor_queue where {ours} group by {unit})) where {ours}"
    )
    return bool(put_off or due >= SESSIONS_AT_ONCE)


def withdraw(cursor: Cursor) -> None:
    """Remove the rows of run_traces that are in the temporary table `leaving`, and their verdicts."""
    counts = "select run, min(position), count(*) from leaving group by run"
    for run, first, count in cursor.execute(counts).fetchall():
        for table in "stored_verdicts", "run_traces":
            cursor.execute(
                f"delete from {table} where run = {run} and position >= {first} "
                f"and position in (select position from leaving where run = {run})"
            )
        cursor.execute(f"update stored_runs set withdrawn = withdrawn + {count} where run = {run}")


def move_due(cursor: Cursor, monitor: Stored, standing: list[int]) -> None:
    """Put the conversations of the temporary table `due` at the end of their buckets.

    The verdicts of the rules numbered `standing` stay, on turns before the `start_ns` that `due` gives.
    """
    of_due = "conversation_key in (select conversation_key from due)"
    # A session that was under way when the monitor was attached has earlier turns, which rules should read.
    buckets = cursor.execute(
        "select run, if(min(ran_at) < $1::timestamptz + to_seconds($2), 0, min(first_batch)), "
        "(select trace_count from stored_runs s where s.run = t.run) "
        f"from monitor_traces t where monitor = {monitor.monitor} and {of_due} group by run",
        [monitor.created_at, monitor.idle_seconds],
    ).fetchall()
    runs = ", ".join(str(run) for run, *_ in buckets)
    cursor.execute(
        "create or replace temp table leaving as select run, position, trace_id, conversation_key, start_ns "
        f"from run_traces where run in ({runs}) and {of_due}"
    )
    [(first_position,)] = cursor.execute("select min(position) from leaving").fetchall()
    again = first_position is not None
    if again:
        cursor.execute(
            sql_file(__file__, "standing_verdicts").format(first_position=first_position, rules=standing)
        )
        withdraw(cursor)
    for run, since_batch, end in buckets:
        members = (
            f"select trace_id from due where run = {run} union select trace_id from leaving where run = {run}"
        )
        add_traces(cursor, run, f"trace_id in ({members})", {}, matched=0, since_batch=since_batch)
        if again:
            cursor.execute(
                "insert into stored_verdicts by name select position, standing.* exclude (trace_id) "
                f"from standing join run_traces using (run, trace_id) where run = {run} and position >= {end}"
            )
