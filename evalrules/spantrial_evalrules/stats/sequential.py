"""An unpaired effect that stays valid however often it is looked at.

The boundary is the normal mixture of Waudby-Smith et al., "Time-uniform central limit theory and asymptotic
confidence sequences". Its clock is the harmonic size of the two samples, so either side may stop growing.
"""

from dataclasses import replace
from math import exp, log, sqrt

from scipy.special import ndtri

from spantrial_evalrules.stats.decision import Effect
from spantrial_evalrules.stats.unpaired import Sample, Scale, unpaired_effect

BURN_IN = 30  # units a side; the boundary is asymptotic
TIGHTEST_AT = 500  # units a side
MARGIN_FOR_LOOKS = 1.3  # each new period is a fresh chance for an unusual one


def sequential_effect(a: Sample, b: Sample, scale: Scale, level: float, margin: float = 0) -> Effect:
    if not (a.units and b.units):
        return unpaired_effect(a, b, scale, level)
    effect = unpaired_effect(a, b, scale, level, boundary(clock(a, b), level), margin * MARGIN_FOR_LOOKS)
    p_value = sequential_p(float(ndtri(effect.p_value / 2)), a, b, level)
    return replace(effect, p_value=p_value, enough=min(a.units, b.units) >= BURN_IN)


def sequential_p(z: float, a: Sample, b: Sample, level: float) -> float:
    """The two-sided p-value of `z` standard errors, valid at every look."""
    spread = _spread(clock(a, b), level)
    return min(sqrt(1 + spread) * exp(-(z**2) * spread / (2 * (1 + spread))), 1.0)


def clock(a: Sample, b: Sample) -> float:
    return 2 / (1 / a.size + 1 / b.size)


def boundary(size: float, level: float) -> float:
    """The standard errors that an interval needs after `size` values a side."""
    spread = _spread(size, level)
    return sqrt((1 + 1 / spread) * (log(1 + spread) - 2 * log(level)))


def _spread(size: float, level: float) -> float:
    return size * (-2 * log(level) + log(1 - 2 * log(level))) / TIGHTEST_AT


def grown(sample: Sample, more: int) -> Sample:
    """The sample after `more` sessions like those seen."""
    return replace(sample, units=sample.units + more, size=sample.size * (1 + more / sample.units))
