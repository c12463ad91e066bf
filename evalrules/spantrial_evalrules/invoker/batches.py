"""Many calls on one thread, while the caller watches the clock.

A thread that is stuck in one call is abandoned, and its other calls go to a new one. So a time limit costs
nothing until it is reached, and holds for code that never yields.
"""

import asyncio
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from traceback import walk_stack
from types import CodeType
from typing import Any, NamedTuple

from spantrial_evalrules.invoker import calls
from spantrial_evalrules.invoker.threads import LoopThread, WorkerThread

REPORT_SECONDS = 1.0

OnError = Callable[[BaseException], Any]  # gives the result of a call that raised or ran out of time


class Job(NamedTuple):
    """An async call. At most `limit` jobs of one `group` run at once."""

    start: Callable[[], Any]
    timeout: float | None
    group: Hashable
    limit: int


class Serial:
    """Sync calls, one after another."""

    def __init__(self, work: Callable[[int], Any], indexes: list[int], on_error: OnError) -> None:
        self.thread, self.finished, self.results = WorkerThread(), threading.Event(), deque[Any]()
        self.current: int | None = None
        self.thread.jobs.put(
            partial(calls.context_with(calls.UNTRACED).run, self._run, work, indexes, on_error)
        )

    def _run(self, work: Callable[[int], Any], indexes: list[int], on_error: OnError) -> None:
        for index in indexes:
            self.current = index
            try:
                result = work(index)
            except BaseException as error:  # even sys.exit() costs only its own result
                result = on_error(error)
            if self.thread.stopped:
                return
            self.results.append((index, result))
        self.finished.set()

    def close(self) -> None:
        if not self.thread.stopped:
            self.thread.stop()
            self.thread.join(calls.CLEAN_UP_SECONDS)  # the caller may next close what the call is reading
            self.thread.stop(interrupt=True)


class Concurrent:
    """Async calls, several at a time."""

    def __init__(
        self, thread: LoopThread, jobs: Sequence[Job], indexes: list[int], on_error: OnError
    ) -> None:
        self.thread, self.finished, self.results = thread, threading.Event(), deque[Any]()
        self._jobs, self._on_error = jobs, on_error
        self._context = calls.context_with(calls.UNTRACED)
        self._deadlines = calls.Deadlines()
        self._running: dict[asyncio.Task[Any] | None, int] = {}
        self.close = thread.submit(self._run(indexes)).cancel

    @property
    def current(self) -> int | None:
        """The call that has the loop now."""
        return self._running.get(asyncio.current_task(self.thread.loop))

    async def _run(self, indexes: list[int]) -> None:
        queues: dict[tuple[Hashable, int], deque[int]] = {}
        for index in indexes:
            queues.setdefault((self._jobs[index].group, self._jobs[index].limit), deque()).append(index)
        workers = [queue for (_, limit), queue in queues.items() for _ in range(min(limit, len(queue)))]
        await asyncio.gather(*map(self._drain, workers))
        self.finished.set()

    async def _drain(self, queue: deque[int]) -> None:
        while queue:
            index = queue.popleft()
            seconds = self._jobs[index].timeout
            start, context = partial(self._start, index), self._context.copy()
            called = await calls.on_loop(start, context, self._deadlines, seconds)
            error = called.error if called else calls.late(seconds)
            self.results.append((index, called and called.value if error is None else self._on_error(error)))

    async def _start(self, index: int) -> Any:
        self._running[task := asyncio.current_task()] = index
        try:
            return await self._jobs[index].start()
        finally:
            del self._running[task]


def watch(
    start: Callable[[list[int]], Serial | Concurrent],
    timeout: Callable[[int], float | None],
    count: int,
    on_error: OnError,
    free_code: CodeType | None,
) -> Iterator[dict[int, Any]]:
    """Each call's result by its index, in a chunk about every second, even if empty. Closing it cancels."""
    waiting = set(range(count))

    def take() -> dict[int, Any]:
        chunk = dict([batch.results.popleft() for _ in range(len(batch.results))])
        waiting.difference_update(chunk)
        return chunk

    while waiting:
        batch = start(sorted(waiting))
        seen, since, reported = None, time.monotonic(), time.monotonic()
        try:
            while not batch.finished.wait(calls.POLL_SECONDS):
                now, current = time.monotonic(), batch.current
                if current is None or current != seen or _is_inside(batch.thread, free_code):
                    seen, since = current, now
                elif current in waiting and (limit := timeout(current)) and now - since > limit:
                    last = {current: on_error(calls.late(limit))} | take()
                    waiting.discard(current)
                    batch.thread.stop(interrupt=True)
                    break
                if now - reported > REPORT_SECONDS:
                    yield take()
                    reported = time.monotonic()
            else:
                last = take()
        finally:
            batch.close()
        yield last


def _is_inside(thread: threading.Thread, code: CodeType | None) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    return frame is not None and any(caller.f_code is code for caller, _ in walk_stack(frame))
