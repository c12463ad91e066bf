"""Calls an agent many times, each call as a trace of its own. Experiments and replays both run on it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from opentelemetry.context import Context

from spantrial.progress import progress_bar
from spantrial.tracing import RecordingSpan
from spantrial.tracing.context import active
from spantrial.tracing.context.scope import TraceScope
from spantrial_evalrules.invoker import Called, Invoker

T = TypeVar("T")


def run_to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """The result of `work`, whether or not the caller has an event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # as in a notebook, whose own loop cannot be entered again
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # leaves the thread's own loop set
        return runner.run(work)


class Driver(ExitStack):
    """Makes `total` calls of an agent inside a `with` block, with a progress bar named `title`.

    Each call is `begin`, `call` and `end`. Between them the caller adds to the trace.
    """

    def __init__(self, title: str, total: int, concurrency: int, timeout: float | None) -> None:
        super().__init__()
        self.concurrency, self.timeout, self.ended = concurrency, timeout, 0
        self.show_progress = self.enter_context(progress_bar(title, total))
        self.invoker = self.enter_context(closing(Invoker()))

    async def play_all(self, items: Sequence[T], play: Callable[[T], Awaitable[None]]) -> None:
        """`play` each of `items`, `concurrency` at a time. An error in one stops the rest."""
        waiting = iter(items)

        async def work() -> None:
            for item in waiting:
                await play(item)

        workers = [asyncio.create_task(work()) for _ in items[: self.concurrency]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()

    def begin(self, name: str, scope: TraceScope) -> tuple[RecordingSpan, Context]:
        """A root span, under no span of the caller's, and the context in which its agent runs."""
        outside = Context({active.SCOPE_KEY: scope})
        return active.begin(outside, name, "agent") or (RecordingSpan(None, name, "agent"), outside)

    async def call(
        self, root: RecordingSpan, inside: Context, work: Callable[[], object], is_async: bool
    ) -> Called:
        """Call the agent, and put its answer or its error on `root`."""
        called = await self.invoker.call(work, is_async, inside, self.timeout)
        root.start_ns = called.start_ns
        if called.error:
            root.fail(called.error)
        else:
            root.set_output(called.value)
        return called

    def end(self, root: RecordingSpan, called: Called) -> None:
        """Send the trace, which ends when the call did."""
        root.end(called.end_ns)
        self.ended += 1
        self.show_progress(self.ended)
