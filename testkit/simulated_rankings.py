"""Seeded baselines with five candidates whose true means are known, and what a ranking says of them."""

from zlib import crc32

import numpy as np

from spantrial_evalrules.compare import Options
from spantrial_evalrules.rank.engine import rank
from testkit.simulated_runs import THRESHOLD, Cell, simulate_runs

BEST = "m1"
CELLS = [
    Cell("suite", 50, "mixed", trials=3),
    Cell("cases", 20, "scores"),
    Cell("traffic", 400, "mixed", b_units=400),
    Cell("traffic", 400, "mixed", b_units=40, turns=20),
]


def drops(cell, scenario):
    """How far the baseline and each candidate are below the cell's own mean. No run is better than m1."""
    return {
        # The hardest case for naming the best, which is ahead by next to nothing.
        "unchanged": [0] * 6,
        "close": [2 * THRESHOLD, 0, THRESHOLD / 3, THRESHOLD / 3, THRESHOLD, 2 * THRESHOLD],
        "clear": [cell.real_drop, 0, *[cell.real_drop] * 4],
    }[scenario]


def rankings(cell, scenario, count):
    rng = np.random.default_rng(crc32(f"{cell} {scenario}".encode()))
    options = Options(metric="mean_score" if cell.base == "scores" else "pass_rate")
    labels = ["base", *(f"m{number}" for number in range(1, 6))]
    for _ in range(count):
        yield rank(simulate_runs(cell, drops(cell, scenario), rng, labels), options)


def names_the_best(ranking):
    return BEST in ranking.contenders


def false_alarm(ranking):
    """Of unchanged candidates, any is called better or worse than the baseline, by however little."""
    return any(row.significance.significant for each in ranking.standings for row in each.per_rule)
