"""The two runs that an address names, and when what was worked out from them is out of date."""

from collections.abc import Hashable, Sequence
from math import inf

from spantrial_collector.dashboard.page_cache import Pending
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.dashboard.runs import is_running
from spantrial_collector.evaluation.monitors.worker import LOOK_AGAIN_SECONDS
from spantrial_collector.evaluation.runs.models import Run
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.verdict import RuleSpec


def runs_and_options(request: PageRequest) -> tuple[Run, Run, Options]:
    if not (request.text("a") and request.text("b")):
        raise InvalidInput("Choose a baseline and a candidate on the Runs page.")
    a, b = (request.run(request.text(side)) for side in "ab")
    options = chosen_options(request)
    wait_for(request, (a, b))
    return a, b, options


def wait_for(request: PageRequest, runs: Sequence[Run]) -> None:
    """Until they are complete. A monitor's buckets never are, so the page follows them."""
    if any(map(is_running, runs)):
        raise Pending(sum(run.traces_done for run in runs), sum(run.trace_count for run in runs))
    request.watching |= any(run.status == "running" for run in runs)


def chosen_options(request: PageRequest) -> Options:
    """A link gives the threshold on the metric's scale. The form gives a pass rate's in points."""
    metric = request.text("metric") or "pass_rate"
    points = request.points("threshold_points") if metric == "pass_rate" else None
    return Options(
        metric=metric,
        threshold=request.number("threshold") if points is None else points,
        by=request.text("by").strip() or None,
        guards=request.texts("guards"),
    )


def key_and_stamp(request: PageRequest, runs: Sequence[Run], options: Options) -> tuple[Hashable, Hashable]:
    # A label, a prune or an edited rule makes a cached answer wrong, not only old, so they are in the key.
    [labels] = request.rows("select count(*), max(labelled_at) from labels")
    judged = ((run.id, run.pruned, *((spec.name, spec.fingerprint) for spec in run.rules)) for run in runs)
    progress = ((run.status, run.matched, run.end_position, run.next_position) for run in runs)
    return (*judged, options, *labels.values()), tuple(progress)


def max_age(rules: Sequence[RuleSpec]) -> float:
    """Of a live verdict. Where a rule reads scores, sessions come to count just by growing older."""
    return LOOK_AGAIN_SECONDS if any(spec.reads_scores for spec in rules) else inf
