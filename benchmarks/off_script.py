"""How often a replay takes an answer to be off script, on tau-bench in SPANTRIAL_TEST_DATA."""

from benchmarks.harness import print_table
from testkit.judge_data import DATA
from testkit.off_script import conversations, off_script_shares


def main():
    held_out = conversations(DATA)[1::2]  # the check was written against the other half of the tasks
    rows = [
        [sort, f"{count:,}", f"{share:.1%}"] for sort, (count, share) in off_script_shares(held_out).items()
    ]
    print_table(["The candidate gives", "Answers", "Off script"], rows)


if __name__ == "__main__":
    main()
