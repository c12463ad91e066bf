"""The list of agents, an agent's page, and its monitors."""

from contextlib import suppress
from functools import partial

from starlette.responses import Response

from spantrial_collector.dashboard import rule_form
from spantrial_collector.dashboard.compare import comparison_without_flips
from spantrial_collector.dashboard.explanations import Explained, explained
from spantrial_collector.dashboard.overview import MonitorCard, Traffic, read_monitor_card, read_traffic
from spantrial_collector.dashboard.page_cache import PageCache, Pending
from spantrial_collector.dashboard.request import PageRequest, go_to
from spantrial_collector.evaluation.monitors import operations
from spantrial_collector.evaluation.monitors.lookup import all_monitors, find
from spantrial_collector.evaluation.monitors.models import DEFAULT_IDLE_SECONDS, Stored
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.errors import NotFound

CHANGES = {
    "pause": operations.pause_monitor,
    "resume": operations.resume_monitor,
    "backfill": operations.backfill_monitor,
    "detach": operations.detach_monitor,
}
_traffic: PageCache[Traffic | None] = PageCache(32)
_cards: PageCache[MonitorCard] = PageCache(64)


def index(request: PageRequest) -> Response:
    agents = request.cached_rows(sql_file(__file__, "agents"))
    monitored = {monitor.agent_id for monitor in all_monitors(request.service.database)}
    unseen = sorted(monitored - {row["agent_id"] for row in agents})
    request.live |= not agents
    request.watching = True
    return request.page("agents", agents=agents, monitored=monitored, unseen=unseen)


def agent(request: PageRequest) -> Response:
    agent_id, interval = request.required("id"), request.choice("per", ("", "day", "hour"))
    read = partial(read_traffic, request.service, agent_id, interval)
    traffic = request.cached(_traffic, (agent_id, interval), request.traces_stamp, read)
    monitors = [each for each in all_monitors(request.service.database) if each.agent_id == agent_id]
    if not (traffic or monitors or request.live):
        raise NotFound(f"No trace of an agent named {agent_id!r} has come.")
    request.watching = True
    return request.page(
        "agent",
        agent_id=agent_id,
        traffic=traffic,
        cards=[(monitor, *_card(request, monitor, traffic)) for monitor in monitors],
        rules=rule_form.choices(request),
        idle_seconds=DEFAULT_IDLE_SECONDS,
    )


def attach(request: PageRequest) -> Response:
    agent_id = request.required("agent")
    monitor = operations.attach_monitor(
        request.service,
        agent_id,
        rule_form.chosen(request),
        name=request.text("name").strip() or None,
        trigger_mode=request.required("trigger_mode"),
        sample_pct=request.number("sample_pct"),
        idle_seconds=request.number("idle_seconds"),
        guards=[request.text("guards")],
    )
    if request.text("backfill"):
        operations.backfill_monitor(request.service, monitor.name)
    return go_to("/agent", id=agent_id)


def change(request: PageRequest) -> Response:
    monitor = find(request.service.database, request.required("monitor"))
    CHANGES[request.choice("action", CHANGES)](request.service, monitor.name)
    seen = request.rows("select 1 from stored_traces where agent_id = ? limit 1", [monitor.agent_id])
    return go_to("/agent", id=monitor.agent_id) if seen else go_to("/")


def _card(
    request: PageRequest, monitor: Stored, traffic: Traffic | None
) -> tuple[MonitorCard | None, Comparison | None, Explained | None]:
    """A monitor's state, its drift and the explanation of that, as far as they are ready."""
    service, card = request.service, None
    drawn = traffic and (traffic.interval, traffic.periods[-1], *traffic.styles)
    key = monitor.monitor, monitor.paused, monitor.trigger_mode, monitor.sample_pct, request.text("per")
    stamp = repr(request.rows(sql_file(__file__, "monitors_stamp"), {"agent": monitor.agent_id}))
    with suppress(Pending):
        read = partial(read_monitor_card, service, monitor, traffic)
        card = request.cached(_cards, key, (stamp, drawn, request.traces_stamp), read)
        request.live |= card.monitor.waiting > 0 and not monitor.paused
        if not card.runs:
            return card, None, None
        a, b = (get_run(service, run_id) for run_id in card.runs)
        return (
            card,
            comparison_without_flips(request, a, b, monitor.options()),
            explained(request, a, b, monitor.options()),
        )
    request.live = True
    return card, None, None
