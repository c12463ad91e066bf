"""Stores each score once. One that is sent again with another value replaces the stored one."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.store.database import Cursor
from spantrial_collector.store.sql_files import sql_file

LATEST = sql_file(__file__, "latest_scores")


class Changes(NamedTuple):
    new: int
    updated: int


def insert_scores(cursor: Cursor, scores: pa.Table, batch: int) -> Changes:
    """`scores` has SCORE_SCHEMA, in order of arrival."""
    cursor.register("given", scores)
    cursor.execute(sql_file(__file__, "changed_scores").format(latest=LATEST, near=_near(scores)))
    counts = "select count(*) filter (not is_update), count(*) filter (is_update) from changed_scores"
    changes = Changes(*cursor.execute(counts).fetchall()[0])
    if changes.updated:
        cursor.execute("delete from stored_scores where score_id in (select score_id from changed_scores)")
    cursor.execute(
        "insert into stored_scores by name "
        f"select * exclude (is_update), now() as received_at, {batch} as batch from changed_scores"
    )
    return changes


def _near(scores: pa.Table) -> str:
    """Unless its sender named it, a score keeps its time, so only the stored ones of that time are read."""
    if scores["time"].null_count or scores["sender_id"].null_count < len(scores):
        return "true"
    ends = pc.min_max(scores["time"].cast(pa.int64())).as_py()
    return f"time between make_timestamptz({ends['min']}) and make_timestamptz({ends['max']})"
