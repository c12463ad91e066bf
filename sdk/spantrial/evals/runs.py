"""Looking at runs."""

import builtins

from spantrial.client import service
from spantrial.stored_runs import RunRef, id_of
from spantrial.stored_runs import get as get
from spantrial.stored_runs import wait as wait
from spantrial_collector.evaluation.runs.lifecycle import delete_run, end_run, list_runs
from spantrial_collector.evaluation.runs.models import Run, Summary
from spantrial_collector.evaluation.runs.results import read_verdicts, summarise_run
from spantrial_evalrules.verdict import Verdict


def list(limit: int | None = None) -> builtins.list[Run]:
    """List runs, newest first.

    Args:
        limit: At most this many.
    """
    return service().call(list_runs, limit)


def cancel(run_id: RunRef) -> Run:
    """Stop a run. It keeps the verdicts that it has.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
    """
    return service().call(end_run, id_of(run_id), "cancelled")


def delete(run_id: RunRef) -> None:
    """Remove a run that has stopped, with its verdicts. Its traces and their labels stay.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
    """
    service().call(delete_run, id_of(run_id))


def summary(run_id: RunRef) -> Summary:
    """Each rule's counts, pass rate and mean score. Print it for a table.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
    """
    return service().call(summarise_run, wait(run_id).id)


def verdicts(
    run_id: RunRef, passed: bool | None = None, limit: int | None = None, *, rule: str | None = None
) -> builtins.list[Verdict]:
    """A run's verdicts, as its summary counts them: a crash of the agent is a failure.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
        passed: Only passes, or only failures.
        limit: At most this many.
        rule: Only this rule's.
    """
    table = service().call(read_verdicts, wait(run_id).id, passed, rule, limit)
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [Verdict(*fields, metrics=dict(metrics or ()), input=asked) for *fields, metrics, asked in rows]
