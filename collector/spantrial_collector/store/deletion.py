"""Deletes by column names, not by a list of tables, so that a table that is added later is covered too.

- `trace_id`, or a name that ends in `_trace_id` other than the sender's: the row goes with that trace.
- `run` and `position`, without `trace_id`: the row goes with the trace at that place in the run.
- `session_id` or `user_id`, without `trace_id`: the row goes when that session or user has no trace left.
- Scores are left to pruning: they stay when the runs of a trace are only regrouped.
- `scope`: a JSON object, in which such a session or user is replaced by PRUNED.
"""

from typing import Any

import orjson
import pyarrow as pa

from spantrial_collector.store.database import Cursor
from spantrial_collector.store.rows import to_json
from spantrial_collector.store.sql_files import sql_file

PRUNED = "(pruned)"
# These hold the id that the sender gave, or are moved by the writer itself.
_RENAMED_SCHEMA = pa.schema({"old_id": pa.string(), "new_id": pa.string()})
_NOT_RENAMED = {"stored_spans", "stored_traces", "stale_traces", "waiting_logs", "stored_scores"}


def delete_chosen(cursor: Cursor, user: str | None, session: str | None) -> None:
    """Delete the traces in the temporary table `chosen`."""
    tables: dict[str, list[str]] = dict(cursor.execute(sql_file(__file__, "columns")).fetchall())
    del tables["stored_scores"]
    cursor.execute(
        "update stored_runs s set pruned = pruned + traces from (select run, count(*) as traces "
        "from run_traces semi join chosen using (trace_id) group by run) gone where s.run = gone.run"
    )
    cursor.execute(
        "update stored_runs s set matched = matched - traces from (select run, count(*) as traces "
        "from monitor_traces semi join chosen using (trace_id) group by run) gone where s.run = gone.run"
    )
    untraced = {table: columns for table, columns in tables.items() if "trace_id" not in columns}
    places = "select (run, position) from run_traces semi join chosen using (trace_id)"
    for table, columns in untraced.items():
        if "run" in columns and "position" in columns:
            cursor.execute(f"delete from {table} where (run, position) in ({places})")

    [(first, last)] = cursor.execute("select min(first_batch), max(batch) from chosen").fetchall()
    for table, columns in tables.items():
        near = f"batch between {first or 0} and {last or 0}" if table == "stored_spans" else "true"
        for column in columns:
            if _names_a_trace(column):
                cursor.execute(
                    f"delete from {table} where {near} and {column} in (select trace_id from chosen)"
                )

    cursor.execute(
        "create temp table gone_session_id as select session_id from chosen union select $1::varchar "
        "except select session_id from stored_traces",
        [session],
    )
    cursor.execute(
        "create temp table gone_user_id as select $1::varchar except select user_id from stored_traces",
        [user],
    )
    for key in "session_id", "user_id":
        for table in (table for table, columns in untraced.items() if key in columns):
            cursor.execute(f"delete from {table} where {key} in (from gone_{key})")
        if user is not None or session is not None:
            gone = {name for (name,) in cursor.execute(f"from gone_{key}").fetchall()} - {None}
            for table in (table for table, columns in tables.items() if "scope" in columns):
                if table != "stored_spans":  # whose scope is OpenTelemetry's
                    _blank_scopes(cursor, table, key, gone)


def note_former_users(cursor: Cursor) -> None:
    """Keep whose turns in `chosen` leave a session that stays."""
    cursor.execute(
        "insert into former_users "
        "select user_id, session_id from stored_traces semi join chosen using (trace_id) "
        "where user_id is not null "
        "and session_id in (select session_id from stored_traces anti join chosen using (trace_id)) "
        "except from former_users"
    )


def blank_quotes(cursor: Cursor, user: str | None) -> None:
    """A rule reads a whole session and its scores, so a verdict on a turn that stays may quote what goes."""
    cursor.execute(sql_file(__file__, "quoting_traces"), {"user": user})
    others = "from quoting_traces"
    cursor.execute(f"delete from verdict_cache where trace_id in ({others})")
    cursor.execute(
        f"update stored_verdicts v set reason = '{PRUNED}' from run_traces t "
        f"where v.run = t.run and v.position = t.position and reason <> '' and trace_id in ({others})"
    )


def rename_traces(cursor: Cursor, new_ids: dict[str, str]) -> None:
    """Point what was made from each trace, such as labels and verdicts, at its new id."""
    cursor.register("renamed", pa.table([list(new_ids), list(new_ids.values())], schema=_RENAMED_SCHEMA))
    for table, columns in cursor.execute(sql_file(__file__, "columns")).fetchall():
        for column in filter(_names_a_trace, () if table in _NOT_RENAMED else columns):
            cursor.execute(f"update {table} set {column} = new_id from renamed where {column} = old_id")


def _names_a_trace(column: str) -> bool:
    """The sender's id is shared by the runs of one OTLP trace, so it names none of them."""
    return column == "trace_id" or (column.endswith("_trace_id") and column != "sender_trace_id")


def _blank_scopes(cursor: Cursor, table: str, key: str, gone: set[str]) -> None:
    scopes = f"select distinct scope::varchar from {table} where json_exists(scope, '{key}')"
    for (text,) in cursor.execute(scopes).fetchall():
        scope = orjson.loads(text)
        if (blanked := _blanked(scope[key], gone)) != scope[key]:
            update = f"update {table} set scope = ? where scope::varchar = ?"
            cursor.execute(update, [to_json(scope | {key: blanked}), text])


def _blanked(value: Any, gone: set[str]) -> Any:
    if isinstance(value, list):
        return [_blanked(item, gone) for item in value]
    return PRUNED if str(value) in gone else value
