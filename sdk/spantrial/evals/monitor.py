"""Watching production: monitors, and drift between versions."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date
from typing import Literal

import pyarrow as pa

from spantrial.client import service
from spantrial.evals.start import gather_rules, held_rules
from spantrial.progress import progress_bar
from spantrial.stored_runs import with_all_flips
from spantrial_collector.evaluation.monitors import drift as drift_operations
from spantrial_collector.evaluation.monitors import operations
from spantrial_collector.evaluation.monitors.alerts import send_alerts
from spantrial_collector.evaluation.monitors.models import Monitor, TriggerMode
from spantrial_collector.evaluation.monitors.status import NO_ALERTS
from spantrial_collector.evaluation.runs.engine import Worker
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.scope import Scope
from spantrial_collector.store.service import Client
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput, NotFound
from spantrial_evalrules.judge import JudgeLike
from spantrial_evalrules.rules import ZERO_CONFIGS, RulesLike

COLLECTOR_WAIT_SECONDS = 10.0  # after which drift answers from what has been scored
POLL_SECONDS = 0.1

MonitorRef = str | Monitor  # a monitor or its name

_log = logging.getLogger("spantrial")


def attach(
    agent_id: str,
    *,
    zero_configs: Iterable[str] | None = None,
    rules: RulesLike = None,
    trigger_mode: TriggerMode | None = None,
    sample_pct: float | None = None,
    idle_seconds: float | None = None,
    environment: str | None = None,
    tags: Mapping[str, object] | None = None,
    webhook: str | None = None,
    threshold: float | None = None,
    guards: Sequence[str] | None = None,
    judge: JudgeLike = None,
    name: str | None = None,
) -> Monitor:
    """Score an agent's traffic from now on, into a bucket for each `agent_version`.

    It is safe to repeat at every start of the app: the settings that are left out stay as they are.

    Args:
        agent_id: The `agent_name` that was given to `st.init`.
        zero_configs: Zero-config rules by name. With no rule named, all three apply.
        rules: Other rules, as for `run`.
        trigger_mode: "on_session_end" at first; "on_trace_end" scores each turn as it arrives.
        sample_pct: The share of sessions to score; 100 at first.
        idle_seconds: The quiet after which a session has ended; 600 at first.
        environment: Watch this environment alone.
        tags: Watch only the traces with these tags, such as `{"plan": "pro"}`.
        webhook: A URL to call when a version is found worse, or safe to ramp up; "" removes it.
        threshold: The smallest drop in pass rate that matters; 0.03 at first.
        guards: Limits such as "cost<=+10%" or "p95<=2s". A broken one is "worse"; [] removes them.
        judge: The LLM for rules that need one.
        name: For a second monitor on one agent; by default `agent_id`.
    """
    with service().hold() as held:
        specs, _ = gather_rules(held, zero_configs if zero_configs or rules else ZERO_CONFIGS, rules, judge)
        attached = held.call(
            operations.attach_monitor,
            agent_id,
            specs,
            name=name and str(name),
            trigger_mode=trigger_mode,
            sample_pct=sample_pct,
            idle_seconds=idle_seconds,
            environment=environment,
            tags=Scope.parse({"tags": tags}).to_dict().get("tags"),
            threshold=threshold,
            webhook=webhook,
            guards=None if guards is None else Options(guards=guards).guards,
        )
    if NO_ALERTS in attached.why:  # an app that attaches as it starts prints no result
        _log.warning("Monitor %s has a webhook. %s", attached.name, NO_ALERTS)
    return attached


def edit_monitor(
    monitor: MonitorRef,
    *,
    zero_configs: Iterable[str] | None = None,
    rules: RulesLike = None,
    trigger_mode: TriggerMode | None = None,
    sample_pct: float | None = None,
    idle_seconds: float | None = None,
    webhook: str | None = None,
    threshold: float | None = None,
    guards: Sequence[str] | None = None,
    environment: str | None = None,
    tags: Mapping[str, object] | None = None,
    judge: JudgeLike = None,
) -> Monitor:
    """Change a monitor's settings or its rules. What is left out stays as it is.

    Args:
        monitor: A monitor or its name.
        zero_configs: Zero-config rules by name. With `rules`, they replace the monitor's rules.
        rules: Other rules, as for `run`. Every version is scored by those that are new.
        trigger_mode: "on_session_end" or "on_trace_end".
        sample_pct: The share of sessions to score from now on.
        idle_seconds: The quiet after which a session has ended.
        webhook: A URL to call when a version is found worse, or safe to ramp up; "" removes it.
        threshold: The smallest drop in pass rate that matters.
        guards: Limits such as "cost<=+10%"; [] removes them.
        environment: Watch this one alone; "" watches all. A change scores all stored traces that match.
        tags: Likewise, watch only the traces with these tags; {} watches all.
        judge: The LLM for rules that need one.
    """
    with service().hold() as held:
        same_rules = zero_configs is None and rules is None
        return held.call(
            operations.edit_monitor,
            _name(monitor),
            None if same_rules else gather_rules(held, zero_configs, rules, judge)[0],
            trigger_mode=trigger_mode,
            sample_pct=sample_pct,
            idle_seconds=idle_seconds,
            threshold=threshold,
            webhook=webhook,
            environment=environment,
            tags=None if tags is None else Scope.parse({"tags": tags}).to_dict().get("tags", {}),
            guards=None if guards is None else Options(guards=guards).guards,
        )


def monitors(agent_id: str | None = None) -> list[Monitor]:
    """List monitors, with what each has seen, sampled, scored and skipped, and why.

    Args:
        agent_id: Only this agent's.
    """
    return service().call(operations.list_monitors, agent_id)


def pause(monitor: MonitorRef) -> Monitor:
    """Stop scoring. What arrives meanwhile is counted and skipped.

    Args:
        monitor: A monitor or its name.
    """
    return service().call(operations.pause_monitor, _name(monitor))


def unpause(monitor: MonitorRef) -> Monitor:
    """Start scoring again.

    Args:
        monitor: A monitor or its name.
    """
    return service().call(operations.resume_monitor, _name(monitor))


def detach(monitor: MonitorRef) -> None:
    """Remove a monitor. Its buckets stay, as ordinary runs.

    Args:
        monitor: A monitor or its name.
    """
    service().call(operations.detach_monitor, _name(monitor))


def backfill(
    monitor: MonitorRef,
    since: str | date | None = None,
    until: str | date | None = None,
    *,
    rules: RulesLike = None,
) -> Monitor:
    """Score stored traces from before the monitor was attached, or from a pause. None is scored twice.

    Args:
        monitor: A monitor or its name.
        since: The earliest start, in ISO 8601; UTC unless it names a zone.
        until: The start before which to stop.
        rules: Its Python rules, if neither a collector nor this process has been given them.
    """
    client, name = service(), _name(monitor)
    client.call(
        operations.backfill_monitor, name, *(None if at is None else str(at) for at in (since, until))
    )
    _catch_up(client, name, rules)
    return client.call(operations.get_monitor, name)


def drift(
    agent_id: MonitorRef,
    a: str | None = None,
    b: str | None = None,
    *,
    metric: str = "pass_rate",
    threshold: float | None = None,
    confidence: float = 0.95,
    by: str | None = None,
    guards: Sequence[str] = (),
    rules: RulesLike = None,
) -> Comparison:
    """Compare two versions in production, by a test that is valid however often you look.

    The monitor catches up first. `result.drift` is "better", "worse", "no worse" or "wait".

    Args:
        agent_id: A monitor, its name, or an agent that has one monitor.
        a: The baseline version; by default the one that was serving when `b` appeared.
        b: The version under test; by default the latest.
        metric: As for `compare`.
        threshold: The smallest change that matters; by default the monitor's.
        confidence: Of the intervals.
        by: A column of `traces` or an attribute, for deltas by segment.
        guards: As for `compare`; by default the monitor's.
        rules: Its Python rules, if neither a collector nor this process has been given them.
    """
    return drift_with(agent_id, a, b, Options(metric, threshold, confidence, by=by, guards=guards), rules)


def drift_with(
    monitor: MonitorRef, a: str | None, b: str | None, options: Options, rules: RulesLike
) -> Comparison:
    """`drift`, for a caller that has the options already."""
    client, name = service(), _name(monitor)
    obstacles = _catch_up(client, name, rules)
    versions = (None if version is None else str(version) for version in (a, b))
    with client.hold() as held:
        held.call(send_alerts, name)
        result = held.call(drift_operations.drift, name, options, next(versions), next(versions))
    return with_all_flips(client, replace(result, notes=[*result.notes, *obstacles]), options)


def pass_rates(
    agent_id: MonitorRef,
    interval: Literal["day", "hour"] = "day",
    periods: int = 30,
    *,
    rules: RulesLike = None,
) -> pa.Table:
    """A row for each version, rule and period. Where nothing was scored, `pass_rate` is null.

    Args:
        agent_id: A monitor, its name, or an agent that has one monitor.
        interval: The length of a period, in UTC.
        periods: How many of the latest periods.
        rules: Its Python rules, if neither a collector nor this process has been given them.
    """
    client, name = service(), _name(agent_id)
    _catch_up(client, name, rules)
    return client.call(drift_operations.pass_rates, name, interval, periods)


def _name(monitor: MonitorRef) -> str:
    return monitor.name if isinstance(monitor, Monitor) else str(monitor)


def _catch_up(client: Client, name: str, rules: RulesLike) -> list[str]:
    """Score what has ended, and return what stood in the way."""
    backlog = client.call(operations.monitor_backlog, name)
    if not backlog.buckets:
        return []
    if backlog.in_collector:
        _wait_for_collector(client, backlog.buckets)
        return []
    specs = backlog.buckets[0].rules
    own = held_rules(specs, rules)
    try:
        worker = Worker(client, specs, own)
    except NotFound as error:
        return [str(error)]
    except InvalidInput as error:
        raise InvalidInput(
            f"Monitor {name!r} cannot score: {str(error).replace('; start a new run', '')}"
        ) from None
    with closing(worker):
        for bucket in backlog.buckets:
            left = bucket.end_position - bucket.next_position
            with progress_bar(f"Scoring {left:,} traces", bucket.end_position) as progress:
                worker.fill(bucket, progress)
    return []


def _wait_for_collector(client: Client, buckets: list[Run]) -> None:
    deadline = time.monotonic() + COLLECTOR_WAIT_SECONDS
    for bucket in buckets:
        while client.call(get_run, bucket.id).next_position < bucket.end_position:
            if time.monotonic() > deadline:
                return
            time.sleep(POLL_SECONDS)
