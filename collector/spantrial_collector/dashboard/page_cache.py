"""Answers that may be slow are worked out in the background and kept, so that no page waits long."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from math import inf
from typing import Any, Generic, TypeVar

from spantrial_collector.store.service import Service
from spantrial_evalrules.errors import SpantrialError, Unavailable

T = TypeVar("T")

WAIT_SECONDS = 0.1  # how long one page waits, for all its answers together
PAUSE_PER_SECOND_OF_WORK = 4  # between refreshes, so that an open page cannot slow ingest down
AT_ONCE = 2
_slots = threading.Semaphore(AT_ONCE)


class Pending(Exception):
    """There is no answer yet. The page says so, and asks again."""

    def __init__(self, done: int = 0, total: int = 0) -> None:
        """The numbers are of traces, if it waits for runs."""
        self.done, self.total = done, total


@dataclass
class _Job:
    stamp: Hashable
    result: Future[Any] = field(default_factory=Future)
    seconds: float = 0
    ended: float = 0


@dataclass
class _Entry:
    latest: _Job
    earlier: _Job | None = None


class PageCache(Generic[T]):
    """Answers by key. When the stamp of its data changes, the old answer is served until the new is ready."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()

    def get(
        self,
        service: Service,
        key: Hashable,
        stamp: Hashable,
        work: Callable[[], T],
        deadline: float,
        among: int = 1,
        max_age: float = inf,
    ) -> tuple[T, bool]:
        """The answer, and whether it is for this stamp.

        One of `among` on a page is renewed more rarely. One older than `max_age` seconds is renewed anyway.
        """
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry is None:
                entry = _Entry(self._start(service, key, stamp, work))
            elif _is_old(entry.latest, stamp, max_age) and _may_refresh(entry.latest, among):
                entry = _Entry(self._start(service, key, stamp, work), entry.latest)
            self._entries[key] = entry
            if len(self._entries) > self._size:
                self._entries.popitem(last=False)
        if not entry.earlier or entry.earlier.seconds < WAIT_SECONDS:
            wait([entry.latest.result], max(deadline - time.monotonic(), 0))
        earlier = entry.earlier
        if entry.latest.result.done():
            entry.earlier = None
            error = entry.latest.result.exception()
            if isinstance(error, Unavailable) or (error and not isinstance(error, SpantrialError)):
                with self._lock:  # such an error may be temporary, so it is not cached
                    self._entries.pop(key, None)
            return entry.latest.result.result(), entry.latest.stamp == stamp
        if earlier is None or earlier.result.exception():
            raise Pending
        return earlier.result.result(), earlier.stamp == stamp

    def _start(self, service: Service, key: Hashable, stamp: Hashable, work: Callable[[], T]) -> _Job:
        job = _Job(stamp)

        def run() -> None:
            with _slots:
                with self._lock:
                    wanted = key in self._entries and not service.stopping.is_set()
                started = time.monotonic()
                try:
                    if not wanted:
                        raise Unavailable("The collector is too busy for this page; try again shortly.")
                    answer = work()
                except Exception as error:
                    job.result.set_exception(error)
                else:
                    job.ended = time.monotonic()
                    job.seconds = job.ended - started
                    job.result.set_result(answer)

        service.in_background(run)
        return job


def _is_old(job: _Job, stamp: Hashable, max_age: float) -> bool:
    return job.stamp != stamp or time.monotonic() - job.ended > max_age


def _may_refresh(job: _Job, among: int) -> bool:
    seconds = job.seconds * among
    pause = PAUSE_PER_SECOND_OF_WORK * seconds * (seconds > WAIT_SECONDS)
    return job.result.done() and time.monotonic() >= job.ended + pause
