"""Works through a run, in the caller or in the collector. It lets go of the store while rules work."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from spantrial_collector.evaluation.runs.conversations import batches_of
from spantrial_collector.evaluation.runs.lifecycle import end_run, reopen_run
from spantrial_collector.evaluation.runs.models import Run, VerdictRow
from spantrial_collector.evaluation.runs.page_work import PageWork
from spantrial_collector.evaluation.runs.pages import (
    cache_verdicts,
    cached_verdicts,
    read_page,
    read_spans,
    readable_ids,
    save_verdicts,
)
from spantrial_collector.evaluation.runs.rule_processes import RuleProcesses
from spantrial_collector.evaluation.runs.served_rules import GC_THRESHOLD
from spantrial_collector.evaluation.runs.sql_rules import apply_sql_rules
from spantrial_collector.store.service import Client, Service
from spantrial_evalrules.errors import InvalidInput, SpantrialError
from spantrial_evalrules.judge import JudgeStopped
from spantrial_evalrules.rules import Evaluator, Rule, build_rule
from spantrial_evalrules.verdict import RuleSpec, Verdict

if TYPE_CHECKING:
    from spantrial_collector.evaluation.runs.ray_executor import Cluster

SAVE_EVERY_SECONDS = 0.9  # rules report about once a second

Progress = Callable[[float], object]  # is told how many traces are done

log = logging.getLogger("spantrial")


class Stopping(Exception):
    """The collector is shutting down, or the work is no longer wanted."""


class Once:
    """Fetches a table when it is first asked for, by whichever thread."""

    def __init__(self, fetch: Callable[[], pa.Table]) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self.table: pa.Table | None = None

    def __call__(self) -> pa.Table:
        with self._lock:
            if self.table is None:
                self.table = self._fetch()
            return self.table


class Page(NamedTuple):
    traces: pa.Table
    fetch_spans: Once
    work: PageWork


class StoredCache:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._unsaved: dict[str, Verdict] = {}

    @property
    def is_saved(self) -> bool:
        return not self._unsaved

    def get(self, keys: Sequence[str]) -> dict[str, Verdict]:
        unsaved = {key: self._unsaved[key] for key in keys if key in self._unsaved}
        return self._client.call(cached_verdicts, list(keys)) | unsaved

    def put(self, entries: Mapping[str, Verdict]) -> None:
        self._unsaved.update(entries)

    def save(self, held: Client) -> None:
        if self._unsaved:
            held.call(cache_verdicts, self._unsaved)
            self._unsaved = {}


def execute(
    client: Client,
    run: Run,
    own_rules: Mapping[str, Rule],
    progress: Progress = lambda _: None,
    cluster: "Cluster | None" = None,
) -> Run:
    """Give the run every verdict that it lacks, and end it. Safe to repeat, and to do twice at once."""
    try:
        with closing(Worker(client, run.rules, own_rules)) as worker, _collecting_less():
            worker.fill(run, progress, cluster)
    except BaseException as error:
        with suppress(SpantrialError):
            client.call(end_run, run.id, "interrupted", str(error) or type(error).__name__)
        raise
    return client.call(end_run, run.id, "completed")


@contextmanager
def _collecting_less() -> Iterator[None]:
    """By default each page sets off a search of the whole program for cycles, a quarter of a quick run."""
    usual = gc.get_threshold()
    if lower := 0 < usual[0] < GC_THRESHOLD:
        gc.set_threshold(GC_THRESHOLD)
    try:
        yield
    finally:
        if lower:
            gc.set_threshold(*usual)


class Worker:
    """Applies one list of rules to any runs that have it. A judge's spending cap holds while it is open."""

    def __init__(self, client: Client, specs: Sequence[RuleSpec], own_rules: Mapping[str, Rule]) -> None:
        self._client = client
        self._rules = {
            number: build_rule(spec, own_rules) for number, spec in enumerate(specs) if spec.kind != "sql"
        }
        for number, rule in self._rules.items():
            if rule.spec.fingerprint != specs[number].fingerprint:  # such as by an upgrade of spantrial
                raise InvalidInput(f"Rule {rule.name!r} has changed since the run began; start a new run.")
        self._cache = StoredCache(client)
        self._evaluator = Evaluator(self._rules.values(), cache=self._cache)
        # Reads the next page while workers judge this one.
        self._reader = ThreadPoolExecutor(1, "spantrial-read")
        pool = client.rule_processes if isinstance(client, Service) else None
        self._processes = RuleProcesses(pool, self._rules, {number: specs[number] for number in self._rules})

    def close(self) -> None:
        self._reader.shutdown()
        self._processes.close()
        self._evaluator.__exit__()

    def fill(self, run: Run, progress: Progress = lambda _: None, cluster: "Cluster | None" = None) -> None:
        """Judge the traces that `run` has left, until there are no more or it is cancelled."""
        client = self._client
        if len(self._rules) < len(run.rules):
            client.call(apply_sql_rules, run.id)
        unsaved: list[VerdictRow] = []
        fingerprints = [spec.fingerprint for spec in run.rules]

        ahead: Future[Page | None] | None = None

        def store(held: Client, rows: list[VerdictRow], done: int) -> bool:
            done = min(done, run.end_position)  # what a monitor has added meanwhile still lacks its SQL rules
            return held.call(save_verdicts, run.number, fingerprints, rows, done)

        def save(done: int) -> bool:
            if ahead:
                ahead.result()  # it saves the verdicts before these
            with client.hold() as held:
                self._cache.save(held)
                go_on = store(held, unsaved, done)
            unsaved.clear()
            return go_on

        def save_and_read(rows: list[VerdictRow], done: int, start: int) -> Page | None:
            """Together, since opening the store is slow. None if the run should not go on."""
            with client.hold() as held:
                return self._read(held, run, start, with_spans=True) if store(held, rows, done) else None

        if not self._rules:
            save(run.end_position)
            return
        start, saved_at = run.next_position, time.monotonic()
        page: Page | None = self._read(client, run, start)
        while page and page.traces:
            traces, fetch_spans, work = page
            end = max(traces["position"].drop_null().to_pylist()) + 1
            ahead = None
            if self._processes.keeps_workers_busy and end < run.end_position and self._cache.is_saved:
                ahead = self._reader.submit(save_and_read, unsaved, start, end)
                unsaved, saved_at = [], time.monotonic()
            if cluster:
                chunks = cluster.verdicts(client, traces, fetch_spans, self._rules, work, self._evaluator)
            else:
                left = run.end_position - start
                chunks = self._processes.verdicts(traces, fetch_spans, work, self._evaluator, left)
            judged, wanted = 0, max(len(work.items), 1)
            try:
                for rows in chunks:
                    unsaved += rows
                    judged += len(rows)
                    progress(start + (end - start) * judged / wanted)
                    # By the clock, and not between pages, when workers would wait for it.
                    if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                        if not save(work.first_unfinished(unsaved, end)):
                            return
                        saved_at = time.monotonic()
            except (KeyboardInterrupt, Stopping, JudgeStopped):
                save(work.first_unfinished(unsaved, end))
                raise
            finally:
                chunks.close()  # which stops the rules
                work.release_spans()
                fetch_spans.table = None
            if (start := end) >= run.end_position:
                break
            del page, work, chunks
            gc.collect(1)  # the page's traces refer to each other
            page = ahead.result() if ahead else self._read(client, run, end)
        save(run.end_position if page else start)

    def _read(self, client: Client, run: Run, start: int, *, with_spans: bool = False) -> Page:
        with client.hold() as held:
            traces = held.call(read_page, run.number, start)
            wanted = readable_ids(traces), *batches_of(traces)
            spans = Once(partial(self._client.call, read_spans, *wanted))
            spans.table = held.call(read_spans, *wanted) if with_spans else None
        return Page(traces, spans, PageWork(traces, spans, self._rules))


def run_in_background(service: Service, run: Run) -> None:
    def stop_with_the_collector(_: float) -> None:
        if service.stopping.is_set():
            raise Stopping("the collector was stopped")

    def work() -> None:
        try:
            execute(service, run, service.rules, stop_with_the_collector)
        except (Stopping, SpantrialError) as error:
            log.warning("Run %s was interrupted: %s", run.id, error)
        finally:
            service.runs_at_work.discard(run.number)

    service.runs_at_work.add(run.number)
    service.in_background(work)


def resume_collector_runs(service: Service) -> None:
    """Take up what the last collector on this store left unfinished."""
    for row in service.database.rows(
        "select run_id from stored_runs "
        "where kind = 'eval' and in_collector and status in ('running', 'interrupted')"
    ):
        run_in_background(service, reopen_run(service, row["run_id"]))
