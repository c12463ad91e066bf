"""Statistics and the results of comparisons."""

from spantrial_evalrules.compare import Comparison
from spantrial_evalrules.explain.explanation import Explanation
from spantrial_evalrules.explain.results import Slice
from spantrial_evalrules.rank.ranking import Ranking
from spantrial_evalrules.report import to_json, to_junit, to_markdown
from spantrial_evalrules.report.ranking_results import Standing
from spantrial_evalrules.report.results import EvalCompareFlip, EvalCompareRuleDelta
from spantrial_evalrules.stats import ComparisonResult, compare_metrics, pass_at_k, pass_hat_k

__all__ = [
    "Comparison",
    "ComparisonResult",
    "EvalCompareFlip",
    "EvalCompareRuleDelta",
    "Explanation",
    "Ranking",
    "Slice",
    "Standing",
    "compare_metrics",
    "pass_at_k",
    "pass_hat_k",
    "to_json",
    "to_junit",
    "to_markdown",
]
