"""The two runs that an address names, and when what was worked out from them is out of date."""

from collections.abc import Hashable, Sequence

from spantrial_collector.dashboard.page_cache import Pending
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.dashboard.runs import is_running
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput


def runs_and_options(request: PageRequest) -> tuple[Run, Run, Options]:
    if not (request.text("a") and request.text("b")):
        raise InvalidInput("Choose a baseline and a candidate on the Runs page.")
    a, b = (get_run(request.service, request.text(side)) for side in "ab")
    options = chosen_options(request)
    if is_running(a) or is_running(b):
        raise Pending
    return a, b, options


def chosen_options(request: PageRequest) -> Options:
    return Options(
        metric=request.text("metric") or "pass_rate",
        threshold=request.number("threshold"),
        by=request.text("by").strip() or None,
        guards=request.texts("guards"),
    )


def key_and_stamp(request: PageRequest, runs: Sequence[Run], options: Options) -> tuple[Hashable, Hashable]:
    # A new label or a prune makes a cached comparison wrong, not only old, so both are in the key.
    [labels] = request.rows("select count(*), max(labelled_at) from labels")
    progress = ((run.status, run.matched, run.trace_count, run.traces_done) for run in runs)
    return (*((run.id, run.pruned) for run in runs), options, *labels.values()), tuple(progress)
