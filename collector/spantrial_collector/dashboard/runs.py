"""The list of runs, a run's page, and starting, stopping and deleting one."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import orjson
from starlette.responses import Response

from spantrial_collector.dashboard import rule_form
from spantrial_collector.dashboard.fetch import traces_by_id
from spantrial_collector.dashboard.request import PageRequest, go_to
from spantrial_collector.evaluation.runs.creation import (
    check_runs_here,
    create_run,
    resolve_methods,
    resume_run,
)
from spantrial_collector.evaluation.runs.lifecycle import delete_run, end_run, get_run, runs_of
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.results import graded_sql, summarise_run
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput, NotFound

RUNS_A_PAGE = 50
VERDICTS_A_PAGE = 25
MOST_OFFERED = 200  # in a menu, until an agent is chosen
SHOWN = {
    "failed": "status = 0 and not passed",
    "passed": "status = 0 and passed",
    "unscored": "status = 1",
    "errors": "status = 2",
}


def index(request: PageRequest) -> Response:
    service, agent = request.service, request.text("agent") or None
    [count] = request.rows(
        "select count(*) as runs from stored_runs where $1::varchar is null or agent_id = $1", [agent]
    )
    runs = request.paged(RUNS_A_PAGE, partial(runs_of, service, agent), count["runs"])
    scopes = request.cached_rows(sql_file(__file__, "scopes"))
    baseline, candidates = request.text("a"), request.texts("b")
    if not (baseline or candidates) and runs.number == 1:
        baseline, candidates = _likely_pair(runs)
    elsewhere = []
    for run_id in dict.fromkeys([baseline, *candidates][:RUNS_A_PAGE]):
        if run_id and run_id not in (run.id for run in runs):
            with suppress(NotFound):
                elsewhere.append(get_run(service, run_id))
    request.live |= any(map(is_running, runs))
    request.watching = True
    return request.page(
        "runs",
        runs=runs,
        elsewhere=elsewhere,
        picked={"a": [baseline], "b": candidates},
        agents=sorted({*(row["agent_id"] for row in scopes), *request.texts("agent")}),
        scopes=[row for row in scopes if agent in (None, row["agent_id"])],
        baselines=request.rows(sql_file(__file__, "baselines"), [agent]),
        most_offered=None if agent else MOST_OFFERED,
        rules=rule_form.choices(request),
    )


def _likely_pair(runs: Sequence[Run]) -> tuple[str, list[str]]:
    """The latest run that has a baseline: its own, or else an earlier one of the same agent and rules."""
    ready = [run for run in runs if run.status == "completed"]
    for at, run in enumerate(ready):
        alike = (
            other.id
            for other in ready[at + 1 :]
            if (other.agent_id, other.scope.get("purpose"), other.rules)
            == (run.agent_id, run.scope.get("purpose"), run.rules)
            and run.agent_id
        )
        if baseline := run.compare_with or next(alike, None):
            return baseline, [run.id]
    return "", []


def run(request: PageRequest) -> Response:
    summary = summarise_run(request.service, request.required("id"))
    names = [rule.rule_name for rule in summary.per_rule]
    worst = max(summary.per_rule, key=lambda rule: rule.failed).rule_name
    rule, shown = request.choice("rule", dict.fromkeys([worst, *names])), request.choice("show", SHOWN)
    graded = graded_sql(request.service, summary.run)
    sql = sql_file(__file__, "run_verdicts").format(shown=SHOWN[shown], graded=graded)
    of_sessions = summary.run.rules[names.index(rule)].level == "session"
    params = {"run": summary.run.number, "rule": names.index(rule), "of_sessions": of_sessions}
    verdicts = request.paged(
        VERDICTS_A_PAGE,
        lambda offset, limit: request.rows(sql, params | {"offset": offset, "limit": limit}),
        getattr(summary.per_rule[names.index(rule)], shown),
    )
    traces = traces_by_id(request.service, [row["asked_in"] for row in verdicts], "left(input, 200) as input")
    request.live |= is_running(summary.run)
    request.watching = summary.run.status != "completed"  # a monitor's bucket, or one that may be resumed
    verdicts[:] = [traces.get(row["asked_in"], {"input": None}) | row for row in verdicts]
    return request.page(
        "run", run=summary.run, per_rule=summary.per_rule, rule=rule, shown=shown, verdicts=verdicts
    )


def start(request: PageRequest) -> Response:
    try:
        scope = dict(orjson.loads(request.required("scope")), sample_pct=request.number("sample_pct"))
    except (ValueError, TypeError):
        raise InvalidInput("Choose which traces to evaluate, and a sample from 0 to 100 percent.") from None
    baseline = request.text("baseline") or None
    rules = [] if baseline else rule_form.chosen(request)
    service = request.service
    specs = get_run(service, baseline).rules if baseline else resolve_methods(service, rules, 0, [])
    check_runs_here(service, specs, "st.evals.run")
    return go_to(
        "/run", id=create_run(service, scope, rules, request.text("name").strip() or None, baseline).id
    )


def cancel(request: PageRequest) -> Response:
    return go_to("/run", id=end_run(request.service, request.required("id"), "cancelled").id)


def resume(request: PageRequest) -> Response:
    return go_to("/run", id=resume_run(request.service, request.required("id")).id)


def delete(request: PageRequest) -> Response:
    delete_run(request.service, request.required("id"))
    return go_to("/runs")


def is_running(run: Run) -> bool:
    return run.kind != "monitor" and run.status == "running"
