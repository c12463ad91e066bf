"""Conversations that have not ended. Those that end first are biased, if happy users leave soonest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spantrial_evalrules.compare.matching import Keyed, Match
from spantrial_evalrules.compare.series import Observed, Series
from spantrial_evalrules.stats.arrays import Bools, Floats

# One conversation that stays open holds back at most this many later ones. Then it is missing evidence.
HELD_BACK_BY_ONE = 50
LONGEST_PAUSE_SECONDS = 600.0
PAUSE_QUANTILE = 0.99


class Cutoff(NamedTuple):
    early: Bools | None = None  # the rows of conversations that began before it; None for all
    still_open: int = 0  # conversations that began before it and have not ended
    later: int = 0  # conversations that began after it, ended or not


def cutoffs(matched: Match, young: tuple[Bools, Bools] | None = None) -> tuple[Cutoff, Cutoff]:
    """For each run, the latest time by which nearly all that began has ended.

    `young` marks further sessions that count as open, since their scores are yet to come.
    """
    runs = matched.a, matched.b
    pauses = np.concatenate([_pauses(run) for run in runs])
    pause = min(float(np.quantile(pauses, PAUSE_QUANTILE)), LONGEST_PAUSE_SECONDS) if len(pauses) else 0.0
    return _cutoff(runs[0], pause, young and young[0]), _cutoff(runs[1], pause, young and young[1])


def before_cutoffs(series: Series, both: tuple[Cutoff, Cutoff]) -> Series:
    def cut(side: Observed, cutoff: Cutoff) -> Observed:
        side = side if cutoff.early is None else side.where(cutoff.early)
        turns = len(side.rows) / max(side.run.session.max(initial=0) + 1 - cutoff.later, 1)
        return replace(side, still_open=round(cutoff.still_open * max(turns, 1)))

    return replace(series, a=cut(series.a, both[0]), b=cut(series.b, both[1]))


def _pauses(run: Keyed) -> Floats:
    """From the end of a turn to the start of the next."""
    table = run.table
    if table.start is None or table.as_of is None:
        return np.empty(0)
    later = np.flatnonzero(run.session[1:] == run.session[:-1])[-10_000:] + 1
    return np.asarray(table.start[later] - trace_ends(run)[later - 1])


def trace_ends(run: Keyed) -> Floats:
    table = run.table
    assert table.start is not None
    return np.asarray(table.start + np.nan_to_num(table.measures.get("duration", 0.0)) / 1000)


def _cutoff(run: Keyed, pause: float, young: Bools | None) -> Cutoff:
    if run.start is None:
        return Cutoff()
    # Where nothing says that a conversation has ended, it may go on until the usual pause has passed.
    recent = np.zeros(len(run.start), bool) if young is None else young.copy()
    if run.table.as_of is not None and pause > 0:
        recent[run.session[np.abs(run.table.as_of - trace_ends(run)) < pause]] = True
    opened = np.sort(np.concatenate([run.start[recent], run.table.waiting]))
    if not len(opened):
        return Cutoff()
    times = np.append(opened, np.inf)
    ended = np.searchsorted(np.sort(run.start[~recent]), times)
    best = int(np.argmax(ended - HELD_BACK_BY_ONE * np.arange(len(times))))
    later = len(opened) - best + int(ended[-1] - ended[best])
    # A conversation that waits to be judged again is among the run's too.
    waiting = np.asarray(run.table.waiting)
    later -= int(np.isin(waiting[waiting >= times[best]], run.start).sum())
    early = run.start < times[best] if young is None else (run.start < times[best]) & ~young
    return Cutoff(early[run.session], best, later)
