"""Comparing any two versions of an agent in one step."""

from starlette.responses import RedirectResponse, Response

from spantrial_collector.dashboard.live_verdicts import comparison_url
from spantrial_collector.dashboard.request import PageRequest, go_to
from spantrial_collector.evaluation.monitors.lookup import find
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.runs.creation import check_runs_here, check_scope, create_run
from spantrial_collector.evaluation.runs.scope import PURPOSES
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput

SEEN_SHARE = 0.5  # of a version's stored traces, from which a monitor's bucket can stand for it


def compare(request: PageRequest) -> Response:
    """By a monitor's buckets if it has watched both versions, and else by two new runs."""
    service, versions = request.service, [request.required("baseline"), request.required("candidate")]
    if versions[0] == versions[1]:
        raise InvalidInput("Choose two different versions.")
    monitor = find(service.database, name) if (name := request.text("monitor")) else None
    if monitor and (buckets := _buckets(request, monitor, versions)):
        return RedirectResponse(comparison_url(monitor, *buckets), 303)
    if not request.can_write:
        raise InvalidInput("No monitor has scored both versions, and a read key cannot start runs.")
    scope: dict[str, object] = {
        "agent_id": request.required("agent"),
        "purpose": request.choice("purpose", PURPOSES),
    }
    if monitor:
        check_runs_here(service, monitor.rules, "st.evals.run")
        own = {"environment": monitor.environment, "tags": monitor.tags, "sample_pct": monitor.sample_pct}
        scope |= {key: value for key, value in own.items() if value}
    a_scope, b_scope = (scope | {"agent_version": version} for version in versions)
    check_scope(service, b_scope)  # before the first run is made
    a = create_run(service, a_scope, monitor.rules if monitor else ())
    b = create_run(service, b_scope, compare_with=a.id)
    if monitor:
        return RedirectResponse(comparison_url(monitor, a.id, b.id), 303)
    return go_to("/compare", a=a.id, b=b.id)


def _buckets(request: PageRequest, monitor: Stored, versions: list[str]) -> tuple[str, str] | None:
    where, params = monitor.where()
    sql = sql_file(__file__, "watched_versions").format(
        where=where, monitor=monitor.monitor, share=SEEN_SHARE
    )
    found = {
        row["agent_version"]: row["run_id"] for row in request.rows(sql, params | {"versions": versions})
    }
    return (found[versions[0]], found[versions[1]]) if len(found) == 2 else None
