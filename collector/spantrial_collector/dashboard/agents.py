"""The list of agents, worst first, and an agent's page."""

from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.responses import Response

from spantrial_collector.dashboard import rule_form
from spantrial_collector.dashboard.live_verdicts import TONES, LiveVerdict, live_verdicts
from spantrial_collector.dashboard.monitor_card import monitor_card
from spantrial_collector.dashboard.page_cache import PageCache, Pending
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.dashboard.traffic import Traffic, over_totals, read_scores, read_traffic
from spantrial_collector.evaluation.monitors.lookup import all_monitors
from spantrial_collector.evaluation.monitors.operations import DEFAULT_SETTINGS
from spantrial_collector.evaluation.runs.scope import PURPOSES
from spantrial_evalrules.errors import NotFound

AGENTS_A_PAGE = 50
ROWS_A_PAGE = 20
_traffic: PageCache[Traffic | None] = PageCache(32)
_scores: PageCache[list[Any]] = PageCache(32)


def index(request: PageRequest) -> Response:
    rows = request.cached_rows(over_totals("agents", "agent_id, purpose, agent_version"))
    figures = {row["agent_id"]: row for row in rows}
    worst: dict[str | None, LiveVerdict] = {}
    for verdict in live_verdicts(request, all_monitors(request.service.database)):
        worst.setdefault(verdict.monitor.agent_id, verdict)
    wanted = request.text("q").strip().casefold()
    names = [name for name in figures | worst if wanted in (name or "").casefold()]
    names.sort(key=lambda name: worst[name].rank if name in worst else len(TONES))
    request.watching = True
    request.live |= not figures
    return request.page(
        "agents",
        names=request.paged(AGENTS_A_PAGE, names),
        figures=figures,
        worst=worst,
        states=Counter(verdict.state for verdict in worst.values()),
        unmonitored=len(figures.keys() - worst.keys() - {None}),
    )


def agent(request: PageRequest) -> Response:
    agent_id, interval = request.required("id"), request.choice("per", ("", "day", "hour"))
    purpose = request.choice("purpose", PURPOSES)
    read = partial(read_traffic, request.service, agent_id, purpose, interval)
    traffic = request.cached(_traffic, (agent_id, purpose, interval), request.traces_stamp, read)
    monitors = [each for each in all_monitors(request.service.database) if each.agent_id == agent_id]
    if not (traffic or monitors or request.live):
        raise NotFound(f"There is no trace of an agent named {agent_id!r}; its traces may have been pruned.")
    # Monitors watch production alone.
    watched = traffic if traffic and traffic.purpose == PURPOSES[0] else None
    verdicts = live_verdicts(request, monitors if purpose == PURPOSES[0] else [])
    request.watching = True
    return request.page(
        "agent",
        agent_id=agent_id,
        traffic=traffic,
        versions=request.paged(ROWS_A_PAGE, traffic.versions if traffic else []),
        scores=request.paged(ROWS_A_PAGE, _read_scores(request, agent_id, traffic), name="scores_page"),
        monitors=monitors,
        cards=[monitor_card(request, verdict, watched) for verdict in verdicts],
        rules=rule_form.choices(request),
        described=rule_form.described,
        defaults=DEFAULT_SETTINGS,
    )


def _read_scores(request: PageRequest, agent_id: str, traffic: Traffic | None) -> list[Any]:
    [row] = request.rows(
        "select count(*) as matches, (select max(batch) from stored_scores) from score_matches"
    )
    if traffic and row["matches"]:
        with suppress(Pending):
            read = partial(read_scores, request.service, agent_id, traffic.purpose)
            return request.cached(_scores, (agent_id, traffic.purpose), tuple(row.values()), read)
    return []
