"""Each monitor's present verdict, which the first page and an agent's page share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from spantrial_collector.dashboard.compared_runs import max_age
from spantrial_collector.dashboard.page_cache import PageCache, Pending
from spantrial_collector.dashboard.request import PageRequest, url
from spantrial_collector.evaluation.monitors.drift import compare_versions
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.monitors.status import scores_here
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import SpantrialError

# Each state's tone, worst first.
TONES = {
    "worse": "bad",
    "not scoring": "unsure",
    "wait": "unsure",
    "checking": "level",
    "paused": "unsure",
    "no worse": "level",
    "better": "good",
    "watching": "level",
}
MONITORS_AT_FULL_RATE = 3
_compared: PageCache[list[Comparison]] = PageCache(2_000)  # without their flips, so each is small


@dataclass(frozen=True)
class LiveVerdict:
    monitor: Stored
    stamp: Hashable  # changes with its buckets
    state: str
    compared: list[Comparison] = field(default_factory=list)  # worst first
    problem: str | None = None

    @property
    def tone(self) -> str:
        return TONES[self.state]

    @property
    def rank(self) -> int:
        return list(TONES).index(self.state)

    def link(self, comparison: Comparison) -> str:
        return comparison_url(self.monitor, comparison.a.run_id, comparison.b.run_id)


def comparison_url(monitor: Stored, a: str | None, b: str | None) -> str:
    """With the monitor's threshold and guards, so that the page gives the monitor's verdict."""
    return url("/compare", a=a, b=b, threshold=monitor.threshold, guards=", ".join(monitor.guards))


def live_verdicts(request: PageRequest, monitors: Sequence[Stored]) -> list[LiveVerdict]:
    """Worst first. Many monitors are each compared less often, so that an open page costs about the same."""
    rows = request.rows(sql_file(__file__, "buckets_stamp")) if monitors else []
    stamps = {row["monitor"]: tuple(row.values()) for row in rows}
    among = max(len(monitors) // MONITORS_AT_FULL_RATE, 1)
    found = [_verdict(request, each, stamps.get(each.monitor), among) for each in monitors]
    return sorted(found, key=lambda each: each.rank)


def definition(monitor: Stored) -> Hashable:
    """What was worked out under another definition is wrong, and not only old."""
    return monitor.monitor, monitor.options(), *((spec.name, spec.fingerprint) for spec in monitor.rules)


def _verdict(request: PageRequest, monitor: Stored, stamp: Hashable, among: int) -> LiveVerdict:
    work = partial(_compare, request.service, monitor)
    try:
        compared = request.cached(_compared, definition(monitor), stamp, work, among, max_age(monitor.rules))
    except Pending:
        return LiveVerdict(monitor, stamp, "checking")
    except SpantrialError as error:  # one monitor's trouble must not hide the others' verdicts
        return LiveVerdict(monitor, stamp, "not scoring", problem=str(error))
    state, problem = str(compared[0].drift) if compared else "watching", monitor.problem
    if not scores_here(request.service, monitor):
        problem = "The collector lacks some of its rules, so traces are scored only when drift is asked for."
    if state != "worse" and (monitor.paused or problem):  # what it last found says nothing of the present
        state = "paused" if monitor.paused else "not scoring"
    return LiveVerdict(monitor, stamp, state, compared, problem)


def _compare(service: Service, monitor: Stored) -> list[Comparison]:
    return [replace(each, flips=[], per_task=[]) for each in compare_versions(service, monitor, Options())]
