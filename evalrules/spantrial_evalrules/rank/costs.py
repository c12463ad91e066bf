"""Each run's own cost and p95 duration."""

from math import nan

import numpy as np
from scipy.special import stdtrit

from spantrial_evalrules.compare.conversations import lengths_differ
from spantrial_evalrules.compare.guards import UNKNOWN_ALLOWED
from spantrial_evalrules.compare.matching import match
from spantrial_evalrules.compare.series import measure_series
from spantrial_evalrules.runs.table import RunTable
from spantrial_evalrules.stats.arrays import Floats
from spantrial_evalrules.stats.clusters import Values, summarise
from spantrial_evalrules.stats.estimates import Distribution, Estimate, positive_mean


def conversations_differ(a: RunTable, b: RunTable) -> bool:
    """If so, a cost for each trace would favour the version that takes more turns."""
    return lengths_differ(measure_series(match(a, b), "error_rate", 1))


def mean_cost(run: RunTable, level: float, *, per_conversation: bool) -> Estimate:
    """NaN unless nearly all of it is known, since an unknown price is not a low one."""
    cost, tokens = _measure(run, "cost"), _measure(run, "tokens")
    known = np.isfinite(cost)
    # A crash has no usage to report. A run with no usage at all was not instrumented.
    unknown = np.count_nonzero((~known | ~run.complete) & ~run.crashed)
    if unknown > UNKNOWN_ALLOWED * len(run) or not ((cost > 0) | (tokens > 0))[known].any():
        return Estimate()
    values, sessions = cost[known], np.unique(run.conversation[known], return_inverse=True)[1]
    if per_conversation:
        values = np.bincount(sessions, values).astype(float)
        sessions = np.arange(len(values))
    sample = summarise(Values(values, sessions), Values(values, sessions)).a
    if sample.units < 2:
        return Estimate(sample.mean)
    return positive_mean(sample, sample, -float(stdtrit(sample.units - 1, level / 2)))


def p95_duration(run: RunTable) -> float:
    durations = _measure(run, "duration")
    known = durations[np.isfinite(durations)]
    return Distribution(known).quantile(0.95) if len(known) else nan


def _measure(run: RunTable, name: str) -> Floats:
    return np.asarray(run.measures.get(name, np.full(len(run), nan)), float)
