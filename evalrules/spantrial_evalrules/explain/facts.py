"""Facts about a sample of conversations, as a sparse matrix."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from spantrial_evalrules.explain.source import Fact
from spantrial_evalrules.stats.arrays import Bools, Ints

FEWEST_HOLDERS = 5  # no rarer fact could stand out from a search


@dataclass(frozen=True)
class Facts:
    names: list[Fact]
    members: sparse.csc_array  # a row for each conversation, a column for each fact
    steps: dict[str, float]  # by tool, how late in a conversation it is called

    @classmethod
    def of(cls, count: int, places: Ints, table: pa.Table) -> "Facts":
        """From what `Source.facts` gives."""
        grouped = (
            table.append_column("place", pa.array(places))
            .group_by(list(Fact._fields))
            .aggregate([("place", "distinct"), ("step", "mean")])
        )
        sizes = np.diff(grouped["place_distinct"].combine_chunks().offsets)
        kept = grouped.filter(sizes >= FEWEST_HOLDERS).sort_by([(name, "ascending") for name in Fact._fields])
        names = list(map(Fact, *(kept[name].to_pylist() for name in Fact._fields)))
        lists = kept["place_distinct"].combine_chunks()
        rows = lists.flatten().to_numpy()
        members = sparse.csc_array((np.ones(len(rows), np.float32), rows, lists.offsets), (count, len(names)))
        steps = zip(names, kept["step_mean"].to_pylist(), strict=True)
        return cls(names, members, {fact.subject: step for fact, step in steps if step is not None})


def column_mask(members: sparse.csc_array, column: int) -> Bools:
    mask = np.zeros(members.shape[0], bool)
    mask[members.indices[members.indptr[column] : members.indptr[column + 1]]] = True
    return mask
