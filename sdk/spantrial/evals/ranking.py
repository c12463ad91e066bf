"""Which of several candidates is best?"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from spantrial.client import service
from spantrial.stored_runs import completed
from spantrial_collector.evaluation.comparisons import ranking
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rank.ranking import Ranking
from spantrial_evalrules.rank.runs import for_each_of

if TYPE_CHECKING:
    from spantrial.trials.compare import AnyRun


def rank(
    baseline: "AnyRun",
    candidates: "Iterable[AnyRun]",
    *,
    rank_by: str | None = None,
    metric: str = "pass_rate",
    threshold: float | None = None,
    confidence: float = 0.95,
    pairing: Literal["auto", "paired", "unpaired"] | None = None,
    direction: Literal["higher", "lower"] | None = None,
    grader: str | None = None,
    unmatched_tasks: Literal["error", "exclude"] = "error",
    guards: Sequence[str] = (),
) -> Ranking:
    """Rank up to 20 candidates and their baseline, once all have finished. Print the result for a report.

    Args:
        baseline: A run, its id or its name; or a replay, a TrialBatch or a trials file.
        candidates: A list of the same.
        rank_by: The rule that sets the order. By default the first; in a suite, all graders together. A
            regression on any other rule still keeps a candidate from being recommended.
        metric: pass_rate, mean_score, duration, tokens, cost, or RULE.METRIC.
        threshold: The smallest change that matters: 0.03, or 3% of the baseline's mean off the 0-1 scale.
        confidence: For all the candidates together.
        pairing: By default the data decide, for each two runs.
        direction: Which way is better; by default the metric decides.
        grader: Count this rule alone.
        unmatched_tasks: "error" refuses runs over trials whose tasks differ; "exclude" compares the rest.
        guards: Limits such as "cost<=+10%" or "p95<=2s". A candidate must keep to them to be recommended.
    """
    single = isinstance(candidates, str | os.PathLike | Mapping) or hasattr(candidates, "trials")
    if single or not isinstance(candidates, Iterable):
        raise InvalidInput("candidates must be a list of runs, as in st.evals.rank(base, [m1, m2]).")
    options = Options(
        metric, threshold, confidence, pairing, direction, None, grader, unmatched_tasks, guards
    )
    return rank_any([baseline, *candidates], options, rank_by)


def rank_any(runs: "Sequence[AnyRun]", options: Options, rank_by: str | None) -> Ranking:
    """`rank`, for a caller that has the options already. The baseline is the first."""
    from spantrial.trials.compare import is_trials_file
    from spantrial.trials.rank import rank_batches

    for_each_of(len(runs) - 1, options)
    if any(hasattr(run, "trials") or is_trials_file(run) for run in runs):
        return rank_batches(runs, options, rank_by)
    baseline, *candidates = (completed(str(getattr(run, "id", run))).id for run in runs)
    return service().call(ranking.rank, baseline, candidates, options, rank_by)
