"""The verdicts on a few traces, without reading the rest of their runs."""

from collections.abc import Sequence
from typing import Any

from spantrial_collector.dashboard.fetch import TRACE_ID
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.evaluation.runs.results import graded_sql
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file

Row = dict[str, Any]


def runs_holding(service: Service, ids: Sequence[str]) -> list[Row]:
    """Newest first, each with its rules' names and specs, and where in it these traces lie."""
    return service.database.rows(sql_file(__file__, "runs_holding").format(keys=_keys(ids)))


def read_verdicts(service: Service, ids: Sequence[str], runs: Sequence[Row]) -> list[Row]:
    """From these of `runs_holding`, with a crash counted as it is everywhere else."""
    if not runs:
        return []
    columns = "position, rule, status, passed, reason"
    sound = ", ".join(str(run["run"]) for run in runs if not run["crashed"]) or "null"
    parts = [f"select run, {columns} from stored_verdicts where run in ({sound})"]
    for run in (run for run in runs if run["crashed"]):
        graded = graded_sql(service, get_run(service, run["run_id"]))
        parts.append(f"select {run['run']} as run, {columns} from ({graded})")
    near = " or ".join("(run = {run} and position between {low} and {high})".format(**run) for run in runs)
    sql = sql_file(__file__, "verdicts")
    return service.database.rows(sql.format(near=near, keys=_keys(ids), verdicts=" union all ".join(parts)))


def verdicts_in(service: Service, ids: Sequence[str], run: int) -> list[Row]:
    return read_verdicts(service, ids, [each for each in runs_holding(service, ids) if each["run"] == run])


def latest_verdicts(service: Service, ids: Sequence[str]) -> list[Row]:
    """On each trace, each rule's verdict from the newest run that has judged it."""
    runs, seen = [], set[tuple[int, str]]()
    for run in runs_holding(service, ids):
        if new := {(key, rule) for key in run["judged"] for rule in run["rules"]} - seen:
            runs.append(run)
            seen |= new
    latest: dict[tuple[str, str], Row] = {}
    for verdict in read_verdicts(service, ids, runs):
        latest.setdefault((verdict["trace_id"], verdict["rule_name"]), verdict)
    return list(latest.values())


def _keys(ids: Sequence[str]) -> str:
    return ", ".join(f"key_of('{trace_id}')" for trace_id in filter(TRACE_ID.fullmatch, ids)) or "null"
