"""How often a verdict on production traffic is wrong, beside a two-proportion test and tea-tasting.

The figures in docs/appendix/statistics.md come from `--simulations 1000 --watched 1000`.
"""

import argparse
import pickle
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.harness import peer_python, print_table
from spantrial_evalrules.stats.decision import EXIT_CODES, Effect, decide
from spantrial_evalrules.stats.sequential import BURN_IN
from testkit.simulated_traffic import (
    DAY,
    STEADY,
    THRESHOLD,
    UNTIDY,
    WATCHED,
    significance,
    simulations,
    verdicts_over_looks,
)

RELEASE = "153fc95"
Z = 1.959964
PEER_EVERY = 20  # of the 200 looks; tea-tasting's rate over all of them would be higher


class Peers:
    def __init__(self):
        checkout = Path(__file__).resolve().parents[1]
        python = peer_python("traffic", "tea-tasting", f"spantrial @ git+file://{checkout}@{RELEASE}")
        command = [python, "-P", Path(__file__).with_name("traffic_peers.py")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, name, *arguments):
        pickle.dump((name, arguments), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def tea_tasting(self, traffic, seen=slice(None)):
        """It is told the unit that was split, or that shares one verdict."""
        unit = traffic.user if traffic.shape.users and traffic.shape.by_user else traffic.session
        unit = np.where(traffic.source, -1, unit)
        return by_interval(*self.ask("tea-tasting", traffic.is_b[seen], unit[seen], traffic.value[seen]))

    def close(self):
        self._process.communicate()


def by_interval(delta, lower, upper):
    """A peer's interval, held to the threshold by our own verdict table."""
    effect = Effect(delta=delta, lower=lower, upper=upper, safe_lower=lower, enough=not np.isnan(lower))
    return decide(effect, 0, 0.05, THRESHOLD)


def two_proportions(traffic, looks=(np.inf,)):
    """Its verdicts at these times."""
    order = np.argsort(ends := ended(traffic), kind="stable")
    seen, is_b, value = np.searchsorted(ends[order], looks) - 1, traffic.is_b[order], traffic.value[order]
    (a_size, a, a_squares), (b_size, b, b_squares) = (
        [np.cumsum(own * value**power)[seen] for power in range(3)] for own in (~is_b, is_b)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        delta = b / b_size - a / a_size
        reach = Z * np.sqrt((a_squares - a**2 / a_size) / a_size**2 + (b_squares - b**2 / b_size) / b_size**2)
    enough = b_size >= (BURN_IN if len(looks) > 1 else 2)
    return set(map(by_interval, delta[enough], (delta - reach)[enough], (delta + reach)[enough]))


def ended(traffic):
    return traffic.start + (traffic.value == 0) * traffic.shape.idle_days * DAY


def over_looks(test, traffic):
    looks = (ended(traffic) < now for now in traffic.look_times()[PEER_EVERY - 1 :: PEER_EVERY])
    return {test(traffic, seen) for seen in looks if np.count_nonzero(traffic.is_b & seen) >= BURN_IN}


def false_alarm(found):
    return bool(found & {"regression", "improvement"})


def false_pass(found):
    return any(EXIT_CODES[verdict] == 0 for verdict in found)


def regression(found):
    return "regression" in found


def rates(shape, drop, count, counts, tests):
    """For each test, the share of simulations that `counts` counts."""
    found = [[counts(test(traffic)) for test in tests] for traffic in simulations(shape, drop, count)]
    return " / ".join(f"{rate * 100:.1f}" for rate in np.mean(found, axis=0))


def row(shape, count, tests, for_power):
    found = rates(shape, shape.drop, count, regression, for_power)
    errors = (
        rates(shape, drop, count, counts, tests)
        for drop, counts in ((0, false_alarm), (THRESHOLD, false_pass))
    )
    return [shape.name, *errors, f"{shape.drop * 100:g}: {found}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=100, help="of each comparison")
    parser.add_argument("--watched", type=int, default=10, help="simulations of each shape under 200 looks")
    parser.add_argument("--every-look", action="store_true", help="skip no look that is far from a change")
    parser.add_argument("--shapes", default="", help="only those whose name holds this")
    arguments, peers = parser.parse_args(), Peers()
    header = ["False alarm", "False pass", "Drop: found"]
    print("Percentages: ours / two proportions / tea-tasting, and for steady traffic / release 0.1.0.\n")

    def chosen(shapes, count):
        return [shape for shape in shapes if arguments.shapes in shape.name and count]

    once = [
        lambda t: {significance(t).verdict},
        two_proportions,
        lambda t: {peers.tea_tasting(t)},
    ]
    release, count = [lambda t: {peers.ask("release", t.is_b, t.value)}], arguments.simulations
    print_table(
        ["Steady traffic", *header], (row(s, count, once, once + release) for s in chosen(STEADY, count))
    )
    print_table(["Untidy traffic", *header], (row(s, count, once, once) for s in chosen(UNTIDY, count)))

    at_the_end = [lambda t: {significance(t, t.look_times()[-1]).verdict}]
    repeated = [
        lambda t: verdicts_over_looks(t, arguments.every_look),
        lambda t: two_proportions(t, t.look_times()),
        lambda t: over_looks(peers.tea_tasting, t),
    ]
    print_table(
        ["200 looks", *header],
        (row(s, arguments.watched, repeated, at_the_end) for s in chosen(WATCHED, arguments.watched)),
    )
    peers.close()


if __name__ == "__main__":
    main()
