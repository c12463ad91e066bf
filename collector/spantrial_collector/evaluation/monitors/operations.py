"""Attaching, editing, listing, pausing, backfilling and detaching monitors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from spantrial_collector.evaluation.monitors.alerts import check_webhook
from spantrial_collector.evaluation.monitors.catch_up import (
    backfill,
    catch_up,
    change_rules,
    last_batch,
    unscored_buckets,
    with_best_methods,
)
from spantrial_collector.evaluation.monitors.lookup import all_monitors, find, read_monitors, update
from spantrial_collector.evaluation.monitors.models import DEFAULT_IDLE_SECONDS, Monitor, Stored, TriggerMode
from spantrial_collector.evaluation.monitors.status import describe, scores_here
from spantrial_collector.evaluation.runs.creation import named_rule, resolve_methods
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.scope import Scope, check_sample_pct, parse_time
from spantrial_collector.store.database import Cursor, is_read_only
from spantrial_collector.store.rows import to_json
from spantrial_collector.store.service import Service, operation, read_operation
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.rules import ZERO_CONFIGS, current_spec
from spantrial_evalrules.verdict import RuleSpec

DEFAULT_SETTINGS = {"trigger_mode": "on_session_end", "sample_pct": 100, "idle_seconds": DEFAULT_IDLE_SECONDS}
LONGEST_IDLE_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class Backlog:
    buckets: list[Run]  # those with traces to score
    in_collector: bool  # which is scoring them already


@operation
def attach_monitor(
    service: Service,
    agent_id: str,
    rules: Sequence[RuleSpec | str] = (),
    name: str | None = None,
    trigger_mode: str | None = None,
    sample_pct: float | None = None,
    idle_seconds: float | None = None,
    environment: str | None = None,
    threshold: float | None = None,
    webhook: str | None = None,
    tags: dict[str, Any] | None = None,
    guards: Sequence[str] | None = None,
) -> Monitor:
    """Score the agent's traces from now on.

    Repeated with the same rules, it changes the settings that are given.
    An empty `webhook` or `guards` removes it.
    """
    name = name or agent_id
    if not isinstance(agent_id, str) or not agent_id.strip():
        raise InvalidInput(f"agent_id must be the agent_name that was given to st.init, not {agent_id!r}.")
    settings = _checked(trigger_mode, sample_pct, idle_seconds, threshold, webhook, guards)
    tags = _checked_tags(tags)
    asked = [named_rule(service, item) if isinstance(item, str) else item for item in rules or ZERO_CONFIGS]
    methods = resolve_methods(service, asked, 0, [])
    with service.database.transaction() as cursor:
        if existing := read_monitors(cursor, "name = ?", [name]):
            _check_it_is_the_same(existing[0], agent_id, environment, tags, asked)
            update(cursor, existing[0], **settings, next_due=existing[0].created_at)
        else:
            columns = (
                DEFAULT_SETTINGS | settings | {"name": name, "agent_id": agent_id, "environment": environment}
            )
            columns |= {"asked": to_json(asked), "rules": to_json(methods), "tags": tags and to_json(tags)}
            cursor.execute(
                "insert into stored_monitors by name select nextval('monitor_numbers') as monitor, "
                f"false as settled, {last_batch(service)} as batch, now() as looked_at, "
                f"now() as created_at, {', '.join(f'${key} as {key}' for key in columns)}",
                columns,
            )
            [new] = read_monitors(cursor, "name = ?", [name])
            best = with_best_methods(service, new)
            update(cursor, new, rules=to_json(best.rules), settled=best.settled)
    return get_monitor(service, name)


@operation
def edit_monitor(
    service: Service,
    monitor: str,
    rules: Sequence[RuleSpec | str] | None = None,
    trigger_mode: str | None = None,
    sample_pct: float | None = None,
    idle_seconds: float | None = None,
    threshold: float | None = None,
    webhook: str | None = None,
    guards: Sequence[str] | None = None,
    environment: str | None = None,
    tags: dict[str, Any] | None = None,
) -> Monitor:
    """Change what is given. An empty `webhook`, `guards`, `environment` or `tags` removes it.

    `rules` replace its own, and every version is scored by those that are new. With another `environment` or
    other `tags`, it scores all the stored traces that match, and its earlier buckets stay as ordinary runs.
    """
    found = find(service.database, monitor)
    environment = found.environment if environment is None else environment or None
    tags = found.tags if tags is None else _checked_tags(tags)
    other_traffic = (environment, tags) != (found.environment, found.tags)
    settings = _checked(trigger_mode, sample_pct, idle_seconds, threshold, webhook, guards)
    edited = found if rules is None else _with_rules(service, found, rules)
    with service.database.transaction() as cursor:
        for current in read_monitors(cursor, f"monitor = {found.monitor}"):
            update(cursor, current, **settings, next_due=current.created_at)
            if edited.asked != found.asked:
                change_rules(cursor, current, edited)
                # What was said of a version under the old rules must not silence the new ones.
                cursor.execute(f"delete from monitor_alerts where monitor = {found.monitor}")
            if other_traffic:
                _start_again(cursor, current, environment, tags)
    return (backfill_monitor if other_traffic else get_monitor)(service, found.name)


@read_operation
def list_monitors(service: Service, agent_id: str | None = None) -> list[Monitor]:
    monitors = all_monitors(service.database)
    return [get_monitor(service, each.name) for each in monitors if agent_id in (None, each.agent_id)]


@read_operation
def get_monitor(service: Service, monitor: str) -> Monitor:
    if not service.resident:  # a collector keeps its monitors up to date by itself
        catch_up(service, find(service.database, monitor))
    return describe(service, find(service.database, monitor))


@operation
def pause_monitor(service: Service, monitor: str) -> Monitor:
    """What arrives while it is paused is counted and skipped."""
    return _set_paused(service, monitor, True)


@operation
def resume_monitor(service: Service, monitor: str) -> Monitor:
    return _set_paused(service, monitor, False)


@operation
def backfill_monitor(
    service: Service, monitor: str, since: str | None = None, until: str | None = None
) -> Monitor:
    """Take in stored traces from before it was attached, from a pause, or from outside a smaller sample."""
    times = parse_time(since), parse_time(until)
    catch_up(service, find(service.database, monitor))
    backfill(service, found := find(service.database, monitor), *times)
    catch_up(service, found)
    return describe(service, find(service.database, monitor))


@operation
def detach_monitor(service: Service, monitor: str) -> None:
    """Its buckets stay, as ordinary runs."""
    found = find(service.database, monitor)
    with service.database.transaction() as cursor:
        _close_buckets(cursor, found)
        cursor.execute(f"delete from stored_monitors where monitor = {found.monitor}")


@read_operation
def monitor_backlog(service: Service, monitor: str) -> Backlog:
    """Admit every session that has ended, and say what is left to score. A reader only looks."""
    if not is_read_only():
        catch_up(service, find(service.database, monitor, by_agent=True))
    found = find(service.database, monitor, by_agent=True)
    in_collector = scores_here(service, found)
    stuck = found.paused or (found.problem if in_collector else is_read_only())
    return Backlog([] if stuck else unscored_buckets(service, found), in_collector)


def _close_buckets(cursor: Cursor, monitor: Stored) -> None:
    ours = f"monitor = {monitor.monitor}"
    cursor.execute(
        "update stored_runs set status = if(traces_done < trace_count, 'cancelled', 'completed'), "
        f"finished_at = now() where run in (select run from monitor_buckets where {ours})"
    )
    for table in "monitor_buckets", "monitor_traces", "monitor_queue", "monitor_alerts":
        cursor.execute(f"delete from {table} where {ours}")


def _start_again(cursor: Cursor, monitor: Stored, environment: str | None, tags: object) -> None:
    _close_buckets(cursor, monitor)
    # Under a new number, so that work in progress and cached verdicts cannot pass for the new traffic's.
    cursor.execute(
        "update stored_monitors set monitor = nextval('monitor_numbers'), environment = ?, tags = ?, "
        f"settled = false where monitor = {monitor.monitor}",
        [environment, tags and to_json(tags)],
    )


def _checked_tags(tags: object) -> dict[str, Any] | None:
    return Scope.parse({"tags": tags}).to_dict().get("tags")


def _with_rules(service: Service, monitor: Stored, rules: Sequence[RuleSpec | str]) -> Stored:
    """A rule that the monitor has already keeps its method."""
    if not rules:
        raise InvalidInput("A monitor needs at least one rule; to stop scoring, pause or detach it.")
    asked = [named_rule(service, item) if isinstance(item, str) else item for item in rules]
    best = with_best_methods(service, replace(monitor, asked=asked))
    methods = {
        (spec.name, spec.fingerprint): rule for spec, rule in zip(monitor.asked, monitor.rules, strict=True)
    }
    kept = [methods.get((s.name, s.fingerprint), rule) for s, rule in zip(asked, best.rules, strict=True)]
    return replace(best, rules=kept)


def _set_paused(service: Service, key: str, paused: bool) -> Monitor:
    catch_up(service, monitor := find(service.database, key))
    with service.database.transaction() as cursor:
        update(cursor, monitor, paused=paused, next_due=monitor.created_at)
    return get_monitor(service, key)


def _checked(
    trigger_mode: str | None,
    sample_pct: float | None,
    idle_seconds: float | None,
    threshold: float | None,
    webhook: str | None,
    guards: Sequence[str] | None,
) -> dict[str, Any]:
    """The settings that were given."""
    if trigger_mode not in (None, *get_args(TriggerMode)):
        raise InvalidInput(
            f"trigger_mode must be one of {listing(get_args(TriggerMode))}, not {trigger_mode!r}."
        )
    if idle_seconds is not None and not (
        isinstance(idle_seconds, int | float) and 0 < idle_seconds <= LONGEST_IDLE_SECONDS
    ):
        raise InvalidInput(
            f"idle_seconds must be above 0 and at most {LONGEST_IDLE_SECONDS:,}, not {idle_seconds!r}."
        )
    settings = {
        "trigger_mode": trigger_mode,
        "sample_pct": None if sample_pct is None else check_sample_pct(sample_pct),
        "idle_seconds": idle_seconds,
        "threshold": Options(threshold=threshold).threshold,
        "guards": None if guards is None else list(Options(guards=guards).guards),
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return given if webhook is None else given | {"webhook": check_webhook(webhook) if webhook else None}


def _check_it_is_the_same(
    monitor: Stored, agent_id: str, environment: str | None, tags: object, asked: list[RuleSpec]
) -> None:
    def fingerprints(specs: list[RuleSpec]) -> set[tuple[str, str]]:
        return {(spec.name, current_spec(spec).fingerprint) for spec in specs}

    changed = sorted({name for name, _ in fingerprints(monitor.asked) ^ fingerprints(asked)})
    if changed or (monitor.agent_id, monitor.environment, monitor.tags) != (agent_id, environment, tags):
        what = (
            f"other rules (they differ in {listing(changed)})"
            if changed
            else "another agent or environment, or other tags"
        )
        raise InvalidInput(
            f"Monitor {monitor.name!r} exists with {what}, and its versions must stay comparable; "
            "edit it or detach it first, or give the new one a name of its own."
        )
