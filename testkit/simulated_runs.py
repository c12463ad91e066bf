"""Seeded pairs of runs with a known true change, and what the engine says of them."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

from spantrial_evalrules.compare import Options, compare
from spantrial_evalrules.compare.matching import match
from spantrial_evalrules.compare.series import all_rule_series
from spantrial_evalrules.compare.significance import assess
from spantrial_evalrules.stats.decision import EXIT_CODES
from testkit.run_tables import rule, run

THRESHOLD = 0.03
MIXED_RATE = 2 / 3  # the mean of Beta(2, 1)
BUSY_SHARE = 0.2


@dataclass(frozen=True)
class Cell:
    """`kind` is suite (offline), cases (traced and paired) or traffic (unpaired, with `b_units` in B)."""

    kind: str
    units: int
    base: str  # a pass rate, "mixed", "scores", or "rare zeros" among scores near 0.9
    trials: int = 1
    b_units: int = 0
    turns: int = 1  # the most in a session
    busy: bool = False  # one input has a fifth of the traffic, and the whole of any drop
    rules: int = 1

    def __str__(self) -> str:
        size = {
            "suite": f"offline, {self.units} tasks x {self.trials}",
            "cases": f"paired, {self.units} cases",
            "traffic": f"unpaired, {self.units} and {self.b_units} sessions",
        }[self.kind]
        extras = [f"1 to {self.turns} turns"] * (self.turns > 1) + ["one busy input"] * self.busy
        return ", ".join([size, self.base, *extras, *[f"{self.rules} rules"] * (self.rules > 1)])

    @property
    def real_drop(self) -> float:
        return 0.06 if self.base == "scores" else 0.09 if self.busy else 0.15


CELLS = [
    Cell("suite", 6, "1.0"),
    Cell("suite", 6, "mixed", trials=10),
    Cell("suite", 6, "scores", trials=3),
    Cell("suite", 12, "1.0"),
    Cell("suite", 12, "0.98", trials=3),
    Cell("suite", 12, "1.0", trials=10),
    Cell("suite", 20, "0.98", trials=5),
    Cell("suite", 20, "scores", trials=5),
    Cell("suite", 20, "rare zeros"),
    Cell("suite", 12, "rare zeros", trials=3),
    Cell("suite", 50, "rare zeros"),
    Cell("suite", 40, "rare zeros", trials=3),
    Cell("suite", 50, "mixed", trials=3),
    Cell("suite", 100, "1.0"),
    Cell("suite", 400, "0.98"),
    Cell("suite", 12, "mixed", trials=5, rules=10),
    Cell("cases", 20, "scores"),
    Cell("cases", 100, "mixed"),
    Cell("cases", 30, "mixed", turns=20),
    Cell("cases", 200, "1.0", busy=True),
    Cell("cases", 100, "0.5", busy=True),
    Cell("traffic", 6, "mixed", b_units=6),
    Cell("traffic", 120, "0.98", b_units=6),
    Cell("traffic", 400, "0.98", b_units=20),
    Cell("traffic", 20, "0.98", b_units=400, turns=20),
    Cell("traffic", 400, "mixed", b_units=20, turns=20),
    Cell("traffic", 400, "scores", b_units=20, turns=20),
    Cell("traffic", 50, "scores", b_units=50),
    Cell("traffic", 400, "1.0", b_units=400),
    Cell("traffic", 400, "mixed", b_units=400),
    Cell("traffic", 100, "mixed", b_units=100, rules=10),
]


def simulate(cell, drop, rng):
    """Two runs in which B's true mean is lower by `drop`."""
    return simulate_runs(cell, (0, drop), rng, ("run", "run"))


def simulate_runs(cell, drops, rng, labels):
    """A run for each of `drops`, whose true mean is lower by that much. The first is the baseline."""
    paired, shared = cell.kind != "traffic", [_levels(cell, cell.units, rng) for _ in range(cell.rules)]
    turns = rng.integers(1, cell.turns + 1, cell.units)
    sides = []
    for side, fall in enumerate(drops):
        units = cell.b_units if side and not paired else cell.units
        repeats = np.full(units, cell.trials)
        if cell.busy:
            repeats[0] = round(units * BUSY_SHARE / (1 - BUSY_SHARE))
            fall = (np.arange(units) == 0) * fall * repeats.sum() / repeats[0]
        case = np.repeat(np.arange(units), repeats)
        lengths = turns[case] if paired else rng.integers(1, cell.turns + 1, units)
        session = np.repeat(np.arange(len(case)), lengths)
        rules = []
        for number, levels in enumerate(shared):
            levels = levels if paired else _levels(cell, units, rng)
            rules.append(rule(_values(cell, levels, fall, case, session, rng), f"rule {number}"))
        keys = case[session] + (0 if paired else side * max(cell.units, units))
        sides.append(run(keys, *rules, label=labels[side], conversation=session, trials=cell.kind == "suite"))
    return sides


def _levels(cell, units, rng):
    if cell.base == "rare zeros":
        return np.full(units, 0.9)
    if cell.base == "scores":
        return rng.uniform(0.4, 0.7, units)
    return rng.beta(2, 1, units) if cell.base == "mixed" else np.full(units, float(cell.base))


def _values(cell, levels, fall, case, session, rng):
    if cell.base == "rare zeros":
        return rng.normal(0.9, 0.02, len(session)).clip(0, 1) * (rng.random(len(session)) >= fall / 0.9)
    if cell.base == "scores":
        return ((levels - fall)[case][session] + rng.normal(0, 0.07, len(session))).clip(0, 1)
    rates = levels * (1 - fall / (MIXED_RATE if cell.base == "mixed" else float(cell.base)))
    # Each turn follows its session's luck or, three times in ten, has its own.
    luck = np.where(rng.random(len(session)) < 0.7, rng.random(len(case))[session], rng.random(len(session)))
    return (luck < rates[case][session]) * 1.0


def simulations(cell, drop, comparisons):
    rng = np.random.default_rng(crc32(f"{cell} {drop}".encode()))
    return (simulate(cell, drop, rng) for _ in range(comparisons))


def verdicts(cell, a, b):
    """Each rule's verdict, without the flips and per-task tests that have no say in it."""
    if cell.kind == "suite" and cell.rules > 1:
        return [compare(a, b).verdict]
    options, matched = (
        Options(metric="mean_score" if cell.base in ("scores", "rare zeros") else "pass_rate"),
        match(a, b),
    )
    return [each.significance.verdict for each in assess(matched, all_rule_series(matched, options), options)]


def false_alarm(found):
    return "regression" in found or "improvement" in found


def false_pass(found):
    return all(EXIT_CODES[verdict] == 0 for verdict in found)


def regression_found(found):
    return "regression" in found


def claims(cell):
    """Each claim's true drop, and what it counts."""
    return [(0, false_alarm), (THRESHOLD, false_pass), (cell.real_drop, regression_found)][
        : 3 if cell.rules == 1 else 1
    ]


def ours(cell, drop, counts, comparisons):
    return [counts(verdicts(cell, *runs)) for runs in simulations(cell, drop, comparisons)]
