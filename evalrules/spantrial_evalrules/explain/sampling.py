"""The conversations that a search reads, where there are too many to read them all."""

import numpy as np

from spantrial_evalrules.explain.contrast import Observations
from spantrial_evalrules.stats.arrays import Bools, Ints

# A run is in the order of the store, which reads a few stretches far sooner than scattered rows.
STRETCHES = 16


def sample(seen: Observations, eligible: Bools, size: int, *, paired: bool) -> Ints:
    """About `size` of them, in order, evenly spread over each run. A small side is kept whole."""
    a, b = np.flatnonzero(eligible & ~seen.in_b), np.flatnonzero(eligible & seen.in_b)
    if len(a) + len(b) <= size:
        return np.concatenate([a, b])
    if paired:
        cases = seen.unit[_stretches(a, size * len(a) // (len(a) + len(b)))]
        a, b = (side[np.isin(seen.unit[side], cases)] for side in (a, b))
    quotas = max(size // 2, size - len(b)), max(size // 2, size - len(a))
    return np.concatenate([_stretches(a, quotas[0]), _stretches(b, quotas[1])])


def _stretches(numbers: Ints, size: int) -> Ints:
    place_in_stretch = np.arange(len(numbers)) * STRETCHES % max(len(numbers), 1)
    return numbers[place_in_stretch < size]
