"""What an agent's page shows of one monitor. Each part is filled in when it is ready."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import log1p

from spantrial_collector.dashboard import formats
from spantrial_collector.dashboard.charts import Chart, chart
from spantrial_collector.dashboard.explanations import Explained, explained
from spantrial_collector.dashboard.live_verdicts import LiveVerdict, definition
from spantrial_collector.dashboard.page_cache import PageCache, Pending
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.dashboard.rollout import IntervalChart, Rollout, read_rollout, rollout_charts
from spantrial_collector.dashboard.traffic import Traffic
from spantrial_collector.evaluation.monitors.drift import pass_rates
from spantrial_collector.evaluation.monitors.models import Monitor, Stored
from spantrial_collector.evaluation.monitors.operations import get_monitor
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file

ROLLOUT_GROWTH = 0.02  # its earlier intervals are worked out again when a bucket has grown by this share


@dataclass(frozen=True)
class Status:
    monitor: Monitor
    charts: list[Chart]
    missed: list[str]  # versions that are stored, and that it has not seen


@dataclass
class Card:
    verdict: LiveVerdict
    status: Status | None = None
    words: Explained | None = None
    rollout: list[Chart | IntervalChart] = field(default_factory=list)


_statuses: PageCache[Status] = PageCache(64)
_rollouts: PageCache[Rollout | None] = PageCache(64)


def monitor_card(request: PageRequest, verdict: LiveVerdict, traffic: Traffic | None) -> Card:
    service, monitor, card = request.service, verdict.monitor, Card(verdict)
    drawn = traffic and (traffic.interval, traffic.periods[-1], *traffic.styles)
    key = definition(monitor), monitor.paused, monitor.trigger_mode, monitor.sample_pct, monitor.webhook
    [alerts] = request.rows("select count(*), sum(attempts) from monitor_alerts")
    stamp = (
        verdict.stamp,
        monitor.problem,
        monitor.idle_seconds,
        *alerts.values(),
        drawn,
        request.traces_stamp,
    )
    with suppress(Pending):
        read = partial(_read_status, service, monitor, traffic, not verdict.compared)
        card.status = request.cached(
            _statuses, (key, request.text("per")), (stamp, not verdict.compared), read
        )
        request.live |= bool(card.status.monitor.waiting) and not monitor.paused
    if verdict.compared and traffic:
        worst = verdict.compared[0]
        a, b = (get_run(service, str(side.run_id)) for side in (worst.a, worst.b))
        card.words = explained(request, a, b, monitor.options())
        sizes = [log1p(run.next_position) // ROLLOUT_GROWTH for run in (a, b)]
        with suppress(Pending):
            work = partial(read_rollout, service, monitor, a, b)
            key_of_pair = definition(monitor), a.id, b.id
            if rollout := request.cached(_rollouts, key_of_pair, (*sizes, a.pruned, b.pruned, drawn), work):
                card.rollout = rollout_charts(rollout, worst, traffic.styles)
    return card


def _read_status(service: Service, stored: Stored, traffic: Traffic | None, lacks_versions: bool) -> Status:
    monitor, charts, missed = get_monitor(service, stored.name), [], []
    if traffic and monitor.scored:
        rows = pass_rates(service, stored.name, traffic.interval, len(traffic.periods)).to_pylist()
        for rule in monitor.rules:
            own = [row for row in rows if row["rule_name"] == rule.name]
            title = f"{rule.name} passes{' at most' * rule.ceiling}"
            charts.append(chart(title, own, "pass_rate", formats.share, traffic.periods, traffic.styles))
    if lacks_versions:
        where, params = stored.where()
        sql = sql_file(__file__, "missed_versions").format(where=where, monitor=stored.monitor)
        missed = service.database.read(sql, params)["agent_version"].to_pylist()
    return Status(monitor, charts, missed)
