"""Brings a monitor's buckets up to date with the store. Each step is one transaction."""

import time
from dataclasses import replace
from datetime import datetime

from spantrial_collector.evaluation.monitors.admission import admit
from spantrial_collector.evaluation.monitors.enqueue import enqueue_traces
from spantrial_collector.evaluation.monitors.lookup import read_monitors, update
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.monitors.rescoring import rescore
from spantrial_collector.evaluation.runs.creation import (
    has_late_outcomes,
    insert_rules,
    resolve_methods,
    scope_facts,
)
from spantrial_collector.evaluation.runs.lifecycle import get_run, list_runs
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.scope import Scope
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.rows import to_json
from spantrial_collector.store.service import Service
from spantrial_evalrules.rules import current_spec

TRACES_TO_FIX_METHODS = 200  # until an agent has sent this many, its rules' methods may still change
TRACES_CONSULTED = 5_000
MOST_LOOKED_UP_SINGLY = 20
PAUSE_SECONDS = 0.005


def catch_up(service: Service, monitor: Stored) -> None:
    """Take in every trace stored so far, and admit the sessions that have ended."""
    until, more = last_batch(service), True
    while more and not service.stopping.is_set():
        with service.database.transaction() as cursor:
            if not (found := read_monitors(cursor, f"monitor = {monitor.monitor}")):
                return
            monitor = _with_current_rules(cursor, found[0])
            batch = monitor.batch
            if batch < until:
                batch = enqueue_traces(cursor, monitor, batch, until, stored_late=not service.resident)
                update(cursor, monitor, batch=batch)
            more = batch < until
            if not more and not monitor.paused:
                monitor = _with_resolved_methods(service, cursor, monitor)
                more = rescore(cursor, monitor) | admit(cursor, monitor)
        if more:
            _let_others_write(service)


def backfill(service: Service, monitor: Stored, since: datetime | None, until: datetime | None) -> None:
    """Queue the traces that `catch_up` has gone past without sampling."""
    batch, within = 0, Scope({}, since, until).where()
    while batch < monitor.batch and not service.stopping.is_set():
        with service.database.transaction() as cursor:
            if not (found := read_monitors(cursor, f"monitor = {monitor.monitor}")):
                return
            batch = enqueue_traces(cursor, found[0], batch, monitor.batch, stored_late=True, within=within)
        _let_others_write(service)


def _let_others_write(service: Service) -> None:
    """Nobody waits for a long backlog. A lock is not fair, so without the pause this thread would keep it."""
    service.writer.commit_waiting()
    time.sleep(PAUSE_SECONDS)


def last_batch(service: Service) -> int:
    [row] = service.database.rows("select coalesce(max(batch), 0) as batch from stored_traces")
    return int(row["batch"])


def unscored_buckets(service: Service, monitor: Stored) -> list[Run]:
    """Newest first, since those are the ones that are compared."""
    behind = service.database.rows(
        "select run_id from stored_runs join monitor_buckets using (run) "
        f"where monitor = {monitor.monitor} and traces_done < trace_count order by first_seen desc"
    )
    runs = {run.id: run for run in list_runs(service)} if len(behind) > MOST_LOOKED_UP_SINGLY else {}
    return [runs.get(row["run_id"]) or get_run(service, row["run_id"]) for row in behind]


def with_best_methods(service: Service, monitor: Stored) -> Stored:
    """With the methods that suit the agent's latest traces."""
    where, params = monitor.where()
    latest = f"select batch from stored_traces where {where} order by batch desc limit {TRACES_CONSULTED}"
    facts = scope_facts(service, f"{where} and batch >= (select min(batch) from ({latest}))", params)
    share = 1 if has_late_outcomes(service, monitor.agent_id, facts["matched"]) else facts["outcome_share"]
    rules = resolve_methods(service, monitor.asked, share or 0, [])
    final = rules == monitor.asked or (facts["matched"] or 0) >= TRACES_TO_FIX_METHODS
    return replace(monitor, rules=rules, settled=final)


def _with_resolved_methods(service: Service, cursor: Cursor, monitor: Stored) -> Stored:
    """If an agent turns out to record outcomes, every version is scored again by them.

    Those in its traces show early on. Late ones may start to come at any time.
    """
    scored = f"select 1 from stored_traces where score_batch > {monitor.score_batch} limit 1"
    if monitor.settled and cursor.execute(scored).fetchall():
        best = replace(monitor, rules=resolve_methods(service, monitor.asked, 1, []))
        if best != monitor and has_late_outcomes(service, monitor.agent_id, TRACES_CONSULTED):
            change_rules(cursor, monitor, best)
            return best
    queued = f"select 1 from monitor_queue where monitor = {monitor.monitor} limit 1"
    if monitor.settled or not (cursor.execute(queued).fetchall() or cursor.execute(scored).fetchall()):
        return monitor
    best = with_best_methods(service, monitor)
    change_rules(cursor, monitor, best)
    return best


def _with_current_rules(cursor: Cursor, monitor: Stored) -> Stored:
    """If an upgrade has revised a built-in rule, every version is scored again by the new revision."""
    asked, rules = (list(map(current_spec, specs)) for specs in (monitor.asked, monitor.rules))
    current = replace(monitor, asked=asked, rules=rules)
    if current != monitor:
        change_rules(cursor, monitor, current)
    return current


def change_rules(cursor: Cursor, old: Stored, new: Stored) -> None:
    """Every bucket is scored again. The verdicts of a rule that is unchanged stay."""
    update(cursor, old, asked=to_json(new.asked), rules=to_json(new.rules), settled=new.settled)
    before, after = ([(spec.name, spec.fingerprint) for spec in each.rules] for each in (old, new))
    if before == after:
        return
    buckets = f"select run from monitor_buckets where monitor = {old.monitor}"
    kept = {number: after.index(rule) for number, rule in enumerate(before) if rule in after}
    cursor.execute(
        f"delete from stored_verdicts where run in ({buckets}) and not list_contains(?, rule)", [list(kept)]
    )
    if moves := " ".join(f"when {was} then {now}" for was, now in kept.items() if was != now):
        cursor.execute(
            f"update stored_verdicts set rule = case rule {moves} else rule end where run in ({buckets})"
        )
    cursor.execute(f"delete from run_rules where run in ({buckets})")
    insert_rules(cursor, [run for (run,) in cursor.execute(buckets).fetchall()], new.rules)
    if len(kept) < len(after):
        cursor.execute(f"update stored_runs set traces_done = 0 where run in ({buckets})")
