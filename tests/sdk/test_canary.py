"""A canary from start to finish, and how often one is wrongly stopped or cleared."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from testkit.simulated_canary import FEEDBACK, GUARDS, simulations

EXAMPLE = Path(__file__).parents[2] / "examples" / "canary" / "run.py"


def test_the_example_stops_the_bad_version_and_clears_the_good_one():
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    bad, good = done.stdout.split("\nv3 at 5%\n")
    assert "v2 is stopped." in bad
    assert "support v2 is worse than v1 on thumbs" in bad
    assert "v3 is cleared." in good
    assert "with v3 at 5%, 25%, 50%, and the shares seen agree" in good


def test_waiting_for_late_events_keeps_a_drop_from_passing():
    canary = replace(FEEDBACK[5], per_day=1_500)
    looks = [
        [
            each.look(each.times()[at], allow)[0]
            for at in (30, 60, 120)
            for each in simulations(canary, 0.05, 8)
        ]
        for allow in (True, False)
    ]
    assert looks[0].count(0) == 0
    assert looks[1].count(0) >= 4


def test_a_p95_at_its_limit_is_seldom_held_or_broken():
    canary = replace(GUARDS[0], per_day=600)
    decided = [each.watch() != {2} for each in simulations(canary, canary.limit, 10)]
    assert sum(decided) <= 1
    assert all(1 in each.watch() for each in simulations(canary, 1.5, 2))
