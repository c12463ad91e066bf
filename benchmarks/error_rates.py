"""How often a comparison is wrong, on seeded simulated runs, beside tracelens on the same data.

The figures in docs/appendix/statistics.md come from `--comparisons 2000 --peer 200`.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.harness import peer_python, print_table
from testkit.simulated_runs import (
    CELLS,
    claims,
    false_pass,
    ours,
    regression_found,
    simulations,
)


def theirs(peer, cell, drop, counts, comparisons):
    for runs in simulations(cell, drop, comparisons):
        found = []
        for number in range(cell.rules):
            sides = [
                {"case": side.case.tolist(), "values": side.rules[number].score.tolist()} for side in runs
            ]
            print(json.dumps([cell.kind != "traffic", *sides]), file=peer.stdin, flush=True)
            found.append(peer.stdout.readline().strip())
        yield counts(found)


def table_row(cell, comparisons, peer, peer_comparisons):
    row = [str(cell)]
    for drop, counts in claims(cell):
        own = ours(cell, drop, counts, comparisons)
        row.append(f"{np.mean(own):.1%}")
        if counts is regression_found and peer:
            row[-1] += f" ({np.mean(own[:peer_comparisons]):.1%})"
        comparable = peer and (cell.kind != "traffic" or counts is not false_pass)
        row.append(
            f"{np.mean(list(theirs(peer, cell, drop, counts, peer_comparisons))):.1%}" if comparable else ""
        )
    return row + [""] * (7 - len(row))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=200, help="in each cell")
    parser.add_argument(
        "--peer", type=int, default=10, help="how many of them tracelens also gets; it is slower"
    )
    parser.add_argument("--cells", default="", help="only those whose name holds this")
    arguments = parser.parse_args()
    peer_comparisons, peer = min(arguments.peer, arguments.comparisons), None
    if peer_comparisons:
        command = [
            peer_python("tracelens", "tracelens==0.7.0"),
            "-P",
            Path(__file__).with_name("tracelens_verdicts.py"),
        ]
        peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    header = ["Runs", "False alarm", "tracelens", "False pass", "tracelens", "Drop found", "tracelens"]
    cells = [cell for cell in CELLS if arguments.cells in str(cell)]
    print_table(header, (table_row(cell, arguments.comparisons, peer, peer_comparisons) for cell in cells))
    if peer:
        peer.communicate()


if __name__ == "__main__":
    main()
