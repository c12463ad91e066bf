"""Multiple comparisons with the best: a run stays a contender unless another is significantly better.

The truly best of n runs is dropped only if one of the n - 1 others beats it by chance. So each of those
one-sided tests gets 1 / (n - 1) of the level, as in Gupta's subset selection.
"""

from dataclasses import replace
from itertools import combinations

from spantrial_evalrules.compare.engine import line_up
from spantrial_evalrules.compare.graders import assess_headline
from spantrial_evalrules.compare.labelled import heed_labels
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.compare.series import all_rule_series, select
from spantrial_evalrules.compare.significance import assess
from spantrial_evalrules.compare.split_check import check_split
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rank.runs import Pair
from spantrial_evalrules.runs.table import RunTable
from spantrial_evalrules.stats.decision import Decision


def better_runs(pair: Pair, count: int, rule: str | None, options: Options) -> list[set[int]]:
    """For each run, those that beat it on `rule`. None stands for a suite's graders together."""
    two_sided = options.level * min(2 / (count - 1), 1)
    # With no threshold, any real difference is a verdict, and missing evidence can still undo it.
    any_difference = replace(options, confidence=1 - two_sided, threshold=0)
    better: list[set[int]] = [set() for _ in range(count)]
    for a, b in combinations(range(count), 2):
        verdict = _verdict(*pair(a, b), rule, any_difference, against_baseline=a == 0)
        if verdict == "improvement":
            better[a].add(b)
        elif verdict == "regression":
            better[b].add(a)
    return better


def _verdict(
    a: RunTable, b: RunTable, rule: str | None, options: Options, *, against_baseline: bool
) -> Decision:
    try:
        matched, _ = line_up(a, b, options)
        rules = all_rule_series(matched, options)
        selected = [series for series in select(matched, rules, options) if series.spec.name == rule]
    except InvalidInput:  # each can be compared with the baseline, but they have no task or metric in common
        return "insufficient_evidence"
    if rule is None:
        verdict = assess_headline(matched, rules, options)[0].significance.verdict
    elif selected:
        verdict = heed_labels(assess(matched, selected, options)[0], options).significance.verdict
    else:
        return "insufficient_evidence"
    # Lost traces can flatter either run. As in a comparison, only a drop from the baseline still counts.
    if (split := check_split(matched)) and split.mismatch:
        return verdict if against_baseline and verdict == "regression" else "inconclusive"
    return verdict
