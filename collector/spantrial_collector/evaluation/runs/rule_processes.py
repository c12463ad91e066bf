"""Applies rules in worker processes: a collector's Python rules, and built-in ones if that is quicker."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.evaluation.runs.models import VerdictRow
from spantrial_collector.evaluation.runs.page_work import Chunks, PageWork, Place
from spantrial_collector.evaluation.runs.pieces import Pace, Pieces
from spantrial_collector.evaluation.runs.rule_tasks import GRACE_SECONDS, judge_turns, silence_allowed
from spantrial_collector.evaluation.runs.served_rules import set_up_for
from spantrial_collector.store.processes import ProcessDied, ProcessPool, WorkerProcess
from spantrial_collector.store.resources import worker_count
from spantrial_evalrules.errors import Unavailable
from spantrial_evalrules.rules import Evaluator, Rule
from spantrial_evalrules.rules.evaluator import ASYNC_CONCURRENCY
from spantrial_evalrules.verdict import ERROR, RuleSpec

WORTH_SECONDS = 1.5  # of work that is left; a worker takes about a third of that to start
FEWEST_TRACES, MANY_TRACES = 200, 5_000
LOOK_EVERY_SECONDS = 0.5
PATIENCE_SECONDS = 1.0  # then a run gets a process past the pool's size, so that no run can starve another
TIMED_OUT = "TimeoutError: timed out after"

log = logging.getLogger("spantrial")


class RuleProcesses:
    """`pool` is the collector's. Without one, users' code stays in this process, where its globals are."""

    def __init__(self, pool: ProcessPool | None, rules: Mapping[int, Rule], specs: Mapping[int, RuleSpec]):
        self._own_pool = pool is None
        self._pool = pool or ProcessPool(worker_count(), set_up_for([]))
        self._isolated = {n: spec for n, spec in specs.items() if pool and _may_hang(spec)}
        self._portable = {
            n: spec for n, spec in specs.items() if spec.kind != "python" and not rules[n].needs_caller
        }
        self._lanes = max(min(worker_count(), self._pool.size), 1)
        self._pace = Pace(ASYNC_CONCURRENCY)
        self._spreading = False  # whether the portable rules go to workers too
        self._spent, self._judged = 0.0, 0.0  # seconds and traces, in this process

    @property
    def keeps_workers_busy(self) -> bool:
        """Whether built-in rules were slow enough to be spread, which those that read no spans seldom are."""
        return self._spreading

    def close(self) -> None:
        if self._own_pool:
            self._pool.close()

    def verdicts(
        self,
        page: pa.Table,
        fetch_spans: Callable[[], pa.Table],
        work: PageWork,
        evaluator: Evaluator,
        traces_left: int,
    ) -> Chunks:
        """The verdicts of `work`. `evaluator` gives those that are left to this process."""
        judged: set[Place] = set()
        self._spreading &= self._is_worth_it(traces_left)
        if not self._spreading:
            yield from self._here(work, evaluator, judged, len(page), traces_left)
        if sent := self._isolated | (self._portable if self._spreading else {}):
            lanes = _Lanes(self._pool, sent, Pieces(page, self._pace), self._pace, fetch_spans, judged)
            with closing(lanes):
                yield from lanes.verdicts(self._lanes)
        work.leave_out(judged)
        yield from work.verdicts(evaluator)

    def _here(
        self, work: PageWork, evaluator: Evaluator, judged: set[Place], traces: int, traces_left: int
    ) -> Chunks:
        """The built-in rules, until they prove slow enough for workers and those have started."""
        if self._lanes == 1 or traces_left < FEWEST_TRACES:
            return
        if (
            traces_left >= MANY_TRACES
            and not self._spent
            and "hallucination" in {s.kind for s in self._portable.values()}
        ):
            self._pool.warm_up()  # it is slow enough on any traces, so there is no need to time it first
        items = work.items_of(self._portable.keys() - self._isolated.keys())
        started = time.monotonic()
        with closing(work.verdicts(evaluator, items)) as chunks:
            for rows in chunks:
                self._spent += time.monotonic() - started
                self._judged += (share := traces * len(rows) / len(items))
                traces_left -= int(share)
                judged.update(row[:2] for row in rows)
                yield rows
                if self._is_worth_it(traces_left):
                    if self._pool.has_idle:
                        self._spreading = True
                        return
                    self._pool.warm_up()
                started = time.monotonic()

    def _is_worth_it(self, traces_left: int) -> bool:
        seconds = traces_left * self._spent / max(self._judged, 1)
        return seconds > (LOOK_EVERY_SECONDS if self._pool.has_idle else WORTH_SECONDS)


def _may_hang(spec: RuleSpec) -> bool:
    """Other built-in rules match users' patterns under a time limit."""
    return spec.kind == "python" or (spec.kind == "json_schema" and "patternProperties" in str(spec.config))


class _Lanes:
    """Threads that each keep one worker busy with pieces of a page. Adds to `judged` as verdicts come."""

    def __init__(
        self,
        pool: ProcessPool,
        specs: Mapping[int, RuleSpec],
        pieces: Pieces,
        pace: Pace,
        fetch_spans: Callable[[], pa.Table],
        judged: set[Place],
    ) -> None:
        self._pool, self._specs, self._pieces, self._pace = pool, specs, pieces, pace
        self._fetch_spans, self._judged = fetch_spans, judged
        self._lock = threading.Lock()
        self._results: queue.SimpleQueue[list[VerdictRow] | BaseException | None] = queue.SimpleQueue()
        self._busy: set[WorkerProcess] = set()
        self._closed = False
        self._finished = threading.Event()  # every piece has been taken

    def verdicts(self, count: int) -> Chunks:
        for lane in range(count):
            threading.Thread(target=self._run, args=(lane, count), daemon=True).start()
        while count:
            try:
                result = self._results.get(timeout=LOOK_EVERY_SECONDS)
            except queue.Empty:
                result = []  # the caller shows that it is alive, and sees a cancel
            if isinstance(result, BaseException):
                raise result
            if result is None:
                count -= 1
            else:
                yield result

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._busy:
                process.kill()

    def _run(self, lane: int, count: int) -> None:
        try:
            while self._pieces and not self._closed:
                if lane and not self._is_needed():
                    continue
                self._pool.wait_for_room(PATIENCE_SECONDS)
                with self._lock:
                    piece = self._pieces.take(count) if self._pieces else None
                    if not self._pieces:
                        self._finished.set()
                if piece:
                    self._judge(piece)
            self._results.put(None)
        except BaseException as error:
            self._results.put(error)

    def _is_needed(self) -> bool:
        """A further lane takes a process that is idle, and starts one only for work that goes on."""
        if self._pool.has_idle:
            return True
        self._finished.wait(LOOK_EVERY_SECONDS)
        return bool(self._pieces) and self._pool.wait_for_room(0)

    def _judge(self, piece: pa.Table) -> None:
        """After a crash the rest is judged one by one, so the next crash is known to be one verdict's."""
        places = {(position, rule) for position in piece["position"].to_pylist() for rule in self._specs}
        one_by_one = False
        while not self._closed:
            try:
                with self._pool.lease() as process:
                    if self._attempt(process, piece, places, one_by_one):
                        return
            except ProcessDied as death:
                raise Unavailable(
                    f"A worker process for rules ended before it could work ({death})."
                ) from None
            one_by_one = True

    def _attempt(self, process: WorkerProcess, piece: pa.Table, places: set[Place], one_by_one: bool) -> bool:
        def spans() -> pa.Table:
            every = self._fetch_spans()
            return every.filter(pc.is_in(every["trace_id"], piece["trace_id"]))

        current: Place | None = None
        started = heard = time.monotonic()
        reusable = False
        try:
            with self._lock:
                if self._closed:
                    return True
                self._busy.add(process)
                done = places & self._judged
            stuck = False  # a thread of it is still in a rule
            for message in process.stream(judge_turns, self._specs, piece, done, one_by_one, answer=spans):
                heard = time.monotonic()
                if isinstance(message, tuple):
                    current = message
                else:
                    stuck |= any(row[2] == ERROR and row[5].startswith(TIMED_OUT) for row in message)
                    self._give(message)
            self._pace.record(len(piece), time.monotonic() - started)
            reusable = not stuck
            return True
        except ProcessDied as death:
            if one_by_one and current is None:
                raise
            if current and current not in self._judged and not self._closed:
                self._give([self._blame(current, death, time.monotonic() - heard)])
            return False
        finally:
            with self._lock:
                self._busy.discard(process)
            if not reusable:
                process.kill()

    def _blame(self, place: Place, death: ProcessDied, silence: float) -> VerdictRow:
        limit = silence_allowed([self._specs[place[1]]]) - GRACE_SECONDS
        reason = f"{TIMED_OUT} {limit:g} s" if silence > limit else f"the rule ended its process ({death})"
        log.warning("Rule %r cost a worker, and one verdict: %s", self._specs[place[1]].name, reason)
        return *place, ERROR, None, None, reason, None, None

    def _give(self, rows: list[VerdictRow]) -> None:
        with self._lock:
            self._judged.update(row[:2] for row in rows)
        self._results.put(rows)
