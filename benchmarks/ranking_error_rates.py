"""How often a ranking of five candidates is wrong, and how much it narrows the choice, on seeded runs."""

import argparse

import numpy as np

from benchmarks.harness import print_table
from testkit.simulated_rankings import BEST, CELLS, false_alarm, names_the_best, rankings

HEADER = [
    "Runs",
    "Unchanged: false alarm",
    "Unchanged: best named",
    "Close: best named",
    "Clear: best named",
    "Clear: runs named",
    "Clear: best recommended",
    "Clear: another candidate recommended",
]


def share(counts, found):
    return f"{np.mean(list(map(counts, found))):.1%}"


def table_row(cell, count):
    unchanged = list(rankings(cell, "unchanged", count))
    close, clear = (list(rankings(cell, name, count // 4 or 1)) for name in ("close", "clear"))
    return [
        str(cell),
        share(false_alarm, unchanged),
        *(share(names_the_best, found) for found in (unchanged, close, clear)),
        f"{np.mean([len(ranking.contenders) for ranking in clear]):.1f}",
        share(lambda ranking: ranking.recommended == BEST, clear),
        share(lambda ranking: ranking.recommended not in (BEST, ranking.baseline, None), clear),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rankings", type=int, default=50, help="unchanged ones a cell; a quarter of the others"
    )
    parser.add_argument("--cells", default="", help="only those whose name holds this")
    arguments = parser.parse_args()
    print_table(
        HEADER, (table_row(cell, arguments.rankings) for cell in CELLS if arguments.cells in str(cell))
    )


if __name__ == "__main__":
    main()
