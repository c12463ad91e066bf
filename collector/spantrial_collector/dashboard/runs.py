"""The list of runs, starting one, and a run's page."""

import orjson
from starlette.responses import Response

from spantrial_collector.dashboard import rule_form
from spantrial_collector.dashboard.fetch import traces_by_id
from spantrial_collector.dashboard.request import PageRequest, go_to
from spantrial_collector.evaluation.runs.creation import create_run
from spantrial_collector.evaluation.runs.lifecycle import end_run, list_runs
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.results import graded_sql, summarise_run
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput

RUNS_A_PAGE = 50
VERDICTS_A_PAGE = 25
SHOWN = {
    "failed": "status = 0 and not passed",
    "passed": "status = 0 and passed",
    "unscored": "status = 1",
    "errors": "status = 2",
}


def index(request: PageRequest) -> Response:
    runs = request.paged(
        RUNS_A_PAGE, lambda offset, limit: list_runs(request.service, offset + limit)[offset:]
    )
    scopes = request.cached_rows(sql_file(__file__, "scopes"))
    request.live |= any(map(is_running, runs))
    return request.page("runs", runs=runs, scopes=scopes, rules=rule_form.choices(request))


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
        VERDICTS_A_PAGE, lambda offset, limit: request.rows(sql, params | {"offset": offset, "limit": limit})
    )
    traces = traces_by_id(request.service, [row["asked_in"] for row in verdicts], "left(input, 200) as input")
    request.live |= is_running(summary.run)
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
    started = create_run(request.service, scope, rules, request.text("name").strip() or None, baseline)
    if not started.in_collector:
        end_run(request.service, started.id, "cancelled")
        raise InvalidInput(
            "These rules need code, a judge or a model that the collector was not started with; "
            "start it with --rules, or call st.evals.run where they are."
        )
    return go_to("/run", id=started.id)


def cancel(request: PageRequest) -> Response:
    return go_to("/run", id=end_run(request.service, request.required("id"), "cancelled").id)


def is_running(run: Run) -> bool:
    return run.kind != "monitor" and run.status == "running"
