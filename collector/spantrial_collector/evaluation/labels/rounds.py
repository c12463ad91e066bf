"""Handing out traces to label, so that people who work at once get different ones."""

import secrets
import threading
from datetime import timedelta
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from spantrial_collector.evaluation.labels.matching import Queue, queue
from spantrial_collector.evaluation.labels.names import labeller_names
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.stats.arrays import Bools, Ints

Pool = Literal["unlabelled", "second_opinion", "skipped"]

# Not the store's write lock, which would stop ingest while a large run is put in order.
_drawing = threading.Lock()


class Round(NamedTuple):
    id: str
    trace_ids: list[str]


def draw_round(
    service: Service, run: Run, rule: str, count: int, labeller: str, pool: Pool, hold: timedelta
) -> Round:
    """Nobody else is handed these traces until they are answered or skipped, or `hold` has passed."""
    if run.status != "completed":
        raise InvalidInput(f"Run {run.id} is {run.status}; a random draw needs a completed run.")
    with _drawing:
        labeller = labeller_names(service.database)(labeller)
        queued = queue(service.database, run, rule)
        ids = queued.rows["trace_id"].take(pools(queued, labeller)[pool][:count])
        drawn = pa.table({"trace_id": ids, "place": pa.array(range(1, len(ids) + 1), pa.int32())})
        round_id = secrets.token_hex(8)
        with service.database.transaction(drawn=drawn) as cursor:
            cursor.execute(
                sql_file(__file__, "hand_out"),
                {"rule": rule, "labeller": labeller, "round": round_id, "run": run.number, "hold": hold},
            )
    return Round(round_id, ids.to_pylist())


def pools(queued: Queue, labeller: str) -> dict[Pool, Ints]:
    """The rows that each kind of round would hand to `labeller`, in order. What they skipped comes last."""
    free = ~queued.among(draw["trace_id"] for draw in queued.draws if set(draw["holders"]) - {labeller})
    skipped = queued.among(draw["trace_id"] for draw in queued.draws if labeller in draw["skippers"])
    by_others, labelled = np.zeros_like(free), np.flatnonzero(queued.labelled)
    by_others[labelled] = [
        all(vote["labeller"] != labeller for vote in votes)
        for votes in queued.rows["votes"].take(labelled).to_pylist()
    ]
    wanted: dict[Pool, Bools] = {
        "unlabelled": ~queued.random,
        "second_opinion": by_others,
        "skipped": ~queued.random & skipped,
    }
    return {
        pool: np.concatenate([np.flatnonzero(rows & free & ~skipped), np.flatnonzero(rows & free & skipped)])
        for pool, rows in wanted.items()
    }


def keep_unanswered(service: Service, round_id: str, trace_id: str, note: str, *, skip: bool) -> None:
    """Keep the note on a trace that has no answer yet. A skipped trace is free for others at once."""
    with service.database.transaction() as cursor:
        cursor.execute(
            "update label_draws set note = $note, skipped = skipped or $skip "
            "where trace_id = $trace and (rule_name, labeller) in "
            "(select rule_name, labeller from label_draws where round = $round)",
            {"note": note, "skip": skip, "round": round_id, "trace": trace_id},
        )
