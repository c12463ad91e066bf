"""The result of a ranking, which prints as its report."""

from dataclasses import dataclass

from spantrial_evalrules.report.printing import PrintsAsReport
from spantrial_evalrules.report.ranking_results import RankingFindings


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranking(PrintsAsReport, RankingFindings):
    """Several candidates and their baseline, best first. Print it for the report.

    Attributes:
        metric: What was compared, with its `direction` and `threshold`.
        confidence: For all the candidates together.
        rank_by: The rule that sets the order.
        baseline: The baseline's label.
        standings: Each run, the baseline too, best first.
        contenders: The runs that cannot be told from the best. The truly best is among them, at `confidence`.
        cheapest: Of the contenders whose price is known.
        recommended: The run to use, which may be the baseline; None if it is too early to say.
        reason: Why.
        cost_per: What a cost is the mean over: "trace", "trial" or "conversation".
        live: Whether a run still grows, so that the tests are those that are valid at every look.
        exit_code: 0 if a candidate passes against the baseline, 1 if every one is a regression, else 2.
        notes: What to bear in mind.
    """
