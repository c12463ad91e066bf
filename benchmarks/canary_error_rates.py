"""How often a watched canary is wrongly stopped or cleared, with late feedback and with guards.

The figures in docs/appendix/statistics.md come from `--simulations 200`.
"""

import argparse

from benchmarks.harness import print_table
from testkit.simulated_canary import FEEDBACK, GUARDS, simulations


def percent(flags):
    flags = list(flags)
    return f"{100 * sum(flags) / len(flags):.1f}"


def at_the_end(canary, change, count, exit_code):
    return percent(each.look(each.times()[-1])[0] == exit_code for each in simulations(canary, change, count))


def row(canary, count, every_look):
    at_the_limit = [each.watch(every_look) for each in simulations(canary, canary.limit, count)]
    if canary.guard:  # the worst case for both errors
        false_alarm = percent(1 in found for found in at_the_limit)
    else:
        false_alarm = percent(
            bool(each.watch(every_look) & {1, "better"}) for each in simulations(canary, 0, count)
        )
    cells = [canary.name, false_alarm, percent(0 in found for found in at_the_limit)]
    if not canary.guard:
        unaware = simulations(canary, canary.limit, count // 4)
        cells.append(percent(0 in each.watch(allow_for_delay=False) for each in unaware))
    stopped = at_the_end(canary, canary.large, count, 1)
    return [*cells, at_the_end(canary, 0, count, 0), f"{canary.large * 100:g}: {stopped}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=20)
    parser.add_argument("--every-look", action="store_true", help="skip no look that is far from a change")
    parser.add_argument("--shapes", default="", help="only those whose name holds this")
    arguments = parser.parse_args()

    def rows(canaries):
        chosen = (canary for canary in canaries if arguments.shapes in canary.name)
        return (row(canary, arguments.simulations, arguments.every_look) for canary in chosen)

    errors, ends = ["False alarm", "False pass"], ["No change: cleared", "Change: stopped"]
    print_table(["Guard", *errors, *ends], rows(GUARDS))
    print_table(["Feedback", *errors, "Without waiting", *ends], rows(FEEDBACK))


if __name__ == "__main__":
    main()
