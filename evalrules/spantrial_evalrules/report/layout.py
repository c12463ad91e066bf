"""The outline, rearranged for a page: the verdict first, and each rule's interval on one axis."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite

from spantrial_evalrules.report import tables
from spantrial_evalrules.report.blocks import Heading
from spantrial_evalrules.report.guard_wording import guard_table
from spantrial_evalrules.report.opening import alarms, claim, sentence
from spantrial_evalrules.report.outline import changed_values, outline
from spantrial_evalrules.report.results import EvalCompareFlip, EvalCompareRuleDelta, Findings
from spantrial_evalrules.report.word_diff import word_diff
from spantrial_evalrules.report.wording import IN_A_TABLE, Figures, verdict_line
from spantrial_evalrules.stats.decision import DRIFT_WORDS, Decision

TONES: dict[Decision, str] = {
    "regression": "bad",
    "improvement": "good",
    "significant_below_threshold": "level",
    "equivalent_within_threshold": "level",
    "inconclusive": "unsure",
    "insufficient_evidence": "unsure",
}
# By the words in a ranking's table, which has rules' and guards' results in one column.
RANKING_TONES = {
    words[verdict].lower(): tone for words in (IN_A_TABLE, DRIFT_WORDS) for verdict, tone in TONES.items()
} | {"broken": "bad", "undecided": "unsure", "mismatch": "unsure"}
LONGEST_VALUE = 10_000  # characters of a spec's field
LONGEST_HEADING = 14  # characters of a version's name above a column of figures
HALF_AXIS = 46  # percent of the plot's width


@dataclass(frozen=True)
class RuleRow:
    rule: EvalCompareRuleDelta
    cells: list[str]
    breakdown: list[list[str]]
    tone: str
    interval: tuple[float, float, float] | None  # lower end, delta and upper end, in percent of the axis


class Layout:
    def __init__(self, comparison: Findings) -> None:
        self.comparison = comparison
        (_, self.method), (self.title, *self.evidence), (_, self.findings, *_), *rest = outline(
            replace(comparison, flips=[])
        )
        verdict = verdict_line(comparison)
        at = next(at for at, section in enumerate(rest) if section[0] == Heading(verdict))
        self.measures, self.grounds = rest[:at], rest[at][1:]
        self.changed, *self.moved = (block.text for block in rest[at + 1] if isinstance(block, Heading))
        self.changes = [
            (change.path, word_diff(*changed_values(change, LONGEST_VALUE)))
            for change in comparison.spec_changes
        ]
        self.verdict, _, self.exit = verdict.removeprefix("Verdict: ").removesuffix(")").rpartition(" (")
        self.tone = TONES[comparison.verdict]
        self.sentence, self.alarms = sentence(comparison), list(alarms(comparison))
        improved = any(rule.significance.verdict == "improvement" for rule in comparison.per_rule)
        self.aside = claim(comparison, "improvement") + "." if improved and self.tone != "good" else ""

        ends = (
            end for r in comparison.per_rule for end in (r.significance.ci_lower, r.significance.ci_upper)
        )
        self._reach = max([2 * comparison.threshold, *map(abs, filter(isfinite, ends))]) or 1
        self.band = self._place(-comparison.threshold), self._place(comparison.threshold)
        self.threshold = "±" + Figures(comparison.metric, self._reach).change(comparison.threshold)[1:]
        self.header = tables.deltas(comparison).header
        labels = comparison.a.label, comparison.b.label
        long_names = max(map(len, labels)) > LONGEST_HEADING
        self.headings = dict(zip(labels, ("baseline", "candidate"), strict=True)) if long_names else {}
        self.guards = guard_table(comparison)
        self.rows = list(map(self._row, comparison.per_rule))

    def first_flips(self, count: int) -> Sequence[EvalCompareFlip]:
        """Of each rule and direction, as far as they are at hand."""
        found: list[EvalCompareFlip] = []
        start = 0
        for group in self.comparison.flip_groups:
            found += self.comparison.flips[start : start + min(count, group.count)]
            start += group.count
        return found

    def flips_left_out(self, shown: Sequence[EvalCompareFlip]) -> list[str]:
        counts = Counter((flip.rule_name, flip.b_passed) for flip in shown)
        return [
            f"{group.rule_name}: {count:,} of the {group.count:,} that "
            f"{'were fixed' if group.fixed else 'regressed'} are shown."
            for group in self.comparison.flip_groups
            if (count := counts[group.rule_name, group.fixed]) < group.count
        ]

    def _row(self, rule: EvalCompareRuleDelta) -> RuleRow:
        cells, *breakdown = tables.deltas(replace(self.comparison, per_rule=[rule])).rows
        result = rule.significance
        interval = self._place(result.ci_lower), self._place(result.delta), self._place(result.ci_upper)
        tone = "level" if rule.left_out else TONES[result.verdict]
        return RuleRow(rule, cells, breakdown, tone, interval if all(map(isfinite, interval)) else None)

    def _place(self, delta: float) -> float:
        return round(50 + HALF_AXIS * delta / self._reach, 2)
