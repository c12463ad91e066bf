"""Lining two runs up: which rows are the same trace, the same case and the same turn."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from spantrial_evalrules.report.results import Coverage
from spantrial_evalrules.runs.table import RunTable
from spantrial_evalrules.stats.arrays import Bools, Floats, Ints

T = TypeVar("T", bound=np.generic)

FEWEST_PEOPLE = 6
COMMON_FROM = 3  # conversations with one opening, from which they may be unrelated
MIXER = 2654435769  # odd, so that multiplying a key by it loses none of its bits
PAIRED_FROM = 0.8  # the share of the smaller run that shared cases must cover


@dataclass(frozen=True)
class Keyed:
    """A run with its keys as small codes, which both runs share but for `session`."""

    table: RunTable
    case: Ints
    pair: Ints  # a trace that is in both runs pairs with itself, any other by its turn
    session: Ints
    shared: Bools  # the trace is in both runs
    eligible: Bools | None = None  # the rows that may be compared; None for all
    # The rest have one entry for each session code.
    user: Ints | None = None  # None where nobody comes back
    start: Floats | None = None
    start_rank: Ints | None = None  # among the sessions of both runs; equal starts have one rank

    @property
    def randomised(self) -> bool:
        return self.eligible is not None


@dataclass(frozen=True)
class Match:
    a: Keyed
    b: Keyed
    cases: int  # more than any code
    pairs: int
    coverage: Coverage
    same_traces: bool
    cases_cover: bool  # enough of A and the rest of B for a paired design
    declared: bool  # most of the shared cases were named

    @property
    def live(self) -> bool:
        return self.a.table.live or self.b.table.live


def match(a: RunTable, b: RunTable) -> Match:
    if a.replay or b.replay:
        a, b = _by_whole_conversation(a), _by_whole_conversation(b)
    a_case, b_case, cases = _joint_codes(a.case, b.case)
    single_turns = np.array_equal(a.turn, a.case) and np.array_equal(b.turn, b.case)
    a_pair, b_pair, pairs = (a_case, b_case, cases) if single_turns else _joint_codes(a.turn, b.turn)
    a_shared, b_shared = np.zeros(len(a), bool), np.zeros(len(b), bool)
    if _has_repeats(np.concatenate([a.trace, b.trace])):
        _, in_a, in_b = np.intersect1d(a.trace, b.trace, assume_unique=True, return_indices=True)
        a_shared[in_a] = b_shared[in_b] = True
        a_pair, b_pair = a_pair.copy(), b_pair.copy()
        a_pair[in_a] = b_pair[in_b] = pairs + np.arange(len(in_a))
        pairs += len(in_a)
    both = int(np.minimum(np.bincount(a_pair, minlength=pairs), np.bincount(b_pair, minlength=pairs)).sum())

    rest = b_case[~b_shared]
    in_both = (np.bincount(a_case, minlength=cases) > 0) & (np.bincount(rest, minlength=cases) > 0)
    covered = in_both[a_case]
    smaller = covered if len(a) <= len(rest) else in_both[rest]
    keyed = Keyed(a, a_case, a_pair, _sessions(a), a_shared), Keyed(b, b_case, b_pair, _sessions(b), b_shared)
    keyed = _with_starts(*_with_users(*_within_split(*keyed)))
    cases_cover = bool(smaller.sum() >= PAIRED_FROM * len(smaller) - 1e-9)
    declared = bool(2 * a.declared[covered].sum() > covered.sum())
    return Match(
        *keyed,
        cases=cases,
        pairs=pairs,
        coverage=Coverage(both, len(a) - both, len(b) - both),
        same_traces=bool(a_shared.all() and b_shared.all()),
        cases_cover=cases_cover
        and not keyed[1].randomised
        and (declared or _same_script(*keyed, in_both, both)),
        declared=declared,
    )


def _by_whole_conversation(table: RunTable) -> RunTable:
    """A replay repeats every turn, so conversations that only open alike, as with "Hi", are different cases.

    The key of a last turn stands for all that the user said, and a replay's is that of its original.
    """
    sessions = _sessions(table)
    last = np.zeros(sessions.max(initial=-1) + 1, np.intp)
    last[sessions] = np.arange(len(table))
    case = np.where(table.declared, table.case, table.turn[last[sessions]])
    as_it_was = table.declared | (table.turn == case)
    return replace(table, case=case, turn=np.where(as_it_was, table.turn, table.turn * MIXER + case))


def _same_script(a: Keyed, b: Keyed, in_both: Bools, paired_turns: int) -> bool:
    """Whether both runs were given the same inputs, and do not merely have users who open alike."""
    a_count, b_count = (np.bincount(by_session(r, r.case), minlength=len(in_both))[in_both] for r in (a, b))
    repeats = np.maximum(a_count, b_count)
    if not len(repeats) or repeats.mean() < 2:
        return True
    # A script gives each input as often as the next. In traffic the counts are left to chance.
    if np.unique(b_count / a_count, return_counts=True)[1].max() < PAIRED_FROM * len(repeats):
        return False
    if np.median(repeats) < COMMON_FROM:
        return True
    a_users, b_users = (
        np.empty(0) if r.table.user is None else r.table.user[r.table.user != 0] for r in (a, b)
    )
    strangers = (
        len(np.unique(b_users)) >= COMMON_FROM * len(repeats) and np.isin(b_users, a_users).mean() < 0.5
    )
    return not strangers and paired_turns >= PAIRED_FROM**2 * min(len(a.table), len(b.table))


def _within_split(a: Keyed, b: Keyed) -> tuple[Keyed, Keyed]:
    """Only traffic that the split placed is random. B's from after it stays, to show a fall after rollout."""
    if (
        a.table.split_key is None
        or b.table.split_key is None
        or a.table.start is None
        or b.table.start is None
    ):
        return a, b
    a_keys, b_keys = by_session(a, a.table.split_key)[a.session], by_session(b, b.table.split_key)[b.session]
    if not (a_keys.any() and b_keys.any()):
        return a, b
    afterwards = by_session(b, b.table.start)[b.session] > a.table.start.max()

    def placed(run: Keyed, keys: Ints, eligible: Bools) -> Keyed:
        units = keys if run.table.user is None else np.where(keys != 0, keys, run.table.user)
        return replace(run, table=replace(run.table, user=units), eligible=eligible)

    return placed(a, a_keys, a_keys != 0), placed(b, b_keys, (b_keys != 0) | afterwards)


def _with_users(a: Keyed, b: Keyed) -> tuple[Keyed, Keyed]:
    if a.table.user is None or b.table.user is None or not (len(a.table) and len(b.table)):
        return a, b
    of_a, of_b = by_session(a, a.table.user), by_session(b, b.table.user)
    keys = np.concatenate([of_a, of_b])
    known = keys != 0
    if not _has_repeats(keys[known]):
        return a, b
    codes = np.empty(len(keys), np.intp)
    codes[known] = np.unique(keys[known], return_inverse=True)[1]
    if (
        not a.randomised
        and codes[known].max() < FEWEST_PEOPLE - 1
        and set(of_a.tolist()) == set(of_b.tolist())
    ):
        return a, b  # a few ids on both sides, such as guest and member, name kinds of user
    codes[~known] = codes[known].max() + 1 + np.arange(len(keys) - known.sum())  # each a user of their own
    return replace(a, user=codes[: len(of_a)]), replace(b, user=codes[len(of_a) :])


def _with_starts(a: Keyed, b: Keyed) -> tuple[Keyed, Keyed]:
    if a.table.start is None or b.table.start is None or not (len(a.table) and len(b.table)):
        return a, b
    of_a, of_b = by_session(a, a.table.start), by_session(b, b.table.start)
    starts = np.concatenate([of_a, of_b])
    order, ranks = np.argsort(starts, kind="stable"), np.empty(len(starts), np.intp)
    ranks[order] = np.cumsum(np.diff(starts[order], prepend=starts.min()) > 0)
    split = len(of_a)
    return replace(a, start=of_a, start_rank=ranks[:split]), replace(b, start=of_b, start_rank=ranks[split:])


def by_session(run: Keyed, values: NDArray[T]) -> NDArray[T]:
    """The value of each session's first row."""
    found = np.zeros(run.session.max(initial=-1) + 1, values.dtype)
    found[run.session[::-1]] = values[::-1]
    return found


def _joint_codes(a: Ints, b: Ints) -> tuple[Ints, Ints, int]:
    codes = _codes(np.concatenate([a, b]))
    return codes[: len(a)], codes[len(a) :], int(codes.max(initial=0)) + 1


def _sessions(table: RunTable) -> Ints:
    """Codes without gaps. A store keeps a conversation's turns together, which saves a sort."""
    opens = np.ones(len(table), bool)
    opens[1:] = table.conversation[1:] != table.conversation[:-1]
    if _has_repeats(table.conversation[opens]):
        return np.unique(table.conversation, return_inverse=True)[1]
    return np.asarray(np.cumsum(opens) - 1)


def _codes(keys: Ints) -> Ints:
    if keys.min(initial=0) >= 0 and keys.max(initial=0) <= len(keys):
        return keys.astype(np.intp)
    return np.unique(keys, return_inverse=True)[1]


def _has_repeats(keys: Ints) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] == ordered[:-1]).any())
