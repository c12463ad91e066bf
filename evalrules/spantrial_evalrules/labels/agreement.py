"""How well a rule agrees with people, and people with each other."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import nan

import numpy as np
from scipy.stats import binomtest

from spantrial_evalrules.labels.results import PAIRS_REPORTED, Calibration, Estimate, LabellerPair
from spantrial_evalrules.stats.arrays import Bools, Floats

DRAWS = 10_000
UNKNOWN = Estimate(nan, nan, nan)


def calibration(
    rule_name: str, passed: Bools, labels: Floats | Bools, *, random: bool, confidence: float
) -> Calibration:
    """`labels` has, for each trace, the share of its labellers who passed it."""
    decided = labels != 0.5
    counts = np.bincount((2 * (labels > 0.5) + passed)[decided], minlength=4)
    true_fails, false_passes, false_fails, true_passes = counts.tolist()
    return Calibration(
        rule_name=rule_name,
        random=random,
        confidence=confidence,
        true_passes=true_passes,
        false_passes=false_passes,
        true_fails=true_fails,
        false_fails=false_fails,
        sensitivity=_rate(true_passes, true_passes + false_fails, confidence),
        specificity=_rate(true_fails, true_fails + false_passes, confidence),
        kappa=_kappa_estimate(counts.astype(float), confidence),
        tied=int(np.count_nonzero(~decided)),
    )


def with_labellers(result: Calibration, votes: Iterable[Mapping[str, bool]]) -> Calibration:
    """`votes` has each trace's labels, by labeller."""
    shared = [each for each in votes if len(each) > 1]
    tables: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * 4)
    for each in shared:
        for a, b in combinations(sorted(each), 2):
            tables[a, b][2 * each[a] + each[b]] += 1
    largest = sorted(tables.items(), key=lambda pair: (-sum(pair[1]), pair[0]))[:PAIRS_REPORTED]
    pairs = tuple(
        LabellerPair(a, b, sum(n), n[0] + n[3], _kappa_estimate(np.array(n, float), result.confidence))
        for (a, b), n in largest
    )
    unanimous = sum(len(set(each.values())) == 1 for each in shared)
    return replace(result, overlap=len(shared), unanimous=unanimous, pairs=pairs)


def with_repeats(result: Calibration, answers: Iterable[Sequence[bool]], repeats: int) -> Calibration:
    """`answers` has the judge's verdicts on each trace. One that lacks some is left out."""
    split = [len(set(each)) > 1 for each in answers if len(each) == repeats]
    share = _rate(sum(split), len(split), result.confidence)
    return replace(result, repeats=repeats, repeated=len(split), self_disagreement=share)


def _rate(hits: int, total: int, confidence: float) -> Estimate:
    if not total:
        return UNKNOWN
    lower, upper = binomtest(hits, total).proportion_ci(confidence, method="wilson")
    return Estimate(hits / total, float(lower), float(upper))


def _kappa_estimate(counts: Floats, confidence: float) -> Estimate:
    """The interval is from Jeffreys' posterior; a bootstrap would have no width when all labels agree."""
    if max(counts[0], counts[3]) == counts.sum():  # one class only, where kappa is 0 / 0
        return UNKNOWN
    value = float(_kappa(counts / counts.sum()))
    draws = _kappa(np.random.default_rng(0).dirichlet(counts + 0.5, DRAWS).T)
    lower, upper = np.quantile(draws, [(1 - confidence) / 2, (1 + confidence) / 2])
    return Estimate(value, min(value, float(lower)), max(value, float(upper)))


def _kappa(shares: Floats) -> Floats:
    true_fail, false_pass, false_fail, true_pass = shares
    people, rule = true_pass + false_fail, true_pass + false_pass
    chance = people * rule + (1 - people) * (1 - rule)
    return np.asarray((true_pass + true_fail - chance) / (1 - chance))
