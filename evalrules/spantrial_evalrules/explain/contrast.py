"""The one test of the search: is B's mean below what A's leads one to expect?

It is a likelihood-ratio test of two rates, which keeps its level far into the tail for small groups, uneven
splits and rates near 0 or 1. Each side counts as the independent values that it is worth, by Rao and Scott's
correction from the residuals of whole units. That also covers pairs, whose residuals cancel, and scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from spantrial_evalrules.stats.arrays import Bools, Floats, Ints, dot

TINY = 1e-12
_STEPS = np.linspace(0, 1.5, 151)  # from A's mean towards B's, in search of the likeliest null


@dataclass(frozen=True)
class Observations:
    """All arrays have one entry for each conversation."""

    in_b: Bools
    value: Floats  # from 0 to 1; higher is better
    weight: Floats  # in its side's mean
    unit: Ints  # what was given a version as a whole: the case, the user or the conversation

    def __len__(self) -> int:
        return len(self.value)

    def take(self, at: Bools | Ints) -> "Observations":
        return Observations(self.in_b[at], self.value[at], self.weight[at], self.unit[at])

    def of(self, value: Bools | Floats) -> "Observations":
        return replace(self, value=value.astype(float))

    def columns(self) -> Floats:
        """What `Means.of` needs summed."""
        parts = self.weight, self.weight * self.value, self.weight**2
        return np.stack([part * side for side in (~self.in_b, self.in_b) for part in parts], axis=1)

    @cached_property
    def sums(self) -> Floats:
        """Of `columns`."""
        b_weight = self.weight * self.in_b
        sides = self.weight - b_weight, b_weight
        return np.array([each for w in sides for each in (w.sum(), dot(w, self.value), dot(w, w))])

    def means(self) -> "Means":
        return Means.of(self.sums)


class Means(NamedTuple):
    """Of one set of conversations, or of many sets at once."""

    a: Floats
    b: Floats
    a_size: Floats  # as many values of equal weight
    b_size: Floats

    @classmethod
    def of(cls, sums: Floats) -> "Means":
        # A difference of sums leaves a residue where nothing is left.
        a_weight, a_sum, a_squares, b_weight, b_sum, b_squares = np.where(sums.T > 1e-9, sums.T, 0)
        a, b = np.clip(a_sum / (a_weight + TINY), 0, 1), np.clip(b_sum / (b_weight + TINY), 0, 1)
        sides = (a_weight, a_squares), (b_weight, b_squares)
        sizes = (weight**2 / np.where(squares > 0, squares, np.inf) for weight, squares in sides)
        return cls(a, b, *sizes)

    @property
    def information(self) -> Floats:
        return self.a_size * self.b_size / (self.a_size + self.b_size + TINY)

    def rough_z(self) -> Floats:
        """Of a drop, as if conversations were independent. It only chooses what is worth the full test."""
        middle = (self.a * self.a_size + self.b * self.b_size) / (self.a_size + self.b_size + TINY)
        return np.asarray((self.a - self.b) * np.sqrt(self.information / (middle * (1 - middle) + 1e-6)))


def sums_by_column(members: sparse.sparray, columns: Floats) -> Floats:
    """`members` has a row for each conversation and a column for each set of them."""
    return np.asarray(members.T @ columns)


def drop_z(seen: Observations, expected: Callable[[Floats], Floats] = lambda a: a) -> float:
    """In standard errors, how far B's mean is below `expected(A's mean)`; 0 if it is not."""
    a, b, a_size, b_size = means = seen.means()
    if not means.information > TINY or (gap := expected(a) - b) <= 1e-9:
        return 0.0
    a_null = np.clip(a - gap * _STEPS, TINY, 1 - TINY)
    b_null = np.clip(expected(a_null), TINY, 1 - TINY)
    deviances = 2 * (a_size * _divergence(a, a_null) + b_size * _divergence(b, b_null))
    best = int(deviances.argmin())
    null = np.where(seen.in_b, b_null[best], a_null[best])
    shares = seen.weight / np.bincount(seen.in_b, seen.weight)[seen.in_b.astype(int)]
    residuals = np.bincount(seen.unit, np.where(seen.in_b, shares, -shares) * (seen.value - null))
    if_independent = dot(shares**2, seen.value * (1 - null) ** 2 + (1 - seen.value) * null**2)
    return float(np.sqrt(max(deviances[best], 0) * if_independent / (dot(residuals, residuals) + TINY**2)))


def _divergence(seen: Floats, null: Floats) -> Floats:
    return np.asarray(rel_entr(seen, null) + rel_entr(1 - seen, 1 - null))
