"""Did the change help?"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from spantrial.stored_runs import compare_stored, id_of
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.options import Options

if TYPE_CHECKING:
    from spantrial.trials.compare import AnyRun


def compare(
    run_a_id: "AnyRun",
    run_b_id: "AnyRun",
    metric: str = "pass_rate",
    threshold: float | None = None,
    confidence: float = 0.95,
    *,
    pairing: Literal["auto", "paired", "unpaired"] | None = None,
    direction: Literal["higher", "lower"] | None = None,
    by: str | None = None,
    grader: str | None = None,
    unmatched_tasks: Literal["error", "exclude"] = "error",
    guards: Sequence[str] = (),
) -> Comparison:
    """Compare run B with run A, once both have finished. Print the result for a report.

    Args:
        run_a_id: The baseline: a run, its id or its name; or a TrialBatch or a trials file.
        run_b_id: The same, for the version under test.
        metric: pass_rate, mean_score, duration, tokens, cost, or RULE.METRIC.
        threshold: The smallest change that matters: 0.03, or 3% of A's mean off the 0-1 scale.
        confidence: Of the intervals.
        pairing: By default the data decide.
        direction: Which way is better; by default the metric decides.
        by: A column of `traces` or an attribute, for deltas by segment and one at the same mix of segments.
        grader: Count this rule alone.
        unmatched_tasks: "error" refuses runs over trials whose tasks differ; "exclude" compares the rest.
        guards: Limits such as "cost<=+10%" or "p95<=2s". A broken one makes the verdict a regression.
    """
    options = Options(metric, threshold, confidence, pairing, direction, by, grader, unmatched_tasks, guards)
    if is_batch(run_a_id) or is_batch(run_b_id):
        from spantrial.trials.compare import compare_any

        return compare_any(run_a_id, run_b_id, options)
    return compare_stored(id_of(run_a_id), id_of(run_b_id), options)


def is_batch(run: object) -> bool:
    """Whether `run` is a batch or a trials file, and not a stored run."""
    return hasattr(run, "trials") or isinstance(run, os.PathLike) or str(run).lower().endswith(".json")
