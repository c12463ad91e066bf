"""pass@k and pass^k, by estimators that do not depend on the order of trials."""

import numpy as np
from numpy.typing import ArrayLike

from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.stats.arrays import Ints


def pass_hat_k(trials: ArrayLike, passes: ArrayLike, k: int) -> float:
    """The chance that all of k trials pass, averaged over the tasks that have k trials or more.

    Args:
        trials: Each task's number of trials.
        passes: How many of them passed.
        k: The number of attempts.
    """
    n, c = np.broadcast_arrays(np.atleast_1d(trials), np.atleast_1d(passes))
    if k < 1 or (c < 0).any() or (c > n).any():
        raise InvalidInput("k must be 1 or more, and each task's passes from 0 to its trials.")
    return pass_hat_up_to(n, c, k)[-1]


def pass_hat_up_to(trials: Ints, passes: Ints, most: int) -> list[float]:
    """pass^k for each k from 1 to `most`."""
    drawn = np.arange(min(most, trials.max(initial=0)))[:, None]
    left = trials - drawn
    chances = np.cumprod(np.maximum(passes - drawn, 0) / np.maximum(left, 1), axis=0)
    means: list[float] = (chances.sum(axis=1) / (left > 0).sum(axis=1)).tolist()
    return means + [np.nan] * (most - len(means))


def pass_at_k(trials: ArrayLike, passes: ArrayLike, k: int) -> float:
    """The chance that any of k trials passes, averaged over the tasks that have k trials or more.

    Args:
        trials: Each task's number of trials.
        passes: How many of them passed.
        k: The number of attempts.
    """
    return 1 - pass_hat_k(trials, np.subtract(trials, passes), k)
