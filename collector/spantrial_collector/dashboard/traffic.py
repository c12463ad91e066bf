"""An agent's traffic: its versions, its scores, and its figures over time."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from spantrial_collector.dashboard import formats
from spantrial_collector.dashboard.charts import SERIES_STYLES, Chart, chart
from spantrial_collector.evaluation.monitors.drift import PERIOD_SECONDS
from spantrial_collector.evaluation.runs.scope import PURPOSES
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.report.wording import first_few, shortened

MOST_PERIODS = {"day": 30, "hour": 48}
FEWEST_PERIODS = 7
LABELS_SHOWN = 3


@dataclass(frozen=True)
class Traffic:
    versions: list[dict[str, Any]]  # newest first
    styles: dict[str | None, int]  # of those that are drawn
    purpose: str
    purposes: list[str]  # that the agent has traces of
    interval: str
    periods: list[datetime]
    charts: list[Chart]


def over_totals(name: str, groups: str, where: str = "true") -> str:
    """The SQL file `name`, which adds up the traces' totals by the columns `groups`."""
    return sql_file(__file__, name).format(
        totals=sql_file(__file__, "totals").format(groups=groups, where=where)
    )


def read_traffic(service: Service, agent_id: str, purpose: str, interval: str) -> Traffic | None:
    """Of one purpose, by default production. With no `interval`, less than two days is drawn hourly."""
    sql = over_totals("versions", "agent_version, purpose, spec_fingerprint", "agent_id = $agent")
    found = service.database.rows(sql, {"agent": agent_id})
    if not (
        purposes := sorted({row["purpose"] for row in found}, key=lambda each: (each != PURPOSES[0], each))
    ):
        return None
    purpose = purpose if purpose in purposes else purposes[0]
    drawn = [row for row in found if row["purpose"] == purpose]
    start, end = min(row["first_seen"] for row in drawn), max(row["last_seen"] for row in drawn)
    end = min(end, datetime.now(UTC))
    interval = interval or ("day" if (end - start).days >= 2 else "hour")
    seconds = PERIOD_SECONDS[interval]
    first, last = (int(time.timestamp()) // seconds for time in (start, end))
    first = max(min(first, last - FEWEST_PERIODS + 1), last - MOST_PERIODS[interval] + 1)
    periods = [datetime.fromtimestamp(slot * seconds, UTC) for slot in range(first, last + 1)]
    rows = service.database.rows(
        sql_file(__file__, "traffic"),
        {"agent": agent_id, "purpose": purpose, "seconds": seconds}
        | {"first": first * seconds, "last": last * seconds},
    )
    latest = sorted(drawn, key=lambda row: row["last_seen"])[-SERIES_STYLES:]
    styles = {row["agent_version"]: at for at, row in enumerate(row for row in drawn[::-1] if row in latest)}
    measures = (
        ("Traces", "traces", formats.amount),
        ("Mean latency", "duration_ms", formats.duration),
        ("Cost per trace", "cost_usd", formats.money),
        ("Error rate", "error_rate", formats.share),
    )
    charts = [chart(title, rows, column, write, periods, styles) for title, column, write in measures]
    return Traffic(drawn, styles, purpose, purposes, interval, periods, charts)


def read_scores(
    service: Service, agent_id: str, purpose: str
) -> list[tuple[str, dict[str | None, tuple[str, int]]]]:
    """Each score's name, and by version what it came to and how many there were."""
    rows: defaultdict[str, defaultdict[str | None, list[dict[str, Any]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for row in service.database.rows(sql_file(__file__, "scores"), {"agent": agent_id, "purpose": purpose}):
        rows[row["name"]][row["agent_version"]].append(row)
    return [(name, _summaries(by_version)) for name, by_version in rows.items()]


def _summaries(by_version: dict[str | None, list[dict[str, Any]]]) -> dict[str | None, tuple[str, int]]:
    yes_or_no = all(row["yes_or_no"] or row["label"] for rows in by_version.values() for row in rows)

    def words(row: dict[str, Any], total: int) -> str:
        if row["label"] is not None:
            return f"{row['count'] / total:.0%} {shortened(row['label'], 20)}"
        return f"{row['mean']:.1%} true" if yes_or_no else f"mean {row['mean']:,.4g}"

    totals = {version: sum(row["count"] for row in rows) for version, rows in by_version.items()}
    return {
        version: (
            first_few([words(row, totals[version]) for row in rows[:LABELS_SHOWN]], len(rows)),
            totals[version],
        )
        for version, rows in by_version.items()
    }
