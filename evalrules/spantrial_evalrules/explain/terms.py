"""Texts as sparse rows of terms: words, pairs of adjacent words, and tags. Nothing here knows a language."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.explain.source import Fact
from spantrial_evalrules.stats.arrays import Bools, Floats, Ints

SHORTEST_STEM, LONGEST_ENDING = 4, 3  # letters
FEWEST_USES = 2
PAIR_WEIGHT = 0.5  # beside single words, in measuring how alike two requests are
_NO_SPACES = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"  # in these scripts a character counts as a word
# Ids and amounts say nothing about a kind of request. A name with a digit or two, such as S3 or 2FA, does.
IDS = r"\pN{3}|\pN[a-z_-]+\pN|[_-]\pN"
_IN_TOKEN = r"[\pL\pM\pN_-]*"


class Words(NamedTuple):
    """One entry for each word of some texts, in order."""

    text: Ints
    code: Ints  # its place in `spellings`
    spellings: pa.Array


def split_words(texts: pa.Array, ids: str = IDS) -> Words:
    """Without numbers, or tokens in which `ids` is found. Patterns are slow, so they see each token once."""
    tokens = pc.utf8_split_whitespace(texts)
    distinct = pc.dictionary_encode(pc.list_flatten(tokens))
    cleaned = pc.replace_substring(pc.utf8_lower(distinct.dictionary), "’", "'")
    cleaned = pc.replace_substring_regex(cleaned, _NO_SPACES, r" \1 ")
    not_words = rf"{_IN_TOKEN}(?:{ids}){_IN_TOKEN}|[^\pL\pM\pN']+"
    parts = pc.utf8_split_whitespace(pc.replace_substring_regex(cleaned, not_words, " "))
    words = pc.dictionary_encode(pc.utf8_trim(pc.list_flatten(parts), "'"))
    codes = pa.ListArray.from_arrays(parts.offsets, words.indices).take(distinct.indices)
    text = to_numpy(pc.list_parent_indices(tokens))[to_numpy(pc.list_parent_indices(codes))]
    code = to_numpy(pc.list_flatten(codes))
    real = to_numpy(pc.match_substring_regex(words.dictionary, r"[^\pN']"))[code]
    return Words(text[real], code[real], words.dictionary)


class Vocabulary:
    """The terms of a sample of requests. Columns are stems, then pairs of stems, then tags."""

    def __init__(self, texts: pa.Array, tags: Sequence[Fact]) -> None:
        words = split_words(texts)
        uses = np.bincount(words.code, minlength=len(words.spellings))
        order = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
        self._spellings = words.spellings.take(order)
        spellings: list[str] = self._spellings.to_pylist()
        known = {word for word, count in zip(spellings, uses[order], strict=True) if count >= FEWEST_USES}
        columns: dict[str, int] = {}
        self._stems = np.array(
            [columns.setdefault(_stem(word, known), len(columns)) for word in spellings], int
        )
        self._names = [spellings[at] for at in np.unique(self._stems, return_index=True)[1]]
        self.first_pair = len(columns)
        pairs, counts = np.unique(self._adjacent(words.text, self._stems_of(words))[1], return_counts=True)
        self._pairs = pairs[counts >= FEWEST_USES]
        self.tags = list(tags)
        self.first_tag = self.first_pair + len(self._pairs)

    def rows(self, texts: pa.Array, tags: Mapping[int, Bools]) -> sparse.csr_array:
        """1 where a text has a term. `tags` says, by place in `self.tags`, which texts have it."""
        words = split_words(texts)
        stems = self._stems_of(words)
        pair_texts, pairs = self._adjacent(words.text, stems)
        places = _places(pa.array(pairs), pa.array(self._pairs))
        tagged = {at: np.flatnonzero(has) for at, has in tags.items()}
        rows = np.concatenate([words.text[stems >= 0], pair_texts[places >= 0], *tagged.values()])
        columns = np.concatenate(
            [
                stems[stems >= 0],
                self.first_pair + places[places >= 0],
                *(np.full(len(each), self.first_tag + at) for at, each in tagged.items()),
            ]
        )
        shape = len(texts), self.first_tag + len(self.tags)
        return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape).astype(np.float32)

    def stems(self, column: int) -> list[int]:
        """The columns of the words in a word or a pair."""
        if column < self.first_pair:
            return [column]
        return list(divmod(int(self._pairs[column - self.first_pair]), self.first_pair))

    def spelled(self, column: int) -> str:
        """A word or a pair, in its commonest spelling."""
        return " ".join(self._names[stem] for stem in self.stems(column))

    def idf(self, rows: sparse.csr_array) -> Floats:
        """Common words count for little in any language, so there is no list of stop words."""
        uses = np.bincount(rows.indices, minlength=rows.shape[1])
        weights = np.log((1 + rows.shape[0]) / (1 + uses)) * (uses >= FEWEST_USES)
        weights[self.first_pair : self.first_tag] *= PAIR_WEIGHT
        weights[self.first_tag :] = 0
        return np.asarray(weights, np.float32)

    def _stems_of(self, words: Words) -> Ints:
        """-1 for a word that the sample did not have."""
        places = _places(words.spellings, self._spellings)
        return np.asarray(np.append(self._stems, -1)[places][words.code])

    def _adjacent(self, text: Ints, stems: Ints) -> tuple[Ints, Ints]:
        together = (text[1:] == text[:-1]) & (stems[1:] >= 0) & (stems[:-1] >= 0)
        return text[1:][together], (stems[:-1] * self.first_pair + stems[1:])[together]


def unit_vectors(rows: sparse.csr_array, idf: Floats) -> sparse.csr_array:
    """TF-IDF vectors, whose products are cosines."""
    vectors = rows.copy()
    lengths = np.sqrt(rows @ idf**2)
    vectors.data = idf[rows.indices] / np.repeat(np.maximum(lengths, 1e-6), np.diff(rows.indptr))
    return vectors


def _places(values: pa.Array, known: pa.Array) -> Ints:
    """-1 for a value that is not known."""
    return to_numpy(pc.index_in(values, known).fill_null(pa.scalar(-1, pa.int32())))


def _stem(word: str, known: set[str]) -> str:
    """A word counts as a shorter one that it only adds an ending to: "cancelled" as "cancel"."""
    for length in range(max(SHORTEST_STEM, len(word) - LONGEST_ENDING), len(word)):
        if word[:length] in known and not word[-1].isdigit():
            return _stem(word[:length], known)
    return word
