"""One version of an agent against another, and pass rates over time."""

from dataclasses import replace

import pyarrow as pa

from spantrial_collector.evaluation.comparisons.operations import compare_stored
from spantrial_collector.evaluation.monitors.lookup import find
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.monitors.status import describe, obstacles
from spantrial_collector.evaluation.monitors.versions import Pair, Versions
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.evaluation.runs.results import graded_sql
from spantrial_collector.store.service import Service, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.report.data import loaded

PERIOD_SECONDS = {"day": 86_400, "hour": 3_600}
MOST_PERIODS = 1_000
WORST_FIRST = ("worse", "wait", "no worse", "better")


@read_operation
def drift(
    service: Service, monitor: str, options: Options, a: str | None = None, b: str | None = None
) -> Comparison:
    """Version `b` against version `a`, by a verdict that is safe to look at again and again.

    Where several versions are under test, it is the worst of their comparisons, with a note on the others.
    """
    found = find(service.database, monitor, by_agent=True)
    if not (compared := compare_versions(service, found, options, a, b)):
        shown = describe(service, found)
        seen = listing(each.agent_version for each in shown.buckets if each.agent_version and each.seen)
        raise NotFound(
            " ".join([f"Drift needs two versions, and {found.name} has seen: {seen}.", *shown.why])
        )
    worst, *others = compared
    beside = [f"{each.b.label} is under test too, against {each.a.label}: {each.drift}." for each in others]
    return loaded(replace(worst, notes=[*worst.notes, *beside, *obstacles(service, found)]))


def compare_versions(
    service: Service, monitor: Stored, options: Options, a: str | None = None, b: str | None = None
) -> list[Comparison]:
    """Each version that is under test against its baseline, worst first."""
    versions = Versions(service.database, monitor)
    pairs = {pair[1].run_id: pair for pair in versions.pairs(a, b)}
    compared = [compare_pair(service, monitor, pair, options) for pair in pairs.values()]
    compared.sort(key=lambda each: WORST_FIRST.index(str(each.drift)))
    if compared and (worst := compared[0]).drift == "better" and a is None:
        # A fix for a broken release beats that release long before it has made up the loss.
        older = versions.before_baseline(pairs[str(worst.b.run_id)])
        if older and (against := compare_pair(service, monitor, older, options)).drift == "worse":
            new, old = against.b.label, against.a.label
            note = f"{new} is still worse than {old}, the version before {worst.a.label}."
            compared[0] = replace(worst, notes=[*worst.notes, note])
    return compared


def compare_pair(service: Service, monitor: Stored, pair: Pair, options: Options) -> Comparison:
    return compare_stored(service, pair[0].run_id, pair[1].run_id, monitor.options(options))


@read_operation
def pass_rates(service: Service, monitor: str, interval: str = "day", periods: int = 30) -> pa.Table:
    """A row for each version, rule and period (UTC). `pass_rate` is null where nothing was scored."""
    if interval not in PERIOD_SECONDS:
        raise InvalidInput(f"interval must be one of {listing(PERIOD_SECONDS)}, not {interval!r}.")
    if not isinstance(periods, int) or not 0 < periods <= MOST_PERIODS:
        raise InvalidInput(f"periods must be a whole number from 1 to {MOST_PERIODS:,}, not {periods!r}.")
    number, period_ns = (
        find(service.database, monitor, by_agent=True).monitor,
        PERIOD_SECONDS[interval] * 10**9,
    )
    buckets = service.database.rows(sql_file(__file__, "recent_buckets"), [number, period_ns, periods])
    runs = [get_run(service, bucket["run_id"]) for bucket in buckets]
    graded = " union all ".join(f"select {r.number} as run, * from ({graded_sql(service, r)})" for r in runs)
    sql = sql_file(__file__, "pass_rates")
    return service.database.read(
        sql.format(
            monitor=number,
            graded=graded or "from stored_verdicts limit 0",
            period_ns=period_ns,
            periods=periods,
        )
    )
