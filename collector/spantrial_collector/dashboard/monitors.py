"""The forms that attach, edit and control a monitor."""

import csv
from typing import Any

from starlette.responses import Response

from spantrial_collector.dashboard import formats, rule_form
from spantrial_collector.dashboard.request import PageRequest, go_to
from spantrial_collector.evaluation.monitors import operations
from spantrial_collector.evaluation.monitors.lookup import all_monitors, find
from spantrial_evalrules.compare.options import DEFAULT_THRESHOLD
from spantrial_evalrules.errors import InvalidInput

CHANGES = {
    "pause": operations.pause_monitor,
    "resume": operations.resume_monitor,
    "backfill": operations.backfill_monitor,
    "detach": operations.detach_monitor,
}


def attach(request: PageRequest) -> Response:
    agent_id = request.required("agent")
    name = request.text("name").strip() or agent_id
    if any(monitor.name == name for monitor in all_monitors(request.service.database)):
        raise InvalidInput(f"name {name!r} is taken; edit that monitor, or give this one another name.")
    settings: dict[str, Any] = _settings(request) | {
        "environment": request.text("environment").strip() or None,
        "tags": _tags(request),
    }
    operations.attach_monitor(request.service, agent_id, rule_form.chosen(request), name, **settings)
    if request.text("backfill"):
        operations.backfill_monitor(request.service, name)
    return go_to("/agent", id=agent_id)


def edit(request: PageRequest) -> Response:
    monitor = find(request.service.database, request.required("monitor"))
    unticked = {*request.texts("shown")} - {*request.texts("keep")}  # one added since by someone else stays
    kept = [spec for spec in monitor.asked if spec.name not in unticked]
    settings = _settings(request)
    # A change starts the monitor again, so what the form could only approximate must not count as one.
    if request.text("environment") != (monitor.environment or ""):
        settings["environment"] = request.text("environment").strip()
    if request.text("tags") != formats.tags_line(monitor.tags):
        settings["tags"] = _tags(request)
    if settings["threshold"] is None and monitor.threshold is not None:
        settings["threshold"] = DEFAULT_THRESHOLD
    if request.text("no_webhook"):
        settings["webhook"] = ""
    operations.edit_monitor(request.service, monitor.name, rule_form.chosen(request, kept), **settings)
    return go_to("/agent", id=monitor.agent_id)


def change(request: PageRequest) -> Response:
    monitor = find(request.service.database, request.required("monitor"))
    CHANGES[request.choice("action", CHANGES)](request.service, monitor.name)
    seen = request.rows("select 1 from stored_traces where agent_id = ? limit 1", [monitor.agent_id])
    gone = request.text("action") == "detach" and not seen
    return go_to("/") if gone else go_to("/agent", id=monitor.agent_id)


def _settings(request: PageRequest) -> dict[str, Any]:
    return {
        "trigger_mode": request.required("trigger_mode"),
        "sample_pct": request.number("sample_pct"),
        "idle_seconds": request.number("idle_seconds"),
        "threshold": request.points("threshold_points"),
        "guards": [request.text("guards")],
        "webhook": request.text("webhook").strip() or None,  # the page never holds it, so blank keeps it
    }


def _tags(request: PageRequest) -> dict[str, list[str]]:
    """The reverse of `formats.tags_line`. A name that is repeated allows several values."""
    tags: dict[str, list[str]] = {}
    rows = csv.reader(request.text("tags").splitlines(), skipinitialspace=True)
    for pair in (pair for row in rows for pair in row if pair.strip()):
        name, _, value = map(str.strip, pair.partition("="))
        if not (name and value):
            raise InvalidInput(f"tags must be like plan=pro, region=eu, not {pair!r}.")
        tags.setdefault(name, []).append(value)
    return tags
