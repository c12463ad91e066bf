"""What a ranking gives back. A figure that does not exist is NaN (null in JSON), never 0."""

from dataclasses import dataclass, field
from math import nan
from typing import Literal

from spantrial_evalrules.report.results import EvalCompareRuleDelta, Guard, Side, SplitCheck
from spantrial_evalrules.stats.decision import Decision


@dataclass(frozen=True, kw_only=True)
class Standing:
    """One run in a ranking. Its intervals and adjusted p-values allow for the number of candidates.

    Attributes:
        label: What the report calls it.
        is_baseline: The baseline has no `verdict`, `per_rule` or `guards`, and its `delta` is 0.
        evidence: Its run's id and counts, as in a comparison's `a` and `b`.
        value: Its mean on the rule that ranks.
        delta: Its change from the baseline on that rule, positive if better, from `ci_lower` to `ci_upper`.
        placed: Whether there is enough evidence on that rule, from a sound split, to give it a place.
        beaten_by: The runs that are significantly better on that rule, best first.
        verdict: Against the baseline, over all rules and guards.
        per_rule: Each rule against the baseline.
        guards: Each guard against the baseline.
        split: The check of the shares, if `st.split` sent traffic to it and the baseline.
        cost: Mean USD, from `cost_lower` to `cost_upper`. NaN if the price of over 2% of it is unknown.
        p95_ms: The 95th percentile of its traces' duration.
        objection: Why it cannot be recommended, whatever its place.
    """

    label: str
    is_baseline: bool = False
    evidence: Side
    value: float = nan
    delta: float = nan
    ci_lower: float = nan
    ci_upper: float = nan
    placed: bool = False
    beaten_by: list[str] = field(default_factory=list)
    verdict: Decision | None = None
    per_rule: list[EvalCompareRuleDelta] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    split: SplitCheck | None = None
    cost: float = nan
    cost_lower: float = nan
    cost_upper: float = nan
    p95_ms: float = nan
    objection: str = ""


@dataclass(frozen=True, kw_only=True, repr=False)
class RankingFindings:
    """What a ranking's report is made from. `Ranking` adds the printing, and describes each field."""

    metric: str
    direction: Literal["higher", "lower"]
    threshold: float
    confidence: float
    rank_by: str
    baseline: str
    standings: list[Standing]
    contenders: list[str]
    cheapest: str | None
    recommended: str | None
    reason: str
    cost_per: Literal["trace", "trial", "conversation"]
    live: bool
    exit_code: int
    notes: list[str]
