"""The opening requests of a sample of conversations, with the tags that the version did not affect."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import ndtr

from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.explain.contrast import Means, Observations, drop_z, sums_by_column
from spantrial_evalrules.explain.facts import Facts, column_mask
from spantrial_evalrules.explain.source import Conversations, Fact, Kind
from spantrial_evalrules.explain.stock_lines import StockLines
from spantrial_evalrules.explain.terms import Vocabulary, unit_vectors
from spantrial_evalrules.stats.arrays import Ints

FOLDS = 5
AT_ONCE = 50_000  # requests
UNEVEN_BELOW = 0.01  # the p-value from which a tag's values differ by version
MOST_TAGS = 500  # values; the commonest are searched


class Features(NamedTuple):
    """A row for each request."""

    terms: sparse.csr_array
    vectors: sparse.csr_array
    folds: Ints  # equal within a unit


class Requests:
    def __init__(
        self,
        conversations: Conversations,
        numbers: Ints,
        seen: Observations,
        trusted: set[Kind],
        *,
        attributes: bool = True,
        embeddings: bool = False,
    ) -> None:
        """Tags and attributes whose kind is not `trusted` count only if both versions have the same mix."""
        self._conversations, self.numbers, self._units = conversations, numbers, seen.unit
        texts = self._texts(numbers)
        self.stock_lines = StockLines(texts)
        self.texts = self.stock_lines.cut(texts)
        kinds: list[Kind] = ["tag", "attribute"] if attributes else ["tag"]
        read = conversations.read(numbers, lambda source, keys: source.facts(keys, kinds))
        facts = Facts.of(len(numbers), *read)
        self.affected = _uneven(facts, seen.take(numbers), trusted)
        commonest = np.argsort(-np.diff(facts.members.indptr), kind="stable").tolist()
        columns = [at for at in commonest if facts.names[at][:2] not in self.affected][:MOST_TAGS]
        self.vocabulary = Vocabulary(self.texts, [facts.names[at] for at in columns])
        terms = self.vocabulary.rows(
            self.texts, {n: column_mask(facts.members, at) for n, at in enumerate(columns)}
        )
        self.idf = self.vocabulary.idf(terms)
        self.features = self._features(terms, numbers)
        if embeddings:
            from spantrial_evalrules.explain.embeddings import with_embeddings

            self.features = self.features._replace(vectors=with_embeddings(self.features.vectors, self.texts))
        self.by_term = terms.tocsc()

    def everything(self, tags: set[Fact]) -> Iterator[tuple[Ints, Features]]:
        """The features of all conversations, a part at a time. Of the tags, they have only these."""
        conversations = self._conversations
        held = {self.vocabulary.tags.index(tag): conversations.holders(tag) for tag in tags}
        for start in range(0, len(conversations), AT_ONCE):
            numbers = np.arange(start, min(start + AT_ONCE, len(conversations)))
            own = {at: holds[numbers] for at, holds in held.items()}
            texts = self.stock_lines.cut(self._texts(numbers))
            yield numbers, self._features(self.vocabulary.rows(texts, own), numbers)

    def commonest_share(self) -> float:
        """Of the requests, those that are the commonest one."""
        return float(to_numpy(pc.value_counts(self.texts).field("counts")).max() / len(self.texts))

    def _texts(self, numbers: Ints) -> pa.Array:
        places, table = self._conversations.read(numbers, lambda source, keys: source.requests(keys))
        at = np.full(len(numbers), len(table))
        at[places] = np.arange(len(table))
        return pa.concat_arrays([*table["text"].chunks, pa.array([""], table["text"].type)]).take(at)

    def _features(self, terms: sparse.csr_array, numbers: Ints) -> Features:
        return Features(terms, unit_vectors(terms, self.idf), self._units[numbers] % FOLDS)


def _uneven(facts: Facts, seen: Observations, trusted: set[Kind]) -> set[tuple[str, str]]:
    """The kinds and names of tags that may say what the agent did, and not what it was asked."""
    doubted = [at for at, fact in enumerate(facts.names) if fact.kind not in trusted]
    if seen.in_b.all():  # one run cannot show which
        return {facts.names[at][:2] for at in doubted}
    rough = np.abs(rates(facts.members, seen).rough_z())
    uneven: set[tuple[str, str]] = set()
    for at in doubted:
        if rough[at] > 2 and facts.names[at][:2] not in uneven:
            holds = column_mask(facts.members, at)
            z = max(drop_z(seen.of(holds)), drop_z(seen.of(~holds)))
            if 2 * ndtr(-z) * sum(other[:2] == facts.names[at][:2] for other in facts.names) < UNEVEN_BELOW:
                uneven.add(facts.names[at][:2])
    return uneven


def rates(members: sparse.csc_array, seen: Observations) -> Means:
    """For each column, the share of each side's conversations that it marks."""
    columns = seen.of(np.ones(len(seen))).columns()
    sums = np.tile(columns.sum(axis=0), (members.shape[1], 1))
    sums[:, [1, 4]] = sums_by_column(members, columns[:, [1, 4]])
    return Means.of(sums)
