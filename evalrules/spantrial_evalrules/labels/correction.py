"""Correct a biased rule with a few random labels: Angelopoulos, Duchi and Zrnic, "PPI++" (2023).

Each version gets its own correction, since a judge can favour one version's style.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from spantrial_evalrules.labels.results import FEWEST_RANDOM_LABELS, CorrectedDelta
from spantrial_evalrules.stats.arrays import Bools, Floats, Ints

# Added to the sum of squared residuals. Without it, labels that all happen to agree with the rule would
# claim that it is never wrong.
UNSEEN_ERRORS = 1.0


class Judged(NamedTuple):
    """One run under one rule, with one entry for each verdict that the rule scored."""

    passed: Bools
    labels: Floats  # where drawn at random and labelled, the share of its labellers who passed it; else NaN
    conversations: Ints
    crashed: int = 0  # further failures, which need no rule and no label


def corrected_delta(a: Judged, b: Judged, confidence: float) -> CorrectedDelta | None:
    """None unless both runs have enough labels."""
    a_labels, b_labels = (int(np.count_nonzero(~np.isnan(side.labels))) for side in (a, b))
    if min(a_labels, b_labels) < FEWEST_RANDOM_LABELS:
        return None
    (a_rate, a_variance), (b_rate, b_variance) = _corrected_rate(a), _corrected_rate(b)
    delta, half_width = b_rate - a_rate, float(ndtri((1 + confidence) / 2)) * sqrt(a_variance + b_variance)
    return CorrectedDelta(
        a_pass_rate=a_rate,
        b_pass_rate=b_rate,
        delta=delta,
        ci_lower=max(-1.0, delta - half_width),
        ci_upper=min(1.0, delta + half_width),
        a_labels=a_labels,
        b_labels=b_labels,
    )


def _corrected_rate(side: Judged) -> tuple[float, float]:
    """The estimate and its variance."""
    labelled = ~np.isnan(side.labels)
    truth, judged = side.labels[labelled], side.passed[labelled].astype(float)
    n, scored = len(truth), len(side.passed)
    # The weight that gives the least variance: near 1 for a good rule, near 0 for a useless one.
    weight = np.clip(np.cov(truth, judged, bias=True)[0, 1] / judged.var(), 0, 1) if judged.var() else 0.0
    residuals = truth - weight * judged
    share = scored / (scored + side.crashed)
    rate = share * float(np.clip(weight * side.passed.mean() + residuals.mean(), 0, 1))
    # The labels are a part of the run, so this term vanishes when all of it is labelled.
    from_labels = (1 / n - 1 / scored) * (n * residuals.var() + UNSEEN_ERRORS) / (n - 2) * share**2
    # The run is a part of the traffic, and the turns of a conversation may well agree.
    turns = np.unique(side.conversations, return_counts=True)[1]
    units = (scored + side.crashed) ** 2 / (np.square(turns).sum() + side.crashed)
    smoothed = (rate * units + 1) / (units + 2)
    return rate, float(from_labels + smoothed * (1 - smoothed) / units)
