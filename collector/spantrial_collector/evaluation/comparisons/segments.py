"""`by=`: a column of `traces`, else a tag, else an attribute of the root span or its resource."""

import pyarrow.compute as pc

from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.scope import TAG, column_sql
from spantrial_collector.store.database import Cursor, Database
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.errors import NotFound, listing
from spantrial_evalrules.runs.table import NO_SEGMENT, RunTable
from spantrial_evalrules.stats.arrays import Ints

USUAL_COLUMNS = ("environment", "model", "user_id", "case_id", "tools")


def read_segments(cursor: Cursor, run: Run, by: str) -> tuple[Ints, list[str]]:
    """Each trace's segment, in the order of the run, and the segments' names."""
    params: dict[str, object] = {"run": run.number, "unset": NO_SEGMENT}
    column = by if by.startswith(TAG) or by in _trace_columns(cursor) else TAG + by
    values = f"select trace_id, {column_sql(column)}::varchar as segment from traces"
    in_run = f"from ({values}) semi join (from run_traces where run = {run.number}) using (trace_id)"
    if column != by and not cursor.sql(f"{in_run} where segment is not null limit 1").fetchall():
        values, params["key"] = sql_file(__file__, "root_attribute"), by
    sql = (
        f"select coalesce(segment, $unset) from run_traces left join ({values}) using (trace_id) "
        "where run = $run order by position"
    )
    coded = pc.dictionary_encode(cursor.sql(sql, params=params).to_arrow_table()[0]).combine_chunks()
    return to_numpy(coded.indices), coded.dictionary.to_pylist()


def check_segments(database: Database, by: str, *tables: RunTable) -> None:
    if any(name != NO_SEGMENT for table in tables for name in table.segment_names):
        return
    attributes = database.read(
        "select distinct unnest(json_keys(attributes)) as key from (select attributes from stored_spans "
        "where parent_span_id is null limit 1000) order by key like 'spantrial.%' or key like 'gen_ai.%', key"
    )[0].to_pylist()
    tags = database.read(
        "select distinct unnest(map_keys(tags)) as name "
        "from (select tags from stored_traces where tags is not null limit 1000) order by name"
    )[0].to_pylist()
    raise NotFound(
        f"No trace in these runs has a value for {by!r}; use a column of traces, such as "
        f"{listing(name for name in USUAL_COLUMNS if name != by)}, "
        f"{f'a tag ({listing(tags)}), ' if tags else ''}"
        f"or a root span's attribute: {listing(attributes)}."
    )


def _trace_columns(cursor: Cursor) -> list[str]:
    return cursor.sql("from traces").columns
