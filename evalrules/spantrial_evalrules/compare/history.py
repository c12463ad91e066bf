"""How the evidence on each rule grew."""

from collections.abc import Sequence

import numpy as np

from spantrial_evalrules.compare.engine import assess_rules, line_up
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.compare.series import all_rule_series
from spantrial_evalrules.report.results import Significance
from spantrial_evalrules.runs.table import RunTable
from spantrial_evalrules.stats.arrays import Floats


def history(
    a: RunTable, b: RunTable, options: Options, times: Sequence[float]
) -> dict[float, dict[str, Significance]]:
    """Each rule's test on the conversations that had begun by each time, with the verdicts they have now.

    A time is left out unless it adds to B's conversations.
    """
    a_began, b_began = _began(a), _began(b)
    found, counted = {}, 0
    for time in times:
        in_a, in_b = a_began <= time, b_began <= time
        if in_a.any() and in_b.sum() > counted:
            counted = int(in_b.sum())
            matched, _ = line_up(a.where(in_a), b.where(in_b), options)
            assessed = assess_rules(matched, all_rule_series(matched, options), options)
            found[time] = {each.measured.series.spec.name: each.significance for each in assessed}
    return found


def _began(table: RunTable) -> Floats:
    """When each row's conversation began. Its turns are adjacent and in order."""
    assert table.start is not None
    opens = np.ones(len(table), bool)
    opens[1:] = table.conversation[1:] != table.conversation[:-1]
    began: Floats = table.start[opens][np.cumsum(opens) - 1]
    return began
