"""The extent of a group that no single word marks out: a linear rule over the words of the request.

It is cross-fitted. The rule that places a conversation was learned without that conversation's unit, so a
failure never gets into a group by having failed, and the group's rates are not flattered.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spantrial_evalrules.explain.contrast import Means, Observations
from spantrial_evalrules.explain.designs import Design
from spantrial_evalrules.explain.requests import FOLDS, Features
from spantrial_evalrules.stats.arrays import Bools, Floats

# These were chosen on three of the five faults in benchmarks/explain.py, which reports the others apart.
ROUNDS = 4
NEARBY_SHARE, FEWEST_NEARBY = 0.1, 1_000  # of the requests, those that the rule is learned on
PENALTY = 1.0
BASELINE_WEIGHT = 0.3  # A's requests show only what the group's wording is like
OUTSIDE_FAILURE_WEIGHT = 0.5  # a failure outside the group may be an ordinary one
NEARLY_AS_GOOD = 0.985  # the widest cut that stands out this much, of the best, is taken
SOLVER_STEPS = 12


@dataclass(frozen=True)
class Topic:
    centre: Floats
    nearest: float  # the least product with `centre`
    weights: Floats  # a column for each fold
    lowest: float  # the least score

    def contains(self, features: Features) -> Bools:
        near = np.flatnonzero(features.vectors @ self.centre >= self.nearest)
        scores = (features.vectors[near] @ self.weights)[np.arange(len(near)), features.folds[near]]
        members = np.zeros(len(features.folds), bool)
        members[near[scores >= self.lowest]] = True
        return members


def learn_topic(
    design: Design, seen: Observations, features: Features, seed: Bools, scope: Bools
) -> Topic | None:
    """Grow `seed` into the requests within `scope` that read like it and did as badly."""
    columns, members, topic = seen.columns(), seed, None
    low, high = np.quantile(seen.value[seen.weight > 0], [0.001, 0.999])
    loss = np.clip((high - seen.value) / (high - low or 1), 0, 1)
    for _ in range(ROUNDS):
        centre = features.vectors.T @ (members * seen.in_b * loss).astype(np.float32)
        closeness = (features.vectors @ centre) * scope
        wanted = max(FEWEST_NEARBY, int(NEARBY_SHARE * len(seen)), 3 * int(members.sum()))
        near = np.argsort(-closeness, kind="stable")[: min(wanted, np.count_nonzero(closeness))]
        if len(near) < 2:
            break
        in_b, inside, lost, folds = seen.in_b[near], members[near], loss[near], features.folds[near]
        target = np.where(in_b, lost, inside * (1 - lost))
        trust = np.where(in_b, 1 - (1 - OUTSIDE_FAILURE_WEIGHT) * lost * ~inside, BASELINE_WEIGHT)
        vectors = features.vectors[near]
        weights = _ridge(vectors, target, trust[:, None] * (folds[:, None] != np.arange(FOLDS)))
        scores = (vectors @ weights)[np.arange(len(near)), folds]
        order = np.argsort(-scores, kind="stable")
        sums = np.cumsum(columns[near[order]], axis=0)
        cuts = design.against_rest(Means.of(sums), Means.of(seen.sums - sums))
        # A cut within equal requests would part them by their place in the run.
        whole = np.append(np.diff(scores[order]) < 0, True)
        excess = (cuts.a - cuts.b) * np.sqrt(cuts.information) * whole
        if excess.max() <= 0:
            break
        last = order[np.flatnonzero(excess >= NEARLY_AS_GOOD * excess.max())[-1]]
        topic = Topic(centre, float(closeness[near[-1]]), weights, float(scores[last]))
        members = topic.contains(features) & scope
    return topic


def _ridge(vectors: sparse.csr_array, target: Floats, trust: Floats) -> Floats:
    """Weighted ridge regression by conjugate gradients, for every column of `trust` at once."""
    transposed, trust = vectors.T.tocsr(), trust.astype(np.float32)
    used = np.flatnonzero(np.diff(transposed.indptr))
    transposed = transposed[used]
    rows = transposed.T
    residual = transposed @ (trust * target[:, None].astype(np.float32))
    found, direction, size = np.zeros_like(residual), residual.copy(), (residual**2).sum(axis=0)
    for _ in range(SOLVER_STEPS):
        image = transposed @ (trust * (rows @ direction)) + PENALTY * direction
        step = size / ((direction * image).sum(axis=0) + 1e-12)
        found += step * direction
        residual -= step * image
        size, before = (residual**2).sum(axis=0), size
        direction = residual + size / (before + 1e-12) * direction
    weights = np.zeros((vectors.shape[1], trust.shape[1]), np.float32)
    weights[used] = found
    return weights
