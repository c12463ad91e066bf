"""Which labels belong to a run's verdicts, and which of those are a fair sample of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.database import Database
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.errors import NotFound, listing
from spantrial_evalrules.stats.arrays import Bools, Floats, Ints

# People skip the hard ones, so a draw that is less complete than this is no longer random.
LABELLED_SHARE = 0.9


@dataclass(frozen=True)
class Queue:
    """A rule's scored verdicts in the order of the draw.

    Attributes:
        rows: position, trace_id, passed, `label` (the share of its labellers who passed it), random, votes.
        draws: For each trace that was ever drawn: trace_id, unseen, holders, skippers.
    """

    rows: pa.Table
    draws: list[dict[str, Any]]

    def among(self, trace_ids: Iterable[str]) -> Bools:
        return to_numpy(pc.is_in(self.rows["trace_id"], pa.array(list(trace_ids), pa.string())))

    @property
    def labelled(self) -> Bools:
        return to_numpy(pc.is_valid(self.rows["label"]))

    @property
    def random(self) -> Bools:
        return to_numpy(self.rows["random"])

    @cached_property
    def offered(self) -> Ints:
        """The rows that count in the draw. One that waits in somebody's round leaves no gap in it."""
        return np.flatnonzero(self.random | ~self.among(d["trace_id"] for d in self.draws if d["unseen"]))

    def random_sample(self) -> pa.Table:
        """The labelled rows of the longest start of the queue that was drawn and nearly all labelled.

        So labels drawn for a narrower run, such as one day of this one, do not pass for a fair sample.
        """
        places = np.flatnonzero(self.random[self.offered])
        full = np.flatnonzero(np.arange(1, len(places) + 1) >= LABELLED_SHARE * (places + 1))
        return self.rows.take(self.offered[places[: full[-1] + 1 if len(full) else 0]])

    def skipped(self) -> int | None:
        """How many drawn traces were passed over. None if some labels are not from this run's draw."""
        labelled = self.labelled[self.offered]
        start = self.offered[: np.flatnonzero(labelled).max(initial=-1) + 1]
        drawn = self.among(d["trace_id"] for d in self.draws)
        if (self.labelled & ~self.random).any() or not (drawn | self.random)[start].all():
            return None
        return int(np.count_nonzero(~self.random[start]))


def queue(database: Database, run: Run, rule: str) -> Queue:
    names = [spec.name for spec in run.rules]
    if rule not in names:
        raise NotFound(f"Run {run.id} has no rule {rule!r}; its rules are {listing(names)}.")
    number, given = names.index(rule), {"run": run.number, "name": rule}
    whole = run.rules[number].level == "session"
    return Queue(
        database.read(sql_file(__file__, "queue"), given | {"rule": number, "whole": whole}),
        database.rows(sql_file(__file__, "draws"), given),
    )


def random_labels(database: Database, run: Run, rule: str, positions: Ints) -> Floats | None:
    """For the verdicts at `positions`: in the random sample, the share of labels that pass; else NaN."""
    if not database.rows("select 1 from labels where rule_name = ? and random limit 1", [rule]):
        return None
    sample = queue(database, run, rule).random_sample()
    labelled = to_numpy(sample["position"])
    labels = np.full(max(labelled.max(initial=0), positions.max(initial=0)) + 1, np.nan)
    labels[labelled] = to_numpy(sample["label"])
    return labels[positions]
