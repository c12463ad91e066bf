"""How figures and verdicts are written."""

from collections.abc import Sequence
from decimal import Decimal
from math import floor, isnan, log10

from spantrial_evalrules.plaintext import one_line
from spantrial_evalrules.report.results import EvalCompareRuleDelta, Findings
from spantrial_evalrules.stats.decision import Decision

VERDICTS: dict[Decision, str] = {
    "regression": "REGRESSION",
    "improvement": "IMPROVEMENT",
    "significant_below_threshold": "significant, but below the threshold",
    "equivalent_within_threshold": "equivalent within the threshold",
    "inconclusive": "inconclusive",
    "insufficient_evidence": "insufficient evidence",
}
IN_A_TABLE: dict[Decision, str] = VERDICTS | {
    "significant_below_threshold": "below threshold",
    "equivalent_within_threshold": "equivalent",
}
RATES = ("pass_rate", "error_rate")
UNITS = {"duration": " ms", "cost": " USD"}
NONE = "n/a"
NAMES_SHOWN = 5


class Figures:
    """Writes one metric's values, all to the same precision. `typical` is about their size."""

    def __init__(self, metric: str, *typical: float) -> None:
        self.rate, self.unit = metric in RATES, UNITS.get(metric, "")
        size = max((abs(value) for value in typical if not isnan(value)), default=0)
        self.places = 3 if metric == "mean_score" or not size else max(0, 2 - floor(log10(size)))

    def value(self, value: float) -> str:
        if isnan(value):
            return NONE
        return f"{value:.1%}" if self.rate else f"{value:,.{self.places}f}{self.unit}"

    def change(self, delta: float) -> str:
        return NONE if isnan(delta) else self._signed(delta) + (" pts" if self.rate else self.unit)

    def interval(self, *ends: float) -> str:
        return NONE if isnan(ends[0]) else f"[{', '.join(map(self._signed, sorted(ends)))}]"

    def _signed(self, delta: float) -> str:
        return f"{delta * 100:+z.1f}" if self.rate else f"{delta:+z,.{self.places}f}"


def p_text(p_value: float) -> str:
    return NONE if isnan(p_value) else "< 0.0001" if p_value < 0.0001 else f"{p_value:.4f}"


def p_equals(p_value: float) -> str:
    text = p_text(p_value)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def in_full(value: float) -> str:
    """To four digits, and never with an exponent."""
    return f"{Decimal(f'{value:.4g}'):f}"


def percent(confidence: float) -> str:
    return f"{confidence * 100:.6g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, width: int) -> str:
    return one_line(" ".join(text[: 4 * width].split()), width)


def first_few(shown: Sequence[str], total: int) -> str:
    return ", ".join(shown) + (f", and {total - len(shown):,} more" if total > len(shown) else "")


def lead_rule(comparison: Findings) -> EvalCompareRuleDelta | None:
    return next((rule for rule in comparison.per_rule if rule.rule_name == comparison.rule_name), None)


def verdict_line(comparison: Findings) -> str:
    words = VERDICTS[comparison.verdict]
    if comparison.drift == "wait":
        words = "wait"
        if comparison.sessions_needed:
            unit = rule.significance.unit if (rule := lead_rule(comparison)) else "conversation"
            whose = "each version" if comparison.sessions_needed_of_each else comparison.b.label
            words += f" for about {counted(comparison.sessions_needed, f'more {unit}')} of {whose}"
    elif comparison.drift:
        words = comparison.drift if comparison.drift == "no worse" else comparison.drift.upper()
    return f"Verdict: {words} (exit {comparison.exit_code})"
