"""Facts about a sample of conversations, as a sparse matrix."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from spantrial_evalrules.arrow import to_numpy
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
        order = pc.sort_indices(table, [(name, "ascending") for name in Fact._fields])
        table, places = table.take(order), places[to_numpy(order)]
        first = np.arange(len(table)) == 0  # of a fact's rows
        for name in Fact._fields:
            codes = pc.dictionary_encode(table[name].combine_chunks(), "encode").indices
            first[1:] |= np.diff(to_numpy(codes)) != 0
        column, distinct = np.cumsum(first) - 1, int(first.sum())
        members = sparse.csc_array((np.ones(len(table), bool), (places, column)), (count, distinct))
        kept = np.flatnonzero(np.diff(members.indptr) >= FEWEST_HOLDERS)
        rows = table.take(np.flatnonzero(first)[kept])
        names = list(map(Fact, *(rows[name].to_pylist() for name in Fact._fields)))
        of_step = column[to_numpy(table["step"].is_valid())]
        counts = np.bincount(of_step, minlength=distinct)
        sums = np.bincount(of_step, to_numpy(table["step"].drop_null()), distinct)
        steps = {
            fact.subject: sums[at] / counts[at] for fact, at in zip(names, kept, strict=True) if counts[at]
        }
        return cls(names, members[:, kept].astype(np.float32), steps)


def column_mask(members: sparse.csc_array, column: int) -> Bools:
    mask = np.zeros(members.shape[0], bool)
    mask[members.indices[members.indptr[column] : members.indptr[column + 1]]] = True
    return mask
