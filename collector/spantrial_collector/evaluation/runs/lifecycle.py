"""Finding runs, changing their status, and deleting them."""

from typing import Any, Literal

import orjson

from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.service import Service, operation, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import CHOICES_SHOWN, InvalidInput, NotFound, listing
from spantrial_evalrules.verdict import RuleSpec

RUNS_SEARCHED = 100  # for what a wrong name may have meant


@read_operation
def list_runs(service: Service, limit: int | None = None) -> list[Run]:
    """Newest first."""
    return _runs(service, None, check_limit(limit))


def runs_of(service: Service, agent_id: str | None, offset: int, limit: int) -> list[Run]:
    """Newest first, of one agent or of all."""
    return _runs(service, None, limit, offset, agent_id)


@read_operation
def get_run(service: Service, run_id: str) -> Run:
    """By its id, else the newest of that name."""
    for run in _runs(service, run_id, 1):
        return run
    # A name means its newest run, so the older ones of that name are left out.
    newest: dict[str, Run] = {}
    for run in list_runs(service, RUNS_SEARCHED):
        newest.setdefault(run.name or run.id, run)
    if meant := [name for name in newest if run_id in name.split("@", 1)]:
        raise NotFound(f"There is no run {run_id!r}; name both the agent and the version: {listing(meant)}.")
    latest = [f"{run.id} ({run.name})" if run.name else run.id for run in newest.values()][:CHOICES_SHOWN]
    raise NotFound(f"There is no run {run_id!r}; the latest are: {listing(latest)}.")


@operation
def end_run(
    service: Service,
    run_id: str,
    status: Literal["completed", "cancelled", "interrupted"],
    error: str | None = None,
) -> Run:
    """A run that is already completed or cancelled stays so, and one that lacks verdicts is not completed."""
    run = _own_run(service, run_id)
    with service.database.transaction() as cursor:
        cursor.execute(
            "update stored_runs set status = $status, error = $error, finished_at = now() "
            "where run = $run and status in ('running', 'interrupted') "
            "and ($status <> 'completed' or traces_done >= trace_count)",
            {"status": status, "error": error, "run": run.number},
        )
    return get_run(service, run.id)


@operation
def reopen_run(service: Service, run_id: str) -> Run:
    run = _own_run(service, run_id)
    with service.database.transaction() as cursor:
        cursor.execute(
            "update stored_runs set status = 'running', error = null, finished_at = null, "
            "heartbeat_at = now() where run = ? and status <> 'completed'",
            [run.number],
        )
    return get_run(service, run.id)


@operation
def delete_run(service: Service, run_id: str) -> None:
    """With its verdicts. Its traces and their labels stay."""
    run = _own_run(service, run_id)
    if run.status == "running":
        raise InvalidInput(f"Run {run.id} is still running; cancel it first.")
    with service.database.transaction() as cursor:
        for table in "stored_verdicts", "run_traces", "run_rules", "stored_runs":
            cursor.execute(f"delete from {table} where run = {run.number}")
        cursor.execute("update stored_runs set compare_with = null where compare_with = ?", [run.id])


def check_limit(limit: int | None) -> int | None:
    if limit is not None and (not isinstance(limit, int) or not 0 <= limit < 2**62):
        raise InvalidInput(f"limit must be a whole number, 0 or more, not {limit!r}.")
    return limit


def _own_run(service: Service, run_id: str) -> Run:
    run = get_run(service, run_id)
    if service.database.rows(f"from monitor_buckets where run = {run.number}"):
        raise InvalidInput(f"Run {run.id} belongs to a monitor; pause, resume or detach the monitor instead.")
    return run


def _runs(
    service: Service, key: str | None, limit: int | None, offset: int = 0, agent_id: str | None = None
) -> list[Run]:
    at_work = service.runs_at_work.copy()
    params = {"key": key, "limit": limit, "offset": offset, "agent": agent_id}
    rows = service.database.rows(sql_file(__file__, "runs"), params)
    return [_run(row, row["number"] in at_work) for row in rows]


def _run(row: dict[str, Any], at_work: bool) -> Run:
    if at_work and row["finished_at"] is None:  # however long one step has kept it silent
        row["status"] = "running"
    row["scope"] = orjson.loads(row["scope"])
    row["rules"] = [RuleSpec(**orjson.loads(spec)) for spec in row["rules"] or ()]
    return Run(**row)
