"""Which labels belong to a run's verdicts, and which of those are a fair sample of them."""

import numpy as np
import pyarrow as pa

from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.arrays import to_numpy
from spantrial_collector.store.database import Database
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import NotFound, listing
from spantrial_evalrules.stats.arrays import Floats, Ints

# People skip the hard ones, so a draw that is less complete than this is no longer random.
LABELLED_SHARE = 0.9


def queue(database: Database, run: Run, rule: str) -> pa.Table:
    """The rule's scored verdicts in the order of the draw: position, trace_id, passed, label, random."""
    names = [spec.name for spec in run.rules]
    if rule not in names:
        raise NotFound(f"Run {run.id} has no rule {rule!r}; its rules are {listing(names)}.")
    number = names.index(rule)
    whole = run.rules[number].level == "session"
    return database.read(
        sql_file(__file__, "queue"), {"run": run.number, "rule": number, "name": rule, "whole": whole}
    )


def random_sample(queued: pa.Table) -> pa.Table:
    """The labelled rows of the longest start of the queue that was drawn and nearly all labelled.

    So labels that were drawn for a narrower run, such as one day of this one, do not pass for a fair sample.
    """
    rows = np.flatnonzero(to_numpy(queued["random"]))
    full = np.flatnonzero(np.arange(1, len(rows) + 1) >= LABELLED_SHARE * (rows + 1))
    return queued.take(rows[: full[-1] + 1 if len(full) else 0])


def random_labels(database: Database, run: Run, rule: str, positions: Ints) -> Floats | None:
    """For the verdicts at `positions`: 1 or 0 where the label is from the random sample, else NaN."""
    if not database.rows("select 1 from labels where rule_name = ? and random limit 1", [rule]):
        return None
    sample = random_sample(queue(database, run, rule))
    labelled = to_numpy(sample["position"])
    labels = np.full(max(labelled.max(initial=0), positions.max(initial=0)) + 1, np.nan)
    labels[labelled] = to_numpy(sample["label"])
    return labels[positions]
