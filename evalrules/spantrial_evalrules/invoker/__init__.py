"""Calls an agent or a rule with a time limit, so that whatever it does costs only that one call."""

import contextlib
from collections.abc import Callable, Coroutine, Iterator, Sequence
from time import time_ns
from types import CodeType
from typing import Any

from opentelemetry.context import Context

from spantrial_evalrules.invoker import calls
from spantrial_evalrules.invoker.batches import Concurrent, Job, Serial, watch
from spantrial_evalrules.invoker.calls import CLEAN_UP_SECONDS, UNTRACED, Called
from spantrial_evalrules.invoker.threads import LoopThread, WorkerThread

__all__ = ["UNTRACED", "Called", "Invoker", "Job"]


class Invoker:
    """Owns the threads that calls run on. Close it to end them.

    Args:
        interrupts: Whether a single call that runs out of time is interrupted, or only left behind.
        free_code: A function in which the calls of a batch may wait without using up their time.
    """

    def __init__(self, *, interrupts: bool = False, free_code: CodeType | None = None) -> None:
        self._interrupts, self._free_code = interrupts, free_code
        self._idle: list[WorkerThread] = []
        self._deadlines = calls.Deadlines()
        self._loop: LoopThread | None = None

    async def call(
        self, work: Callable[[], Any], is_async: bool, inside: Context, seconds: float | None
    ) -> Called:
        """Call `work` within `seconds`, in the trace context `inside`. A streamed result is joined.

        If it `is_async` it runs on the caller's event loop, and otherwise on a thread.
        """
        start, context = time_ns(), calls.context_with(inside)
        called = None
        if is_async:
            called = await calls.on_loop(work, context, self._deadlines, seconds)
        else:
            thread = self._idle.pop() if self._idle else WorkerThread()
            try:
                called = await self._deadlines.wait(calls.on_thread(thread, work, context), seconds)
            finally:
                self._idle.append(thread) if called else thread.stop(interrupt=self._interrupts)
            if called and calls.is_pending(pending := called.value):
                left = seconds and seconds - (time_ns() - start) / 1e9
                called = await calls.on_loop(lambda: pending, context, self._deadlines, left)
                called = called and called._replace(start_ns=start)
        if called and isinstance(called.error, KeyboardInterrupt):
            raise called.error
        # A coroutine that blocks the loop cannot be stopped, but it is still late.
        if called is None or (seconds and called.end_ns - called.start_ns > seconds * 1e9):
            end = called.end_ns if called else start + int((seconds or 0) * 1e9)
            return Called(None, calls.late(seconds), start, end, timed_out=True)
        return called

    def call_in_order(
        self,
        work: Callable[[int], Any],
        timeout: Callable[[int], float | None],
        count: int,
        on_error: Callable[[BaseException], Any],
    ) -> Iterator[dict[int, Any]]:
        """`work(index)` for `count` indexes, each within `timeout(index)`. See `watch` for what it yields."""
        return watch(lambda left: Serial(work, left, on_error), timeout, count, on_error, self._free_code)

    def call_together(
        self, jobs: Sequence[Job], on_error: Callable[[BaseException], Any]
    ) -> Iterator[dict[int, Any]]:
        """Async `jobs`, on an event loop of the invoker's own. See `watch` for what it yields."""

        def start(left: list[int]) -> Concurrent:
            if not self._loop or self._loop.stopped:
                self._loop = LoopThread()
            return Concurrent(self._loop, jobs, left, on_error)

        return watch(start, lambda index: jobs[index].timeout, len(jobs), on_error, self._free_code)

    def close(self, clean_up: Callable[[], Coroutine[Any, Any, None]] | None = None) -> None:
        """End the threads. `clean_up` first runs on the invoker's own event loop, if that was used."""
        while self._idle:
            self._idle.pop().stop()
        loop, self._loop = self._loop, None
        if loop and not loop.stopped:
            with contextlib.suppress(Exception):  # the results are in, so a failure here changes nothing
                if clean_up:
                    loop.submit(clean_up()).result(CLEAN_UP_SECONDS)
            loop.stop()
