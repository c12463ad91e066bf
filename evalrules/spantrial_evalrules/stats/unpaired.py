"""The effect between two samples of different traffic.

Pass rates get Newcombe's interval. Other values are put on a 0-1 scale and treated as a rate over a larger
sample, larger by as much as they vary less than passes and failures would. That keeps the interval's skew
near the ends of the scale, where a t interval raises false alarms on a small side.
"""

from dataclasses import dataclass
from math import hypot, nan, sqrt

from scipy.special import ndtr, ndtri, stdtr, stdtrit

from spantrial_evalrules.stats.decision import Effect, min_units
from spantrial_evalrules.stats.paired import UNSEEN_SQUARES
from spantrial_evalrules.stats.tables import mid_p

LEAST_DISPERSION = 1e-9


@dataclass(frozen=True)
class Sample:
    units: int = 0
    size: float = 0.0  # as many independent values as the units are worth
    mean: float = nan
    variance: float = 0.0  # of one such value


@dataclass(frozen=True)
class Scale:
    low: float = 0.0
    high: float = 1.0
    pass_fail: bool = False
    bounded: bool = True  # `low` is a value that can occur, and not only room below those seen


def unpaired_effect(
    a: Sample, b: Sample, scale: Scale, level: float, z: float | None = None, margin: float = 0
) -> Effect:
    """`z` replaces the interval's usual number of standard errors; `margin` widens it for other noise."""
    delta = b.mean - a.mean
    if min(a.units, b.units) < 2:
        return Effect(a_units=a.units, b_units=b.units, a_mean=a.mean, b_mean=b.mean, delta=delta)
    width = scale.high - scale.low
    unit_a, unit_b = (
        Sample(s.units, s.size, min(1, max(0, (s.mean - scale.low) / width)), s.variance / width**2)
        for s in (a, b)
    )
    if scale.pass_fail:
        sizes = safe_sizes = (a.size, b.size)
        p_value, z = 0.0, z or -float(ndtri(level / 2))
    else:
        varies = max(unit_a.variance, unit_b.variance) > LEAST_DISPERSION**2
        safe_sizes = _sizes_as_rates(unit_a, unit_b, unseen=1)
        sizes = _sizes_as_rates(unit_a, unit_b, unseen=0) if varies else safe_sizes
        p_value, freedom = _welch(unit_a, unit_b) if varies else (0.0, a.size + b.size - 2)
        z = z or -float(stdtrit(freedom, level / 2))
    n_a, n_b = round(sizes[0]), round(sizes[1])
    p_value = max(p_value, mid_p(round(unit_a.mean * n_a), n_a, round(unit_b.mean * n_b), n_b))
    below, above = (hypot(end * width, margin) for end in _newcombe(unit_a.mean, unit_b.mean, sizes, z))
    safe_below = _newcombe(unit_a.mean, unit_b.mean, safe_sizes, z)[0]
    if scale.bounded and safe_sizes[1] > b.units:
        # B counts as more values than it has units, yet a few units that fail outright may have been missed.
        missed = UNSEEN_SQUARES * (unit_b.mean / b.units) ** 2
        safe_below = max(safe_below, z * sqrt(unit_a.variance / a.size + unit_b.variance / b.size + missed))
    if margin:
        p_value = max(p_value, float(2 * ndtr(-z * abs(delta) / (below if delta > 0 else above))))
    return Effect(
        a_units=a.units,
        b_units=b.units,
        a_mean=a.mean,
        b_mean=b.mean,
        delta=delta,
        lower=delta - below,
        upper=delta + above,
        safe_lower=delta - hypot(safe_below * width, margin),
        p_value=p_value,
        enough=min(a.units, b.units) >= min_units(level),
    )


def _sizes_as_rates(a: Sample, b: Sample, unseen: int) -> tuple[float, float]:
    """`unseen` counts values of the widest spread that the samples might have missed."""
    middle = (a.mean + b.mean) / 2
    seen = widest = unseen * middle * (1 - middle)
    for side in (a, b):
        seen += (side.size - 1) * side.variance
        widest += (side.size - 1) * side.mean * (1 - side.mean)

    def size(side: Sample) -> float:
        own = side.variance / (side.mean * (1 - side.mean)) if 0 < side.mean < 1 else 0
        return side.size / min(1, max(own, seen / widest if widest > 0 else 1, LEAST_DISPERSION))

    return size(a), size(b)


def _welch(a: Sample, b: Sample) -> tuple[float, float]:
    """The p-value and its degrees of freedom. A side that varies less than both do may only be lucky."""
    pooled = ((a.size - 1) * a.variance + (b.size - 1) * b.variance) / (a.size + b.size - 2)
    noise_a, noise_b = max(a.variance, pooled) / a.size, max(b.variance, pooled) / b.size
    freedom = (noise_a + noise_b) ** 2 / (noise_a**2 / (a.size - 1) + noise_b**2 / (b.size - 1))
    return float(2 * stdtr(freedom, -abs(b.mean - a.mean) / sqrt(noise_a + noise_b))), freedom


def _newcombe(a: float, b: float, sizes: tuple[float, float], z: float) -> tuple[float, float]:
    """How far the interval of b - a reaches below and above it."""
    (a_low, a_high), (b_low, b_high) = wilson(a, sizes[0], z), wilson(b, sizes[1], z)
    return hypot(b - b_low, a_high - a), hypot(b_high - b, a - a_low)


def wilson(rate: float, size: float, z: float) -> tuple[float, float]:
    centre = (rate * size + z**2 / 2) / (size + z**2)
    reach = z * sqrt(rate * (1 - rate) * size + z**2 / 4) / (size + z**2)
    return centre - reach, centre + reach
