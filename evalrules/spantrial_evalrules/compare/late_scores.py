"""Rules that rest on scores which come later. A session counts once its scores have had the time to come."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spantrial_evalrules.compare.matching import Keyed, by_session
from spantrial_evalrules.compare.open_sessions import trace_ends
from spantrial_evalrules.compare.series import Observed, Series
from spantrial_evalrules.runs.grades import Grades
from spantrial_evalrules.stats.arrays import Bools, Floats
from spantrial_evalrules.stats.delays import Scores, scored_until
from spantrial_evalrules.verdict import DELAY

# A stretch of the baseline that should have had this many scores and has none was not being scored.
SILENT_FROM = 7
SPARSE_BELOW = 0.9  # the share of sessions with an outcome
_DRAWS = 1 << 16


class Maturity(NamedTuple):
    series: Series
    young: tuple[Bools, Bools] | None = None  # for each run, by session code
    seconds: float = 0.0  # how old a session must be
    any_score: bool = True


def maturity(series: Series) -> Maturity:
    runs, grades = (series.a.run, series.b.run), (series.a_grades, series.b_grades)
    nows = [run.table.scored_at for run in runs if run.table.scored_at is not None and len(run.table)]
    if not series.spec.reads_scores or len(nows) < 2:
        return Maturity(series)
    ends = [_session_ends(run) for run in runs]
    a, b = map(_scores, runs, grades, ends)
    any_score = bool(len(a.delay) or len(b.delay))
    untils = [now - series.spec.within_seconds if series.spec.within_seconds else np.inf for now in nows]
    if any_score:
        both = Scores._make(np.append(*pair) for pair in zip(a, b, strict=True))
        ages = np.concatenate([now - ended for now, ended in zip(nows, ends, strict=True)])
        if both.delay.any():
            untils = [
                min(until, scored_until(both, ages, now)) for until, now in zip(untils, nows, strict=True)
            ]
        first, last = _scored_stretch(a, ends[0][ends[0] <= untils[0]])
        untils = [min(until, last) for until in untils]
        if first > -np.inf:
            sides = zip((series.a, series.b), ends, strict=True)
            in_a, in_b = (side.where((ended >= first)[side.run.session]) for side, ended in sides)
            series = replace(series, a=in_a, b=in_b)
    young = ends[0] > untils[0], ends[1] > untils[1]
    if any_score and series.spec.runtime == "outcome":
        series = _with_crashes_in_proportion(series, young)
    return Maturity(series, young, max(nows[1] - untils[1], 0), any_score or series.spec.kind != "score")


def _session_ends(run: Keyed) -> Floats:
    ends = np.full(run.session.max() + 1, -np.inf)
    np.maximum.at(ends, run.session, trace_ends(run))
    # A sender's clock may be ahead.
    return np.minimum(ends, run.table.scored_at or np.inf)


def _scores(run: Keyed, grades: Grades, ends: Floats) -> Scores:
    column = grades.column
    delays = column.metrics.get(DELAY, np.full(len(column.rows), np.nan))
    known = np.isfinite(delays)
    return Scores(ends[run.session[column.rows[known]]], delays[known], column.passed[known])


def _scored_stretch(baseline: Scores, ends: Floats) -> tuple[float, float]:
    """When scores began to be sent, and when they stopped. Outside that, no event is no good news."""
    if len(baseline.ended) < 2:
        return -np.inf, np.inf
    first, last = float(baseline.ended.min()), float(baseline.ended.max())
    before, after = np.count_nonzero(ends < first), np.count_nonzero(ends > last)
    if (between := len(ends) - before - after) < 2:
        return -np.inf, np.inf
    scores = np.count_nonzero(baseline.ended <= ends.max()) - 1

    def is_silent(sessions: int | np.intp) -> bool:  # the rate itself is uncertain when scores are few
        return bool(scores * np.log1p(sessions / between) >= SILENT_FROM)

    return first if is_silent(before) else -np.inf, last if is_silent(after) else np.inf


def _with_crashes_in_proportion(series: Series, young: tuple[Bools, Bools]) -> Series:
    """Every crash is seen, but only some outcomes, so that a crash would count for many sessions.

    Crashes are thinned to the share of other sessions that have an outcome.
    """
    sides = series.a, series.b
    crashed = [np.bincount(side.run.session, side.run.table.crashed) > 0 for side in sides]

    def count(rows_of: str) -> int:
        return sum(
            int(np.count_nonzero(~(own | recent)[side.run.session[getattr(side, rows_of)]]))
            for side, own, recent in zip(sides, crashed, young, strict=True)
        )

    if (share := count("rows") / max(count("rows") + count("unscored"), 1)) >= SPARSE_BELOW or not share:
        return series

    def thinned(side: Observed, crashed: Bools) -> Observed:
        run = side.run
        # By a key that is the same at every look.
        drawn = by_session(run, run.table.trace) % _DRAWS < share * _DRAWS
        dropped = (crashed & ~drawn)[run.session[side.rows]]
        return replace(side.take(~dropped), unscored=np.append(side.unscored, side.rows[dropped]))

    return replace(series, a=thinned(series.a, crashed[0]), b=thinned(series.b, crashed[1]))
