"""Our part of the context in other threads, greenlets and processes, to which Python does not carry it.

OpenTelemetry's threading instrumentation carries the whole context, for the thread's life. That would give
the app's spans new parents, and a long-lived worker the user of the request that started it.
"""

import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from opentelemetry.context import Context

from spantrial.tracing import patches
from spantrial.tracing.context import active, replay_hook
from spantrial.tracing.context.active import OWN_SPAN_KEY, REPLAY_KEY, SCOPE_KEY, SPAN_KEY, SUPPRESS_KEY
from spantrial.tracing.context.current import BLOCKS_KEY, attach, get_current
from spantrial.tracing.context.scope import TraceScope
from spantrial.tracing.context.span import app_tracing

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


def patch() -> None:
    patches.wrap(threading.Thread, "start", _start_thread)
    patches.wrap(ThreadPoolExecutor, "submit", _submit)
    patches.wrap(Future, "add_done_callback", _submit)
    _wrap_when_imported("concurrent.futures.process", "ProcessPoolExecutor", ["submit"], _submit)
    _wrap_when_imported("multiprocessing.pool", "Pool", _POOL_METHODS, _submit_to_pool)
    _wrap_when_imported("multiprocessing.process", "BaseProcess", ["start"], _start_process)
    _wrap_when_imported("gevent.threadpool", "ThreadPool", ["spawn"], _submit)
    _wrap_when_imported("eventlet.greenthread", "GreenThread", ["__init__"], _new_green_thread)
    patches.when_imported("gevent.greenlet", _patch_gevent)


def _wrap_when_imported(module: str, owner: str, names: Any, wrapper: Callable[..., Any]) -> None:
    def patch_class(loaded: object) -> None:
        for name in names:
            patches.wrap(getattr(loaded, owner), name, wrapper)

    patches.when_imported(module, patch_class)


class Task:
    """Work that runs under the span and scope of the code that handed it over, in any thread or process."""

    def __init__(self, work: Callable[..., Any], ours: active.Carried | None = None) -> None:
        self._work, self._ours = work, _to_carry(get_current()) if ours is None else ours

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outside = get_current()
        inside = active.with_carried(outside, self._ours)
        attach(inside)
        try:
            return self._work(*args, **kwargs)
        finally:
            active.leave(inside, outside)
            if self._ours.get(SUPPRESS_KEY):
                attach(outside)

    def __reduce__(self) -> tuple[Any, ...]:
        span, sink = self._ours[OWN_SPAN_KEY], active.pipeline
        scope = active.scope_in(Context(self._ours), span)
        scope = scope.over(sink.settings.defaults) if sink else scope  # `st.init` may be newer than the pool
        ids = span and active.remote_ids(span)
        replayed = self._ours.get(REPLAY_KEY) is not None
        return _task_in_another_process, (self._work, scope, ids, self._ours.get(SUPPRESS_KEY), replayed)


def _task_in_another_process(
    work: Any, scope: TraceScope, ids: Any, suppress: bool | None, replayed: bool
) -> Task:
    ours = {OWN_SPAN_KEY: ids and active.remote_span(*ids), SCOPE_KEY: scope, SUPPRESS_KEY: suppress}
    ours[REPLAY_KEY] = replay_hook.InAnotherProcess() if replayed else None
    return Task(work, active.carried(Context()) | ours)


def _to_carry(context: Context) -> active.Carried:
    ours = active.carried(context)
    if app_tracing.seen or active.app_span(context):
        ours[SPAN_KEY] = None
    if context.get(SUPPRESS_KEY):
        ours[SUPPRESS_KEY] = True
    return ours


def _submit(submit: Callable[..., Any], pool: object, /, *args: Any, **kwargs: Any) -> Any:
    """Also when there is nothing to carry, or the task would take the context of the pool's first user."""
    # Another interpreter could not import our native dependencies.
    if active.pipeline and args and type(pool).__name__ != "InterpreterPoolExecutor":
        args = (Task(args[0]), *args[1:])
    return submit(pool, *args, **kwargs)


def _submit_to_pool(submit: Callable[..., Any], pool: object, /, *args: Any, **kwargs: Any) -> Any:
    for name in ("func", "callback", "error_callback"):
        if active.pipeline and kwargs.get(name):
            kwargs[name] = Task(kwargs[name])
    return _submit(submit, pool, *args, **kwargs)


def _inherited(daemon: bool) -> Context | None:
    """A worker may be started by one request and go on to serve others, which must not take its scope."""
    current = get_current()
    if active.pipeline is None or not current:
        return None
    # Without the open blocks, which would bring the scope back after its trace has ended.
    inside = active.with_carried(Context(), _to_carry(current) | {BLOCKS_KEY: None})
    span = active.nearest(current)
    if inside[REPLAY_KEY]:
        return inside  # for good, or a thread that outlives the replay would call real tools
    if span:
        return (span.root or span).empty_at_end(inside)
    return inside if inside[SCOPE_KEY] and not daemon else None


def _start_thread(start: Callable[..., None], thread: threading.Thread) -> None:
    if inside := _inherited(thread.daemon):
        vars(thread)["run"] = functools.partial(_run_thread, thread, inside, thread.run)
    start(thread)


def _run_thread(thread: threading.Thread, inside: Context, run: Callable[[], None]) -> None:
    vars(thread).pop("run", None)  # a cycle, which would keep the thread until the next collection
    attach(inside)
    run()


def _start_process(start: Callable[..., None], process: Any) -> None:
    current = get_current()
    has_context = current.get(SCOPE_KEY) or active.nearest(current)
    if not (active.pipeline and has_context) or process.daemon or "run" in vars(process):
        return start(process)
    process.run = Task(process.run)
    try:
        return start(process)
    finally:
        del process.run


def _patch_gevent(module: Any) -> None:
    module.Greenlet.add_spawn_callback(_give_context)
    patches.on_undo(lambda: module.Greenlet.remove_spawn_callback(_give_context))


def _new_green_thread(init: Callable[..., None], greenlet: Any, *args: Any, **kwargs: Any) -> None:
    init(greenlet, *args, **kwargs)
    _give_context(greenlet)


def _give_context(greenlet: Any) -> None:
    if greenlet.gr_context is None and (inside := _inherited(daemon=False)):
        greenlet.gr_context = contextvars.Context()
        greenlet.gr_context.run(attach, inside)
