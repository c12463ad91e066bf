"""A rollout over time: each version's share of the traffic, and each rule's interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from math import isfinite

from spantrial_collector.dashboard import formats
from spantrial_collector.dashboard.charts import Chart, chart, period_text, round_up
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.report.layout import TONES
from spantrial_evalrules.report.results import Significance
from spantrial_evalrules.report.wording import IN_A_TABLE, Figures

PERIODS = 12
# Each earlier interval costs about as much as a comparison, so large runs get one in every few periods.
STRIDES = (50_000, 1), (150_000, 2), (400_000, 4)
LONGEST_STRIDE = 6
POINTS = Figures("pass_rate")


@dataclass(frozen=True)
class Rollout:
    periods: list[datetime]  # by their ends
    shares: list[dict[str, object]]
    earlier: dict[int, dict[str, Significance]]  # by period, then by rule


@dataclass(frozen=True)
class Interval:
    x: float
    top: float
    y: float | None  # None if it is off the plot
    bottom: float
    tone: str
    title: str


@dataclass(frozen=True)
class IntervalChart:
    title: str
    ticks: list[str]
    first: str
    last: str
    band: float  # half the height that is within the threshold
    intervals: list[Interval]


def read_rollout(service: Service, monitor: Stored, a: Run, b: Run) -> Rollout | None:
    from spantrial_collector.evaluation.comparisons.tables import load_runs  # SciPy is slow to load
    from spantrial_evalrules.compare.history import history

    params = {"monitor": monitor.monitor, "run": b.number, "periods": PERIODS}
    if not (rows := service.database.rows(sql_file(__file__, "shares"), params)):
        return None
    ends = [rows[0]["first"] + rows[0]["step"] * (place + 1) for place in range(PERIODS)]
    periods = [datetime.fromtimestamp(end, UTC) for end in ends]
    given = {(row["place"], row["agent_version"]): row["share"] for row in rows}
    versions = {a.agent_version, b.agent_version, *(version for _, version in given)}
    shares = [
        {"period": periods[place], "agent_version": version, "share": given.get((place, version), 0)}
        for place in {place for place, _ in given}
        for version in versions
    ]
    stride = next((each for most, each in STRIDES if a.trace_count + b.trace_count <= most), LONGEST_STRIDE)
    options = monitor.options()
    found = history(*load_runs(service.database, a, b, options), options, ends[stride - 1 : -1 : stride])
    return Rollout(periods, shares, {ends.index(time): tests for time, tests in found.items()})


def rollout_charts(
    rollout: Rollout, present: Comparison, styles: Mapping[str | None, int]
) -> list[Chart | IntervalChart]:
    """The last interval is the present comparison's, so that the chart ends where the table stands."""
    charts: list[Chart | IntervalChart] = [
        chart("Share of the traffic", rollout.shares, "share", formats.share, rollout.periods, styles)
    ]
    for rule in (rule for rule in present.per_rule if not rule.left_out):
        tests = {at: each[rule.rule_name] for at, each in rollout.earlier.items() if rule.rule_name in each}
        tests[PERIODS - 1] = rule.significance
        charts.append(_interval_chart(rule.rule_name, tests, present.threshold, rollout.periods))
    return charts


def _interval_chart(
    name: str, tests: Mapping[int, Significance], threshold: float, periods: Sequence[datetime]
) -> IntervalChart:
    known = {at: test for at, test in tests.items() if isfinite(test.ci_lower) and isfinite(test.ci_upper)}
    # The first intervals may be very wide. They are cut off, so that the later ones can be read.
    later = [
        abs(end) for test in [*known.values()][len(known) // 3 :] for end in (test.ci_lower, test.ci_upper)
    ]
    reach = min(round_up(max([2 * threshold, *later]) * 1.1), 1)

    def y(change: float) -> float:
        return round(50 - 50 * min(max(change / reach, -1), 1), 2)

    intervals = [
        Interval(
            round(100 * (at + 0.5) / len(periods), 2),
            y(test.ci_upper),
            y(test.delta) if abs(test.delta) <= reach else None,
            y(test.ci_lower),
            TONES[test.verdict],
            f"By {period_text(periods[at], periods)}: {POINTS.change(test.delta)} "
            f"{POINTS.interval(test.ci_lower, test.ci_upper)}, {IN_A_TABLE[test.verdict].lower()}",
        )
        for at, test in known.items()
    ]
    ticks = [f"{100 * reach:+g} pts", "0", f"{-100 * reach:+g} pts"] if intervals else []
    first, last = (period_text(periods[at], periods) for at in (0, -1))
    return IntervalChart(f"Change in {name}", ticks, first, last, 50 - y(threshold), intervals)
