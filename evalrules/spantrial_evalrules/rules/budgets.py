"""Limits on what one trace may spend. A trace whose spending is unknown is unscored."""

from dataclasses import dataclass
from typing import ClassVar

from spantrial_evalrules.rules.base import Rule
from spantrial_evalrules.trace import Trace
from spantrial_evalrules.verdict import Verdict


@dataclass(frozen=True)
class MaxLatency(Rule):
    """The trace took at most `ms` milliseconds."""

    kind: ClassVar[str] = "max_latency"

    ms: float

    def check(self, trace: Trace) -> Verdict:
        if not trace.duration_ms:
            return Verdict(status="unscored", reason="no duration was recorded")
        return Verdict(trace.duration_ms <= self.ms, reason=f"{trace.duration_ms:,.0f} ms of {self.ms:,.0f}")


@dataclass(frozen=True)
class MaxTokens(Rule):
    """The trace used at most `tokens`, input and output together."""

    kind: ClassVar[str] = "max_tokens"

    tokens: int

    def check(self, trace: Trace) -> Verdict:
        if trace.input_tokens is None and trace.output_tokens is None:
            return Verdict(status="unscored", reason="no token counts were recorded")
        used = (trace.input_tokens or 0) + (trace.output_tokens or 0)
        return Verdict(used <= self.tokens, reason=f"{used:,} tokens of {self.tokens:,}")


@dataclass(frozen=True)
class MaxCost(Rule):
    """The trace cost at most `usd` dollars."""

    kind: ClassVar[str] = "max_cost"

    usd: float

    def check(self, trace: Trace) -> Verdict:
        if trace.cost_usd is None:
            return Verdict(status="unscored", reason="the cost is unknown")
        return Verdict(trace.cost_usd <= self.usd, reason=f"${trace.cost_usd:.4g} of ${self.usd:g}")
