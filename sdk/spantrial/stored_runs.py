"""Finding stored runs, waiting for them and comparing them."""

import logging
import time
from dataclasses import replace
from functools import partial

from spantrial.client import service
from spantrial.progress import progress_bar
from spantrial_collector.evaluation.comparisons import operations
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.service import Client
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.lazy import Deferred, LazyList
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput, SpantrialError

LONGEST_POLL_SECONDS = 0.5
GROUPS_FROM = 30  # conversations a side, below which a comparison does not search them for groups
_log = logging.getLogger("spantrial")

RunRef = str | Run  # a run, its id, or the name of the newest run that has it


def id_of(run: object) -> str:
    """What the store looks a run up by."""
    return str(getattr(run, "id", run))


def get(run_id: RunRef) -> Run:
    """Look a run up, without waiting for it.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
    """
    return service().call(get_run, id_of(run_id))


def wait(run_id: RunRef, timeout: float | None = None) -> Run:
    """Return the run once it is completed, cancelled or interrupted.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
        timeout: Seconds after which to raise TimeoutError.
    """
    started = time.monotonic()
    run = get(run_id)
    with progress_bar(f"Evaluating {run.trace_count:,} traces", run.trace_count) as progress:
        while run.status == "running" and run.kind == "eval":
            waited = time.monotonic() - started
            if timeout is not None and waited >= timeout:
                raise TimeoutError(f"Run {run.id} has done {run.traces_done} of {run.trace_count} traces.")
            time.sleep(min(0.01 + waited / 10, LONGEST_POLL_SECONDS))
            run = get(run)
            progress(run.traces_done)
    return run


def completed(run_id: RunRef) -> Run:
    """Waits for the run, and refuses one that stopped part-way: its verdicts are not a fair sample."""
    run = wait(run_id)
    if run.status in ("cancelled", "interrupted"):
        raise InvalidInput(
            f"Run {run.id} was {run.status} after {run.traces_done} of {run.trace_count} traces; "
            f"finish it with st.evals.resume({run.id!r})."
        )
    return run


def compare_stored(a: RunRef, b: RunRef, options: Options) -> Comparison:
    """Once both have finished."""
    a_id, b_id, client = completed(a).id, completed(b).id, service()
    return with_all_flips(client, client.call(operations.compare, a_id, b_id, options), options)


def with_all_flips(client: Client, comparison: Comparison, options: Options) -> Comparison:
    """The store answers with the first flips; this fetches the rest, and the worse groups, if read."""
    runs = str(comparison.a.run_id), str(comparison.b.run_id)
    if min(comparison.a.sessions, comparison.b.sessions) >= GROUPS_FROM:
        search = partial(_worse_groups, client, *runs, replace(options, threshold=comparison.threshold))
        comparison = replace(comparison, worse_groups=Deferred(search))
    total = comparison.flips_regressed + comparison.flips_fixed
    if total == len(comparison.flips):
        return comparison
    flips = LazyList(
        total,
        lambda start, stop: client.call(operations.flips, *runs, options, start, stop - start),
        comparison.flips,
    )
    return replace(comparison, flips=flips)


def _worse_groups(client: Client, a: str, b: str, options: Options) -> list[str]:
    from spantrial_collector.evaluation.explanations.operations import explain
    from spantrial_evalrules.explain.report import Wording

    try:
        return Wording(client.call(explain, a, options, b, brief=True)).worse_groups()
    except SpantrialError as error:  # the verdict must still print, if the store has gone since
        _log.warning("Groups of requests that got worse were not searched for. %s", error)
        return []
