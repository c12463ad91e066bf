"""What a monitor has seen, sampled, scored and skipped, and why."""

from collections.abc import Iterator
from dataclasses import fields

from spantrial_collector.evaluation.monitors.models import Bucket, Monitor, Settings, Stored
from spantrial_collector.evaluation.runs.creation import runs_here
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import CHOICES_SHOWN, listing
from spantrial_evalrules.plaintext import one_line
from spantrial_evalrules.report.wording import counted

LATEST_TRACES = 1_000
REASON_SHOWN = 200
NO_ALERTS = (
    "No alert will come by itself until a collector scores this monitor: start `spantrial serve`, "
    "with --rules if the monitor has Python rules."
)


def describe(service: Service, monitor: Stored) -> Monitor:
    rows = service.database.rows(sql_file(__file__, "buckets"), {"monitor": monitor.monitor})
    paused = sum(row.pop("paused") for row in rows)
    seen, sampled, scored = (sum(row[key] for row in rows) for key in ("seen", "sampled", "scored"))
    why = [*obstacles(service, monitor), *_silent_rules(service, monitor)]
    if monitor.webhook and not scores_here(service, monitor):
        why.append(NO_ALERTS)
    if undrawn := seen - sampled - paused:
        why.append(f"{counted(undrawn, 'trace')} skipped: outside the sample.")
    if paused:
        why.append(f"{counted(paused, 'trace')} skipped: the monitor was paused; a backfill takes them in.")
    if not seen:
        why.append(_why_nothing_is_seen(service, monitor))
    if unversioned := sum(row["seen"] for row in rows if row["agent_version"] is None):
        why.append(
            f"{counted(unversioned, 'trace')} with no agent_version: set it in st.init to compare them."
        )
    return Monitor(
        **{field.name: getattr(monitor, field.name) for field in fields(Settings)},
        webhook_host=monitor.webhook_host,
        in_collector=scores_here(service, monitor),
        seen=seen,
        sampled=sampled,
        scored=scored,
        waiting=sampled - scored,
        skipped=seen - sampled,
        why=why,
        buckets=[Bucket(**row) for row in rows],
    )


def scores_here(service: Service, monitor: Stored) -> bool:
    return service.resident and not _rules_elsewhere(service, monitor)


def _rules_elsewhere(service: Service, monitor: Stored) -> list[str]:
    return [spec.name for spec in monitor.rules if not runs_here(service, spec)]


def obstacles(service: Service, monitor: Stored) -> Iterator[str]:
    """Why sampled traces have no verdict yet, or an alert has not arrived."""
    [row] = service.database.rows(sql_file(__file__, "waiting"), {"monitor": monitor.monitor})
    idle = f"{monitor.idle_seconds:g} s"
    if monitor.paused:
        yield "The monitor is paused."
    elif row["open"]:
        yield (
            f"{counted(row['open'], 'trace')} waiting: the conversation ends with st.end_conversation, "
            f"or after {idle} of quiet."
        )
    if row["incomplete"]:
        yield f"{counted(row['incomplete'], 'trace')} waiting: some spans are missing, for up to {idle}."
    if monitor.problem and row["admitted"]:
        yield f"Scoring failed, and will be tried again: {monitor.problem}"
    if row["admitted"]:
        yield f"{counted(row['admitted'], 'trace')} waiting: {who_scores(service, monitor)}."
    if row["alert_error"]:
        then = "it will be tried again" if row["retrying"] else "it was given up"
        yield f"The webhook failed ({row['alert_error']}); {then}."


def who_scores(service: Service, monitor: Stored) -> str:
    elsewhere = _rules_elsewhere(service, monitor)
    if changed := [name for name in elsewhere if name in service.rules]:
        return (
            f"the collector's {listing(changed)} is not what the monitor was attached with; put the old one "
            "back, or give `spantrial monitors edit` the monitor's rules, which scores every version again"
        )
    if elsewhere:
        return (
            f"{listing(elsewhere)} can run only in a collector started with --rules, "
            "or in a process that asks for drift and has the same rules"
        )
    return "the rules are at work" if service.resident else "with no collector, drift scores them when asked"


def _silent_rules(service: Service, monitor: Stored) -> Iterator[str]:
    buckets = service.database.rows(
        "select run, traces_done from stored_runs join monitor_buckets using (run) "
        f"where monitor = {monitor.monitor} order by heartbeat_at desc limit 2"
    )
    latest = [f"(run = {b['run']} and position >= {b['traces_done'] - LATEST_TRACES})" for b in buckets]
    sql = sql_file(__file__, "silent_rules").format(latest=" or ".join(latest) or "false")
    for row in service.database.rows(sql):
        name, reason = monitor.rules[row["rule"]].name, one_line(row["reason"], REASON_SHOWN)
        gave = counted(row["errors"], "error") if row["errors"] else "no pass or fail"
        among = counted(row["verdicts"], "verdict")
        yield f"{name} gave {gave} in its latest {among}: {reason or 'it did not apply'}"


def _why_nothing_is_seen(service: Service, monitor: Stored) -> str:
    where, params = monitor.where()
    [stored] = service.database.rows(f"select count(*) as traces from stored_traces where {where}", params)
    if stored["traces"]:
        return f"No new trace has come; a backfill takes in the {stored['traces']:,} from before."
    others = service.database.rows(
        "select agent_id || coalesce(' in ' || environment, '') as agent from stored_traces "
        "where purpose = 'production' and agent_id is not null "
        f"group by 1 order by max(batch) desc limit {CHOICES_SHOWN}"
    )
    wanted = monitor.agent_id + (f" in {monitor.environment}" if monitor.environment else "")
    wanted += f" with the tags {monitor.tags}" if monitor.tags else ""
    return f"No trace of {wanted} has come; the agents seen are: {listing(row['agent'] for row in others)}."
