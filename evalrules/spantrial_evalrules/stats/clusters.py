"""How many independent values two samples are worth, when a session's turns or a user's sessions agree.

Two estimates are made, and the more cautious is used. One takes a common correlation within sessions and
one within users, which stays steady when a few users have most of the traffic. The other sums each unit's
own residuals, which catches a single unit that is unlike the rest.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spantrial_evalrules.stats.arrays import Bools, Floats, Ints, dot
from spantrial_evalrules.stats.unpaired import Sample

# What is assumed where the data show nothing, as when no turn failed. Each counts as one more group.
PRIOR_WITHIN_SESSIONS, PRIOR_WITHIN_USERS = 1.0, 0.5
TYPICAL_CORRELATION = 0.1  # only sets how much more a large group tells than a small one
FEW_GROUPS_MARGIN = 3  # an estimate from k groups is raised by this many k-ths


class Values(NamedTuple):
    """One side's values. All arrays but `users` have one entry for each."""

    values: Floats
    sessions: Ints  # small non-negative codes
    users: Ints | None = None  # by session code, in codes that both sides share
    weights: Floats | None = None
    sources: Ints | None = None  # equal for copies of one verdict; else 0


class Samples(NamedTuple):
    a: Sample
    b: Sample
    by_user: bool = False  # the units are users, and not sessions


def summarise(a: Values, b: Values) -> Samples:
    sides = _Side(a), _Side(b)
    variances = [side.weight_squares for side in sides]  # of each mean, if one value's is 1
    own = [dot(side.residuals, side.residuals) * side.has_turns for side in sides]
    units, by_user, within_users = [len(side.turns) for side in sides], False, 0.0
    if a.users is not None and b.users is not None and all(units):
        users = _Users(sides, a.users, b.users)
        within_users, own, by_user = users.correlation, users.own_variances(), users.are_the_units
        variances = [
            v + within_users * pairs for v, pairs in zip(variances, users.pair_weights(), strict=True)
        ]
        units = [int(np.count_nonzero(count)) for count in users.sessions] if by_user else units
    groups = ((side.sums, side.squares, side.squares, side.turns) for side in sides if side.has_turns)
    within_sessions = max(_correlation(groups, PRIOR_WITHIN_SESSIONS), within_users)
    reused = _reuse_variances(sides) if a.sources is not None or b.sources is not None else (0.0, 0.0)

    def sample(at: int) -> Sample:
        side = sides[at]
        if not units[at]:
            return Sample()
        size = 1 / (variances[at] + within_sessions * (dot(side.shares, side.shares) - side.weight_squares))
        if seen := max(own[at], side.variance / size if reused[at] else 0) + reused[at]:
            size = max(min(size, side.variance / seen), 1.0)
        variance = side.variance * size / (size - 1) if size > 1 else 0.0
        return Sample(units[at], float(size), side.mean, float(variance))

    return Samples(sample(0), sample(1), by_user)


class _Side:
    """One side's sums, for each session that has a value."""

    def __init__(self, given: Values) -> None:
        count = len(given.values)
        share = 1 / max(count, 1)
        weights = np.full(count, share) if given.weights is None else given.weights / given.weights.sum()
        self.mean = float(np.average(given.values, weights=given.weights)) if count else np.nan
        deviations = given.values - self.mean
        self.weights, self.weighted, self.sources = weights, weights * deviations, given.sources
        self.weight_squares = dot(weights, weights)
        self.variance = dot(self.weighted, self.weighted) / (self.weight_squares or 1)
        turns = np.bincount(given.sessions)
        self.has_turns = bool(turns.max(initial=0) > 1)
        self.codes = np.flatnonzero(turns) if self.has_turns else given.sessions
        present = slice(None) if self.has_turns and len(self.codes) == len(turns) else self.codes
        self.turns = turns[present]

        def by_session(values: Floats) -> Floats:
            if not self.has_turns:
                return values
            return np.bincount(given.sessions, values)[present].astype(float, copy=False)

        self.sums, self.squares = by_session(deviations), by_session(deviations**2)
        if given.weights is None:
            self.shares, self.residuals = self.turns * share, self.sums * share
        else:
            self.shares, self.residuals = by_session(weights), by_session(self.weighted)


class _Users:
    """The same sums for each user, where users come back."""

    def __init__(self, sides: tuple[_Side, _Side], a_users: Ints, b_users: Ints) -> None:
        self._sides, self._codes = sides, (a_users[sides[0].codes], b_users[sides[1].codes])
        self._size = max(codes.max() for codes in self._codes) + 1
        self.sessions = [np.bincount(codes, minlength=self._size) for codes in self._codes]
        self._shares = [self._sum(at, side.shares) for at, side in enumerate(sides)]
        self._on_both: Bools = (self.sessions[0] > 0) & (self.sessions[1] > 0)
        total = self.sessions[0] + self.sessions[1]
        alone = total[~self._on_both]
        self.are_the_units = bool(alone.max(initial=0) > 1 and 2 * alone.sum() >= total.sum())
        self.correlation = _correlation(map(self._groups, range(2)), PRIOR_WITHIN_USERS) * (total.max() > 1)

    def pair_weights(self) -> list[float]:
        """For each side, the weight of pairs of one user's sessions.

        A user with as much of A's traffic as of B's moves both means alike, so those pairs cancel.
        """
        pairs = [
            max((dot(u, u) - dot(s.shares, s.shares)), 0)
            for u, s in zip(self._shares, self._sides, strict=True)
        ]
        left = max(1 - 2 * dot(self._shares[0], self._shares[1]) / sum(pairs), 0) if sum(pairs) else 0
        return [float(left * each) for each in pairs]

    def own_variances(self) -> list[float]:
        """From the residuals of each user, or of each session where the user met both versions."""
        found = []
        for at, side in enumerate(self._sides):
            shared = side.residuals[self._on_both[self._codes[at]]]
            residuals, shares = (
                self._sum(at, side.residuals)[~self._on_both],
                self._shares[at][~self._on_both],
            )
            # A large user pulls the mean their way, which hides that share of their residual.
            found.append(dot(shared, shared) + dot(residuals**2, 1 / np.maximum(1 - shares, 0.01)))
        return found if max(count.max() for count in self.sessions) > 1 else [0.0, 0.0]

    def _groups(self, at: int) -> tuple[Floats, Floats, Floats, Ints]:
        side = self._sides[at]
        means = side.sums / side.turns
        sums = (self._sum(at, values) for values in (means, means**2, side.squares / side.turns))
        return next(sums), next(sums), next(sums), self.sessions[at]

    def _sum(self, at: int, values: Floats) -> Floats:
        return np.bincount(self._codes[at], values, self._size).astype(float, copy=False)


def _correlation(groups: Iterable[tuple[Floats, Floats, Floats, Ints]], prior: float) -> float:
    """Between two members of one group.

    Each group has the sum of its members' deviations, the sum of their squares, the sum of the members'
    variances, and their number.
    """
    covariance = variance = variance_squares = 0.0
    for columns in groups:
        is_several = columns[3] > 1
        several = slice(None) if is_several.all() else np.flatnonzero(is_several)
        sums, squares, variances, members = (column[several] for column in columns)
        weights = ((members - 1) / (TYPICAL_CORRELATION * members + 1)) ** 2 / members
        covariance += dot(weights, (sums**2 - squares) / (members - 1))
        variance += dot(weights, variances)
        variance_squares += dot(weights**2, variances**2)
    if not variance_squares:
        return prior
    informative = variance**2 / variance_squares  # where failures are rare, about the groups that have one
    estimate = (informative * max(covariance / variance, 0) + prior) / (informative + 1)
    return min(estimate * (1 + FEW_GROUPS_MARGIN / informative), 1.0)


def _reuse_variances(sides: tuple[_Side, _Side]) -> tuple[float, float]:
    """What copies of one verdict add to each mean's variance. Copies on both sides cancel."""
    sources = [np.zeros(len(s.weighted), np.int64) if s.sources is None else s.sources for s in sides]
    keys, codes = np.unique(np.concatenate(sources), return_inverse=True)
    split = len(sources[0])
    signed = np.concatenate([-sides[0].weighted, sides[1].weighted])
    total, of_a = (
        np.bincount(codes, signed),
        np.bincount(codes[:split], -sides[0].weighted, len(keys)),
    )
    excess = np.maximum(total**2 - np.bincount(codes, signed**2), 0) * (keys != 0)
    mostly_a = np.abs(of_a) > np.abs(total - of_a)
    # As with a large user, many copies pull the mean their way.
    shares = [
        np.bincount(own, s.weights, len(keys)) for own, s in zip(np.split(codes, [split]), sides, strict=True)
    ]
    excess /= np.maximum(1 - np.where(mostly_a, *shares), 0.01) ** 2
    return float(excess[mostly_a].sum()), float(excess[~mostly_a].sum())
