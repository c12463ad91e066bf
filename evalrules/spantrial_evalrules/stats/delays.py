"""How long scores take to come, and so which sessions have had theirs."""

from typing import NamedTuple

import numpy as np

from spantrial_evalrules.stats.arrays import Bools, Floats

COMPLETE_SHARE = 0.95  # of the passes, and of the failures
# A long delay can only be seen on the few sessions that are as old, and counts for the rest too, up to this.
HEAVIEST_WEIGHT = 10
# Scores that arrive this close together are one batch: a share of their delay, or some seconds.
BATCH_SHARE, BATCH_SECONDS = 0.1, 5.0


class Scores(NamedTuple):
    """One entry for each score. Times are in seconds."""

    ended: Floats  # when its session did
    delay: Floats
    passed: Bools


def scored_until(scores: Scores, ages: Floats, now: float) -> float:
    """The latest end of a session whose scores had nearly all come by `now`. `ages` are of all sessions.

    A batch brings the scores of old and young sessions at once, so their delays show only when it was sent.
    A delay is real if an earlier batch had already reached a later session, and so passed this one over.
    """
    arrival = scores.ended + scores.delay
    order = np.argsort(arrival, kind="stable")
    reached = np.append(-np.inf, np.maximum.accumulate(scores.ended[order]))

    def reached_by(times: Floats | float) -> Floats:
        return np.asarray(reached[np.searchsorted(arrival[order], times, "right")])

    passed_over = reached_by(arrival - np.maximum(BATCH_SHARE * scores.delay, BATCH_SECONDS)) > scores.ended
    old_enough = len(ages) - np.searchsorted(np.sort(ages), scores.delay)
    weights = np.minimum(len(ages) / np.maximum(old_enough, 1), HEAVIEST_WEIGHT)

    def longest(delays: Floats) -> float:
        kinds = (own for own in (scores.passed, ~scores.passed) if own.any())
        return max(
            float(np.quantile(delays[own], COMPLETE_SHARE, weights=weights[own], method="inverted_cdf"))
            for own in kinds
        )

    by_batches = max(float(reached_by(now)), now - longest(scores.delay))
    return min(by_batches, now - longest(scores.delay * passed_over))
