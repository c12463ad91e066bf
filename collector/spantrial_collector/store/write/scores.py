"""Stores each score once. One that is sent again with another value replaces the stored one."""

import time
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.ingest.secrets.masks import mask_secrets
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.sql_files import sql_file

LATEST = sql_file(__file__, "latest_scores")
CLOCK_SKEW_SECONDS = 60  # a score that is dated further ahead counts from its arrival
ZONES_APART_MICROSECONDS = 26 * 3600 * 10**6


class Changes(NamedTuple):
    new: int
    updated: int


def insert_scores(cursor: Cursor, scores: pa.Table, batch: int) -> Changes:
    """`scores` has SCORE_SCHEMA, in order of arrival."""
    cursor.register("given", _without_secrets(scores))
    given = {"latest": LATEST, "near": _near(scores), "horizon": int(time.time() + CLOCK_SKEW_SECONDS)}
    cursor.execute(sql_file(__file__, "changed_scores").format(**given))
    counts = "select count(*) filter (not is_update), count(*) filter (is_update) from changed_scores"
    changes = Changes(*cursor.execute(counts).fetchall()[0])
    if changes.updated:
        cursor.execute("delete from stored_scores where score_id in (select score_id from changed_scores)")
    cursor.execute(
        "insert into stored_scores by name "
        f"select * exclude (is_update), now() as received_at, {batch} as batch from changed_scores"
    )
    return changes


def _without_secrets(scores: pa.Table) -> pa.Table:
    for name in "label", "comment":
        texts = scores[name].combine_chunks().dictionary_encode()
        masked = pa.array(map(mask_secrets, texts.dictionary.to_pylist()), pa.string())
        scores = scores.set_column(scores.column_names.index(name), name, masked.take(texts.indices))
    return scores


def _near(scores: pa.Table) -> str:
    """Unless its sender named it, only a zone moves a score's time, so only those near it are read.

    One that was dated in the future has lost its time, and is known by a time just after its arrival.
    """
    if scores["time"].null_count or scores["sender_id"].null_count < len(scores):
        return "true"
    ends = pc.min_max(scores["time"].cast(pa.int64())).as_py()
    first, last = ends["min"] - ZONES_APART_MICROSECONDS, ends["max"] + ZONES_APART_MICROSECONDS
    return f"time between make_timestamptz({first}) and make_timestamptz({last}) or time > received_at"
