"""The unpaired design: two samples of different traffic, with time and returning users allowed for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot, sqrt

import numpy as np
from scipy.special import ndtri

from spantrial_evalrules.compare.series import Observed, Series
from spantrial_evalrules.report.results import Timing
from spantrial_evalrules.stats.arrays import Bools, Floats, Ints
from spantrial_evalrules.stats.clusters import Samples, Values, summarise
from spantrial_evalrules.stats.decision import Effect
from spantrial_evalrules.stats.periods import Overlap, Sessions, Variation, overlap, variation
from spantrial_evalrules.stats.sequential import grown, sequential_effect
from spantrial_evalrules.stats.unpaired import Sample, Scale, unpaired_effect

# An overlap is more than a rolling deploy from this share of what a full one would tell.
LONG_OVERLAP = 0.1
# A brief one is used if it gives the narrower interval, or tells this much and there is no history to go by.
USEFUL_INFORMATION = 100
# A random split switches version 8 times as often as this. Far fewer switches are turns taken, not a split.
SWITCHES_PER_INFORMATION, FEWEST_SWITCHES = 0.25, 10


@dataclass(frozen=True)
class Unpaired:
    samples: Samples
    scale: Scale
    live: bool
    timing: Timing | None = None
    variation: Variation = Variation(0.0, 0.0)  # noqa: RUF009
    outside: tuple[int, int] = (0, 0)  # each side's conversations from periods that the other lacks
    b_alone: Bools | None = None  # of B's values, those from such periods since the two first ran together
    weights: tuple[Floats, Floats] | None = None  # of each side's values, unless all are equal

    def effect(self, level: float, more_a: int = 0, more_b: int = 0) -> Effect:
        """With `more_a` and `more_b`, as it would be after that many more units like these."""
        a, b = (
            grown(s, more) if more else s for s, more in zip(self.samples[:2], (more_a, more_b), strict=True)
        )
        test = sequential_effect if self.live else unpaired_effect
        return test(a, b, self.scale, level, margin=self.variation.margin)


def unpaired(series: Series, level: float, strata: tuple[Ints, Ints] | None = None) -> Unpaired:
    """`strata` has a code for each value, and gives both sides the same mix of those too."""
    sides = series.a, series.b
    weights: list[Floats] = [np.ones(len(side.rows)) for side in sides]
    found = Unpaired(Samples(Sample(), Sample()), series.scale, series.live)
    a, b = map(_sessions, map(_centred, sides, strata) if strata else sides)
    if a and b:
        shared, ideal = overlap(a[0], b[0]), 1 / (1 / len(a[0].start) + 1 / len(b[0].start))
        mixed = shared.switches >= max(
            min(FEWEST_SWITCHES, ideal), SWITCHES_PER_INFORMATION * shared.information, 2
        )
        side_by_side = mixed and shared.information >= LONG_OVERLAP * ideal
        side_by_side |= series.b.run.randomised and shared.information > 0
        if not side_by_side:
            history = variation(a[0], b[0], level)
            side_by_side = mixed and _overlap_tells_more(series, shared, ideal, history, level)
            found = replace(found, timing="before_after", variation=history)
        if side_by_side:
            weights = [shared.a_weights[a[1]], shared.b_weights[b[1]]]
            outside = (int((shared.a_weights == 0).sum()), int((shared.b_weights == 0).sum()))
            found = replace(found, timing="side_by_side", variation=Variation(0.0, 0.0), outside=outside)
            if outside[1]:
                since = b[0].start > b[0].start[shared.b_weights > 0].min(initial=np.inf)
                found = replace(found, b_alone=(since & (shared.b_weights == 0))[b[1]])
    if strata:
        weights = _same_mix(weights, strata)
    equal = found.timing != "side_by_side" and not strata
    a_values, b_values = (_values(side, None if equal else w) for side, w in zip(sides, weights, strict=True))
    return replace(
        found, samples=summarise(a_values, b_values), weights=None if equal else (weights[0], weights[1])
    )


def equally_weighted(series: Series) -> Unpaired:
    """With no regard to time."""
    return Unpaired(summarise(_values(series.a, None), _values(series.b, None)), series.scale, series.live)


def part_of(whole: Unpaired, part: Series, kept: Sequence[Bools], level: float) -> Unpaired:
    """Some of the values of `whole`, which `kept` marks on each side, over the same periods."""
    if whole.timing == "before_after":  # a part varies between periods in its own way
        return unpaired(part, level)
    a, b = (None, None) if whole.weights is None else map(np.compress, kept, whole.weights)
    return Unpaired(summarise(_values(part.a, a), _values(part.b, b)), part.scale, part.live)


def _centred(side: Observed, strata: Ints) -> Observed:
    """Periods that differ only in their mix of strata then look alike."""
    means = np.bincount(strata, side.values) / np.maximum(np.bincount(strata), 1)
    return replace(side, values=side.values - means[strata])


def _sessions(side: Observed) -> tuple[Sessions, Ints] | None:
    """Those that have a value, and for each value its place among them. None without times."""
    run = side.run
    if run.start is None or run.start_rank is None or not len(side.rows):
        return None
    codes = run.session[side.rows]
    turns = np.bincount(codes, minlength=len(run.start))
    sums = np.bincount(codes, side.values, len(run.start)).astype(float, copy=False)
    if turns.all():
        return Sessions(run.start, run.start_rank, turns, sums), codes
    has = turns > 0
    return Sessions(run.start[has], run.start_rank[has], turns[has], sums[has]), (np.cumsum(has) - 1)[codes]


def _overlap_tells_more(
    series: Series, shared: Overlap, ideal: float, history: Variation, level: float
) -> bool:
    if not history.history_hours:
        return shared.information >= USEFUL_INFORMATION
    reach = -float(ndtri(level / 2)) * float(series.a.values.std())
    return reach / sqrt(shared.information or 1e-9) < hypot(reach / sqrt(ideal), history.margin)


def _same_mix(weights: list[Floats], strata: tuple[Ints, Ints]) -> list[Floats]:
    """Mantel and Haenszel's weights: a stratum counts for as much as it can tell."""
    size = max(codes.max(initial=0) for codes in strata) + 1
    a, b = (np.bincount(codes, each, size) for codes, each in zip(strata, weights, strict=True))
    total = np.maximum(a + b, 1e-9)
    return [weights[0] * (b / total)[strata[0]], weights[1] * (a / total)[strata[1]]]


def _values(side: Observed, weights: Floats | None) -> Values:
    if weights is not None and not weights.all():
        side, weights = side.take(weights > 0), weights[weights > 0]
    return Values(side.values, side.run.session[side.rows], side.run.user, weights, side.sources)
