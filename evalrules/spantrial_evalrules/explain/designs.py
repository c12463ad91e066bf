"""What is set against what: two runs as their comparison weighs them, or one run's failures and passes."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from math import nan
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from spantrial_evalrules.compare.cases import pair_cases
from spantrial_evalrules.compare.late_scores import maturity
from spantrial_evalrules.compare.matching import Keyed, by_session
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.compare.series import Observed, Series
from spantrial_evalrules.compare.significance import Assessment, effect_over_cases
from spantrial_evalrules.compare.unpaired import part_of
from spantrial_evalrules.explain.contrast import TINY, Means, Observations, drop_z
from spantrial_evalrules.stats.arrays import Bools, Floats, Ints
from spantrial_evalrules.stats.clusters import Values, summarise
from spantrial_evalrules.stats.decision import Effect
from spantrial_evalrules.stats.sequential import sequential_p
from spantrial_evalrules.stats.unpaired import Scale, unpaired_effect
from spantrial_evalrules.verdict import RuleSpec

# A group stands out from a general drop only if it fell by this much more than the rest did.
CONCENTRATED_FROM = 1.25
RATE = Scale(pass_fail=True)


class Design(Protocol):
    """Masks have an entry for each conversation. One that the rule did not score has a weight of 0."""

    rule: RuleSpec
    seen: Observations
    threshold: float

    def sides(self, seen: Observations) -> Observations:
        """With `in_b` marking the conversations whose behaviour is set against the others'."""
        ...

    def against_rest(self, group: Means, rest: Means) -> Means:
        """For any number of groups: `a` is the mean that `b` would have if the group were nothing special."""
        ...

    def group_z(self, seen: Observations, members: Bools) -> float:
        """How far the group stands out from the rest of `seen`, for the worse."""
        ...

    def p_value(self, z: float) -> float:
        """One-sided."""
        ...

    def group_effect(self, members: Bools) -> Effect: ...

    def behaviour_effect(self, holds: Bools, within: Bools) -> Effect: ...


class TwoRuns:
    def __init__(self, assessed: Assessment, options: Options) -> None:
        self.measured, self.options, self.threshold = assessed.measured, options, assessed.threshold
        self.series = series = assessed.measured.series
        self.rule, self.significance = series.spec, assessed.significance
        self._offset = _count(series.a.run)
        parts = [
            _by_conversation(*each, series.scale) for each in zip(self._both, self._weights(), strict=True)
        ]
        value, weight = (np.concatenate(columns) for columns in zip(*parts, strict=True))
        in_b = np.arange(len(value)) >= self._offset
        self.seen = Observations(in_b, value, weight, self._units(in_b))

    def sides(self, seen: Observations) -> Observations:
        return seen

    def against_rest(self, group: Means, rest: Means) -> Means:
        return group._replace(a=self._expected(group.a, rest))

    def group_z(self, seen: Observations, members: Bools) -> float:
        group = seen.take(np.flatnonzero(members))
        rest = Means.of(seen.sums - group.sums)
        # What is expected of the group is known only as well as the rest shows it.
        known = rest.information / (rest.information + group.means().information + TINY)
        return drop_z(group, lambda a: self._expected(a, rest)) * float(np.sqrt(known))

    def p_value(self, z: float) -> float:
        if (found := self.measured.unpaired) and found.live:
            return sequential_p(z, found.samples.a, found.samples.b, self.options.level)
        return float(ndtr(-z))

    def group_effect(self, members: Bools) -> Effect:
        return self._effect(self.series, self._by_value(members))

    def behaviour_effect(self, holds: Bools, within: Bools) -> Effect:
        sides = zip(self._both, self._by_value(holds), strict=True)
        a, b = (replace(side, values=held * 1.0, sources=None) for side, held in sides)
        kept = list(map(np.logical_and, self._firsts, self._by_value(within)))
        return self._effect(replace(self.series, a=a, b=b, scale=RATE), kept)

    @property
    def _both(self) -> tuple[Observed, Observed]:
        return self.series.a, self.series.b

    @cached_property
    def _firsts(self) -> list[Bools]:
        return [_first_of_each(side.run.session[side.rows]) for side in self._both]

    def _by_value(self, marks: Bools) -> list[Bools]:
        parts = np.split(marks, [self._offset])
        return [part[side.run.session[side.rows]] for part, side in zip(parts, self._both, strict=True)]

    def _effect(self, series: Series, kept: Sequence[Bools]) -> Effect:
        part, level = replace(series, a=series.a.take(kept[0]), b=series.b.take(kept[1])), self.options.level
        if pairs := self.measured.pairs:
            return effect_over_cases(part, pair_cases(part, len(pairs.a.count)), self.options)
        assert self.measured.unpaired
        # The search has allowed for repeated looks already.
        return replace(part_of(self.measured.unpaired, part, kept, level), live=False).effect(level)

    def _expected(self, a: Floats, rest: Means) -> Floats:
        """The worst of no change, the rest's change in points, and the rest's change in proportion."""
        if self.series.scale.bounded or self.options.sign > 0:
            scaled = (rest.b - rest.a) * a / np.maximum(rest.a, TINY)
        else:  # a cost is measured down from the top of the scale
            scaled = (rest.b - rest.a) * (1 - a) / np.maximum(1 - rest.a, TINY)
        return np.clip(a + CONCENTRATED_FROM * np.minimum(np.minimum(rest.b - rest.a, scaled), 0), 0, 1)

    def _weights(self) -> Sequence[Floats]:
        if pairs := self.measured.pairs:
            shared = np.bincount(pairs.cases, minlength=len(pairs.a.count))
            return [shared[side.codes] / side.count[side.codes] for side in (pairs.a, pairs.b)]
        assert self.measured.unpaired
        return self.measured.unpaired.weights or [np.ones(len(side.rows)) for side in self._both]

    def _units(self, in_b: Bools) -> Ints:
        """A user who met both versions was not given one as a whole, so their conversations are units."""
        a, b = self.series.a.run, self.series.b.run
        if self.measured.pairs:
            return np.concatenate([by_session(run, run.case) for run in (a, b)])
        own = np.arange(len(in_b))
        if a.user is None or b.user is None:
            return own
        users = np.concatenate([a.user, b.user])
        met_both = np.isin(users, np.intersect1d(a.user, b.user))
        return np.where(met_both, users.max() + 1 + own, users)


class OneRun:
    """A conversation fails if any of its turns does. It counts once its scores have had the time to come."""

    def __init__(self, series: Series, options: Options) -> None:
        series, young, *_ = maturity(series)
        side, run = series.a, series.a.run
        self.too_recent = int(np.count_nonzero(young[0])) if young else 0
        side = side.where(~young[0][run.session]) if young else side
        self.rule, self.threshold, self._level = series.spec, 0.0, options.level
        value, turns = _by_conversation(side, np.ones(len(side.rows)), RATE)
        units = np.arange(len(value)) if run.user is None else run.user
        self.unit = "conversation" if run.user is None else "user"
        cases, declared = by_session(run, run.case), by_session(run, run.table.declared)
        if declared.any() and np.bincount(cases[declared]).max() > 1:
            units = np.where(declared, units.max() + 1 + cases, units)
            self.unit = "task" if run.table.trials else "case"
        self.seen = Observations(np.ones(len(value), bool), (value == 1) * 1.0, (turns > 0) * 1.0, units)
        self.failures = int(np.count_nonzero((turns > 0) & (value < 1)))
        self.passes = int(np.count_nonzero(turns)) - self.failures

    def by_conversation(self) -> "OneRun | None":
        """As if no conversations shared a task or a user; None if none do."""
        if np.bincount(self.seen.unit).max() == 1:
            return None
        other = copy(self)
        other.seen = replace(self.seen, unit=np.arange(len(self.seen)))
        return other

    def sides(self, seen: Observations) -> Observations:
        return replace(seen, in_b=seen.value < 1)

    def against_rest(self, group: Means, rest: Means) -> Means:
        return group._replace(a=rest.b, a_size=rest.b_size)

    def group_z(self, seen: Observations, members: Bools) -> float:
        return drop_z(replace(seen, in_b=members))

    def p_value(self, z: float) -> float:
        return float(ndtr(-z))

    def group_effect(self, members: Bools) -> Effect:
        return self.behaviour_effect(members, np.ones(len(members), bool))

    def behaviour_effect(self, holds: Bools, within: Bools) -> Effect:
        seen = self.sides(self.seen).of(holds).take(within & (self.seen.weight > 0))
        # A unit with both passes and failures is on both sides, as a user who met both versions is.
        a, b = (Values(s.value, np.arange(len(s)), s.unit) for s in map(seen.take, (~seen.in_b, seen.in_b)))
        return unpaired_effect(*summarise(a, b)[:2], RATE, self._level)


def outcomes(seen: Observations, holds: Bools) -> tuple[float, float]:
    """The mean value where it holds and where not. Sides are kept apart, so the version is no part of it."""
    sides = (replace(seen, in_b=holds).take(own).means() for own in (~seen.in_b, seen.in_b))
    known = [means for means in sides if means.information > TINY]
    if not known:
        return nan, nan
    without, held = np.average([means[:2] for means in known], 0, [means.information for means in known])
    return float(held), float(without)


def _count(run: Keyed) -> int:
    return int(run.session.max(initial=-1)) + 1


def _by_conversation(side: Observed, weights: Floats, scale: Scale) -> tuple[Floats, Floats]:
    """Each conversation's mean on a 0-1 scale, and its weight."""
    codes, count = side.run.session[side.rows], _count(side.run)
    total = np.bincount(codes, weights, count).astype(float)
    sums = np.bincount(codes, weights * (side.values - scale.low) / (scale.high - scale.low), count)
    return np.clip(sums / np.maximum(total, TINY), 0, 1), total


def _first_of_each(codes: Ints) -> Bools:
    first = np.zeros(len(codes), bool)
    first[np.unique(codes, return_index=True)[1]] = True
    return first
