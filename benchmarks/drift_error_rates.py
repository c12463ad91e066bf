"""Drift under repeated looks: false alarms beside a naive repeated test, and the sessions that a drop takes.

The figures in docs/appendix/statistics.md come from `--simulations 2000`.
"""

import argparse

import numpy as np

from benchmarks.harness import print_table
from spantrial_evalrules.stats.sequential import sequential_effect
from spantrial_evalrules.stats.unpaired import unpaired_effect
from testkit.simulated_looks import (
    SEARCHED,
    WATCHES,
    Watch,
    false_alarms,
    first_alarm,
    looks,
)


def sessions_to_find(watch, drop, simulations):
    """The median and the 80th percentile."""
    rng = np.random.default_rng(0)
    found = [
        first_alarm(looks(watch, drop, SEARCHED, rng), sequential_effect, ["regression"])
        for _ in range(simulations)
    ]
    return np.quantile(found, [0.5, 0.8], method="higher")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=400)
    simulations = parser.parse_args().simulations
    print_table(
        ["No change, 200 looks", "False alarm", "Naive repeated test"],
        [
            [
                watch,
                *(
                    f"{false_alarms(watch, each, simulations):.1%}"
                    for each in (sequential_effect, unpaired_effect)
                ),
            ]
            for watch in WATCHES
        ],
    )

    def cell(rate, drop):
        sizes = sessions_to_find(Watch(rate, 1), drop, simulations // 10)
        return " / ".join(f"{size:,.0f}" if size < np.inf else f"over {SEARCHED[-1]:,}" for size in sizes)

    drops = (0.03, 0.05, 0.10)
    print_table(
        ["Pass rate", *(f"{drop * 100:.0f} points" for drop in drops)],
        [[f"{rate:.0%}", *(cell(rate, drop) for drop in drops)] for rate in (0.98, 0.9, 0.8, 0.5)],
    )


if __name__ == "__main__":
    main()
