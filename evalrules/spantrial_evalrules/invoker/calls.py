"""One call, awaited from an event loop. None in place of a `Called` means that it ran out of time."""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Callable
from functools import partial
from time import monotonic, time_ns
from typing import Any, NamedTuple

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context, attach

from spantrial_evalrules.invoker.threads import WorkerThread

CLEAN_UP_SECONDS = 1.0  # for code that was cancelled
POLL_SECONDS = 0.05
TICKS = 100  # into which a long time limit is divided
UNTRACED = Context({_SUPPRESS_INSTRUMENTATION_KEY: True})  # a rule's model calls are not agent traffic


class Called(NamedTuple):
    """What a call returned or raised, and when it ran."""

    value: Any
    error: BaseException | None
    start_ns: int
    end_ns: int
    timed_out: bool = False


Answer = asyncio.Future[Called | None]


def late(seconds: float | None) -> TimeoutError:
    return TimeoutError(f"timed out after {seconds:g} s")


def context_with(inside: Context) -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(attach, inside)
    return context


def is_pending(value: object) -> bool:
    return inspect.isawaitable(value) or inspect.isasyncgen(value)


class Deadlines:
    """Ends the waits that run out of time. One timer serves them all, since each trial waits twice.

    Time is counted in ticks, so that a call is not charged while other calls block the loop.
    """

    def __init__(self) -> None:
        self._waiting: dict[Answer, list[float]] = {}  # seconds left, the most a tick takes, when it last did
        self._ticking: asyncio.AbstractEventLoop | None = None

    async def wait(self, answer: Answer, seconds: float | None) -> Called | None:
        if seconds is None:
            return await answer
        self._waiting[answer] = [seconds, max(seconds / TICKS, POLL_SECONDS), monotonic()]
        if (loop := answer.get_loop()) is not self._ticking:
            self._ticking = loop
            loop.call_later(POLL_SECONDS, self._tick, loop)
        try:
            return await answer
        finally:
            del self._waiting[answer]

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        now = monotonic()
        for answer, (left, most, since) in list(self._waiting.items()):
            self._waiting[answer] = [left := left - min(now - since, most), most, now]
            if left <= 0:
                _deliver(answer, None)
        if self._waiting:
            loop.call_later(POLL_SECONDS, self._tick, loop)
        else:
            self._ticking = None


def on_thread(thread: WorkerThread, work: Callable[[], Any], context: contextvars.Context) -> Answer:
    answer: Answer = asyncio.get_running_loop().create_future()
    thread.jobs.put(partial(_run_sync, work, context, answer))
    return answer


async def on_loop(
    work: Callable[[], Any], context: contextvars.Context, deadlines: Deadlines, seconds: float | None
) -> Called | None:
    loop = asyncio.get_running_loop()
    answer: Answer = loop.create_future()
    task = loop.create_task(_run_async(work, answer), context=context)
    try:
        called = await deadlines.wait(answer, seconds)
    finally:
        unfinished = task.cancel()
    if unfinished:
        await asyncio.wait([task], timeout=CLEAN_UP_SECONDS)
    return called


def _run_sync(work: Callable[[], Any], context: contextvars.Context, answer: Answer) -> None:
    # The thread leaves `context` before it answers: a coroutine that `work` returned enters it next.
    called = context.run(_timed, work)
    with contextlib.suppress(RuntimeError):  # the run is over and its loop is closed
        answer.get_loop().call_soon_threadsafe(_deliver, answer, called)


def _timed(work: Callable[[], Any]) -> Called:
    start = time_ns()
    try:
        value = work()
        return Called(_joined(list(value)) if inspect.isgenerator(value) else value, None, start, time_ns())
    except BaseException as error:
        return Called(None, error, start, time_ns())


async def _run_async(work: Callable[[], Any], answer: Answer) -> None:
    start = time_ns()
    try:
        value = work()
        value = await value if inspect.isawaitable(value) else value
        value = _joined([chunk async for chunk in value]) if inspect.isasyncgen(value) else value
        _deliver(answer, Called(value, None, start, time_ns()))
    except BaseException as error:
        _deliver(answer, Called(None, error, start, time_ns()))


def _deliver(answer: Answer, called: Called | None) -> None:
    if not answer.done():
        answer.set_result(called)


def _joined(chunks: list[Any]) -> Any:
    return "".join(chunks) if all(isinstance(chunk, str) for chunk in chunks) else chunks
