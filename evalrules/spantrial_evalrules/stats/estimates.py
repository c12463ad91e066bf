"""A mean or a quantile with its interval, and the difference and the ratio of two.

Two intervals are combined by Zou and Donner's method of variance estimates recovery, which keeps their skew.
"""

from math import ceil, exp, floor, hypot, inf, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrik, ndtr

from spantrial_evalrules.stats.arrays import Floats
from spantrial_evalrules.stats.paired import UNSEEN_SQUARES
from spantrial_evalrules.stats.unpaired import Sample

LONGEST_REACH = 50.0  # on the log scale; an interval this wide says nothing


class Estimate(NamedTuple):
    value: float = nan
    low: float = nan
    high: float = nan

    def widened(self, margin: float) -> "Estimate":
        value = self.value
        low, high = value - hypot(value - self.low, margin), value + hypot(self.high - value, margin)
        return Estimate(value, max(low, 0), high)


class Distribution:
    """Weighted values that are not negative."""

    def __init__(self, values: Floats, weights: Floats | None = None) -> None:
        if weights is not None and not weights.all():
            values, weights = values[weights > 0], weights[weights > 0]
        order = np.argsort(values)
        self._values = values[order]
        self._below = np.cumsum(np.ones(len(values)) if weights is None else weights[order])

    def quantile(self, share: float) -> float:
        """Past the sample's ends, nothing is known."""
        if not 0 < share <= 1:
            return 0.0 if share <= 0 else inf
        return float(self._values[np.searchsorted(self._below, share * self._below[-1] * (1 - 1e-12))])

    def estimate(self, share: float, size: float, z: float, margin: float = 0) -> Estimate:
        """The order statistics that bound a quantile in `size` independent values.

        `margin` is further noise in the share of values that lie below it.
        """
        tail = float(ndtr(-z))
        first, last = (np.nan_to_num(bdtrik(chance, size, share)) for chance in (tail, 1 - tail))
        first = floor(first) + 1 if (1 - share) ** size <= tail else 0
        last = ceil(last) + 1 if share**size <= tail else inf
        low, high = share - hypot(first / size - share, margin), share + hypot(last / size - share, margin)
        at_the_top = last <= ceil(size) and not margin
        return Estimate(*map(self.quantile, (share, low, min(high, 1) if at_the_top else high)))

    @property
    def beyond_the_top(self) -> float:
        """A generous guess at a quantile that the sample is too small to bound."""
        return self.quantile(1) ** 2 / (self.quantile(0.5) or nan)


def positive_mean(own: Sample, other: Sample, z: float) -> Estimate:
    """On the log scale, as suits costs and times. A side that varies less than both do may only be lucky."""
    if not own.mean:
        return Estimate(0.0, 0.0, other.mean * z * sqrt(UNSEEN_SQUARES) / own.units)
    sides = [side for side in (own, other) if side.mean]
    pooled = sum(s.size * s.variance / s.mean**2 for s in sides) / sum(s.size for s in sides)
    noise = max(own.variance / own.mean**2, pooled) / own.size
    below, above = (min(z * sqrt(noise + more), LONGEST_REACH) for more in (0, UNSEEN_SQUARES / own.units**2))
    return Estimate(own.mean, own.mean * exp(-below), own.mean * exp(above))


def difference(a: Estimate, b: Estimate) -> Estimate:
    delta = b.value - a.value
    return Estimate(
        delta,
        delta - hypot(b.value - b.low, a.high - a.value),
        delta + hypot(b.high - b.value, a.value - a.low),
    )


def ratio(a: Estimate, b: Estimate) -> Estimate:
    """`b` over `a`."""
    inverse = _lowest_ratio(b, a)
    return Estimate(
        b.value / a.value if a.value else nan, _lowest_ratio(a, b), 1 / inverse if inverse else inf
    )


def _lowest_ratio(a: Estimate, b: Estimate) -> float:
    """The r at which the interval of b - r * a just reaches 0."""
    room, product = b.low * (2 * b.value - b.low), a.value * b.value
    if room <= 0 or a.high == inf:
        return 0.0
    divisor = product + sqrt(max(product**2 - room * a.high * (2 * a.value - a.high), 0))
    return room / divisor if divisor else inf
