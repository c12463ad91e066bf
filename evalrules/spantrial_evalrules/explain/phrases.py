"""Stock phrases in answers: found as runs of three words, then widened to all that their answers share."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from spantrial_evalrules.explain.facts import FEWEST_HOLDERS
from spantrial_evalrules.explain.source import Fact
from spantrial_evalrules.explain.terms import split_words
from spantrial_evalrules.stats.arrays import Ints

WORDS, MOST_WORDS = 3, 20
# Punctuation, emoji and ids. Classes such as \pL would take RE2 a second to compile.
BETWEEN_WORDS = r"(?:[[:punct:]\s¡-¿\x{2000}-\x{303f}\x{ff00}-\x{ff20}\x{1f000}-\x{1faff}]|\S*\d\S*)*"
SHARED_BY = 0.9  # of the uses of the three words


class Phrases:
    def __init__(self, count: int, places: Ints, answers: pa.Array) -> None:
        """`places` says which of `count` conversations each answer is from."""
        self._answers, self._words = answers, split_words(answers, ids=r"\pN")
        text, code = self._words.text, self._words.code.astype(np.int64)
        self._starts = np.flatnonzero(text[WORDS - 1 :] == text[: 1 - WORDS])
        size = len(self._words.spellings)
        runs = (code[self._starts] * size + code[self._starts + 1]) * size + code[self._starts + 2]
        # Most runs are rare, and sorting finds the others far sooner than hashing them all would.
        distinct, uses = np.unique(runs, return_counts=True)
        found = pc.is_in(pa.array(runs), pa.array(distinct[uses >= FEWEST_HOLDERS]))
        common = found.to_numpy(zero_copy_only=False)
        coded = pc.dictionary_encode(pa.array(runs[common]))
        self._starts, self._runs = self._starts[common], coded.indices.to_numpy()
        entries = np.ones(len(self._runs), bool), (places[text[self._starts]], self._runs)
        self.members = sparse.csc_array(entries, (count, len(coded.dictionary))).astype(np.float32)

    def fact(self, column: int) -> Fact:
        """Its subject is the phrase as an answer has it, and its detail a pattern that finds it."""
        text, code = self._words.text, self._words.code
        starts, length = self._starts[self._runs == column], WORDS
        fewest = SHARED_BY * len(starts)
        for backwards in False, True:
            while length < MOST_WORDS:
                beside = np.clip(starts - 1 if backwards else starts + length, 0, len(code) - 1)
                fits = (text[beside] == text[starts]) & (
                    beside == (starts - 1 if backwards else starts + length)
                )
                fits &= code[beside] == np.bincount(code[beside], fits).argmax()
                if fits.sum() < fewest:
                    break
                starts, length = starts[fits] - backwards, length + 1
        words = self._words.spellings.take(code[starts[0] : starts[0] + length]).to_pylist()
        pattern = "(?i)" + BETWEEN_WORDS.join(word.replace("'", "['’]") for word in words)
        found = pc.extract_regex(self._answers.take([text[starts[0]]]), f"(?P<phrase>{pattern})")[0].as_py()
        return Fact("phrase", re.sub(r"\d+", "#", found["phrase"]) if found else " ".join(words), pattern)
