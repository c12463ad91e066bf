"""Conversations of different length. A rate over turns rises with every harmless turn that is added."""

from dataclasses import replace

import numpy as np

from spantrial_evalrules.compare.matching import Keyed, by_session
from spantrial_evalrules.compare.series import Observed, Series
from spantrial_evalrules.runs.grades import Grades
from spantrial_evalrules.stats.arrays import Floats, Ints
from spantrial_evalrules.stats.chance import differ_in_mean
from spantrial_evalrules.stats.unpaired import Scale

SAME_LENGTH_WITHIN = 0.02
# From this share of the smaller side's conversations, it is turns that are routed, not conversations.
ROUTED_BY_TURN_FROM = 0.1
USUAL_PAUSES = 0.99


def lengths_differ(series: Series) -> bool:
    """Whether one version has more scored turns in a conversation, by more than chance explains."""
    a, b = _count(series.a, series.a.rows), _count(series.b, series.b.rows)
    if not _differ(a, b):
        return False
    # The version with more of the traffic gets the longer part of a conversation that both served.
    in_a, in_b = _served_by_both(series.a.run, series.b.run)
    return not _routed_by_turn(in_a, a, b) and _differ(np.delete(a, in_a), np.delete(b, in_b))


def part_lengths(series: Series) -> tuple[Ints, Ints] | None:
    """For a rule on whole conversations that sees only each version's part of them, each value's turns.

    A short part has fewer chances to go wrong, so parts compare only with others of their length. A recorded
    outcome is that of one turn, however many came before.
    """
    if series.spec.level != "session" or series.spec.runtime == "outcome":
        return None
    a, b = (np.bincount(side.run.session) for side in (series.a, series.b))
    if not (_differ(a, b) and _routed_by_turn(_served_by_both(series.a.run, series.b.run)[0], a, b)):
        return None
    return a[series.a.run.session[series.a.rows]], b[series.b.run.session[series.b.rows]]


def _routed_by_turn(split: Ints, a_turns: Ints, b_turns: Ints) -> bool:
    return len(split) >= ROUTED_BY_TURN_FROM * min(len(a_turns), len(b_turns))


def _differ(a_turns: Ints, b_turns: Ints) -> bool:
    a, b = a_turns[a_turns > 0], b_turns[b_turns > 0]
    if min(len(a), len(b)) < 2 or abs(b.mean() / a.mean() - 1) < SAME_LENGTH_WITHIN:
        return False
    return differ_in_mean(a, b)


def _served_by_both(a: Keyed, b: Keyed) -> tuple[Ints, Ints]:
    """The session codes, in each run, of conversations that went from one version to the other.

    An id that was only used again opens with the same request, or after a longer pause than turns have.
    """
    if a.table.start is None or b.table.start is None:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    (a_codes, a_ids), (b_codes, b_ids) = _session_ids(a), _session_ids(b)
    _, at_a, at_b = np.intersect1d(a_ids, b_ids, return_indices=True)
    in_a, in_b = a_codes[at_a], b_codes[at_b]
    if not len(in_a):
        return in_a, in_b
    (a_first, a_last, a_pauses), (b_first, b_last, b_pauses) = (
        _times(a.session, a.table.start),
        _times(b.session, b.table.start),
    )
    gap = np.maximum(a_first[in_a], b_first[in_b]) - np.minimum(a_last[in_a], b_last[in_b])
    goes_on = gap <= np.quantile(np.concatenate([a_pauses, b_pauses]), USUAL_PAUSES)
    goes_on &= by_session(a, a.case)[in_a] != by_session(b, b.case)[in_b]
    return in_a[goes_on], in_b[goes_on]


def _session_ids(run: Keyed) -> tuple[Ints, Ints]:
    """The codes of the sessions that have an id, and a key for each id."""
    if run.table.session_keys is None:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    conversations, ids = run.table.session_keys()
    own = by_session(run, run.table.conversation)
    _, codes, known = np.intersect1d(own, conversations, assume_unique=True, return_indices=True)
    return codes, ids[known]


def _times(sessions: Ints, starts: Floats) -> tuple[Floats, Floats, Floats]:
    """When each session's first and last turns began, and the times from one turn to the next."""
    order = np.lexsort((starts, sessions))
    starts, same = starts[order], np.diff(sessions[order]) == 0
    return starts[np.append(True, ~same)], starts[np.append(~same, True)], np.diff(starts)[same]


def whole_conversations(series: Series) -> tuple[Series, Series]:
    """Two series with a value for each conversation, which harmless turns cannot improve.

    The first is the one to report: a conversation passes if every turn does, and else scores as its worst.
    The second checks it. Where nearly all conversations fail, only the number of failed turns shows a change;
    and among scores, only the share that passed is deaf to extra turns that score well.
    """
    (a, a_failures), (b, b_failures) = _whole(series.a, series.a_grades), _whole(series.b, series.b_grades)
    if series.scale.pass_fail:
        turns = max(len(series.a.rows) / len(a.rows), len(series.b.rows) / len(b.rows))
        checked = [1 - failures / turns for failures in (a_failures, b_failures)]
        scale = Scale(low=min(0, *(values.min() for values in checked)), bounded=False)
    else:
        checked, scale = (
            [(failures == 0) * 1.0 for failures in (a_failures, b_failures)],
            Scale(pass_fail=True),
        )
    check = replace(series, a=replace(a, values=checked[0]), b=replace(b, values=checked[1]), scale=scale)
    return replace(series, a=a, b=b), check


def conversation_totals(series: Series) -> Series:
    """A measure summed over each conversation, so that spreading it over more turns does not lower it."""

    def total(side: Observed) -> Observed:
        codes, first = np.unique(sessions := side.run.session[side.rows], return_index=True)
        return replace(side.take(first), values=np.bincount(sessions, side.values)[codes] * 1.0)

    return replace(series, a=total(series.a), b=total(series.b))


def _whole(side: Observed, grades: Grades) -> tuple[Observed, Floats]:
    """Also each conversation's failed turns."""
    failed = np.zeros(len(side.run.table), bool)
    failed[grades.column.rows[grades.counted & ~grades.passed]] = True
    sessions, turns = side.run.session[side.rows], _count(side, side.rows)
    lowest = np.full(len(turns), np.inf)
    np.minimum.at(lowest, sessions, side.values)
    worst = np.flatnonzero(side.values == lowest[sessions])
    whole = side.take(worst[np.unique(sessions[worst], return_index=True)[1]])
    codes = side.run.session[whole.rows]
    failures = _count(side, side.rows[failed[side.rows]])[codes]
    # A pass is in doubt if any turn is, or has an error in place of its verdict.
    doubts = _count(side, np.concatenate([side.rows[side.doubtful], side.absent]))[codes]

    def without_a_value(rows: Ints) -> Ints:
        rows = rows[turns[side.run.session[rows]] == 0]
        return np.asarray(rows[np.unique(side.run.session[rows], return_index=True)[1]])

    whole = replace(
        whole,
        values=np.where(failures > 0, whole.values, np.bincount(sessions, side.values)[codes] / turns[codes]),
        doubtful=np.where(failures > 0, whole.doubtful, doubts > 0),
        absent=without_a_value(side.absent),
        unscored=without_a_value(side.unscored),
        still_open=round(side.still_open * len(codes) / len(side.rows)),
    )
    return whole, failures * 1.0


def _count(side: Observed, rows: Ints) -> Ints:
    """By session code."""
    return np.bincount(side.run.session[rows], minlength=side.run.session.max(initial=0) + 1)
