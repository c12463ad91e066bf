"""Web responses, whose streams and background tasks run after the handler's `with` blocks have ended."""

import functools
from collections.abc import Callable
from typing import Any

from spantrial.tracing import patches
from spantrial.tracing.context import active, streams
from spantrial.tracing.context.current import get_current
from spantrial.tracing.integrations.pools import Task

# A module, its class, and the name of the first argument.
STREAMING_RESPONSES = (
    ("starlette.responses", "StreamingResponse", "content"),
    ("sse_starlette.sse", "EventSourceResponse", "content"),
    ("werkzeug.wrappers.response", "Response", "response"),
    ("django.http.response", "StreamingHttpResponse", "streaming_content"),
)


def patch() -> None:
    for module, owner, argument in STREAMING_RESPONSES:
        patches.when_imported(module, functools.partial(_patch_response, owner, argument))
    patches.when_imported("starlette.background", _patch_background)


def _patch_response(owner: str, argument: str, module: object) -> None:
    def init(original: Callable[..., None], response: object, /, *args: Any, **kwargs: Any) -> None:
        if active.pipeline and args:
            args = (streams.in_this_context(args[0]), *args[1:])
        elif active.pipeline and argument in kwargs:
            kwargs[argument] = streams.in_this_context(kwargs[argument])
        original(response, *args, **kwargs)

    patches.wrap(getattr(module, owner), "__init__", init)


def _patch_background(module: Any) -> None:
    def init(original: Callable[..., None], task: Any, /, *args: Any, **kwargs: Any) -> None:
        original(task, *args, **kwargs)
        if active.pipeline and get_current().get(active.SCOPE_KEY):
            task.func = _async_task(task.func) if task.is_async else Task(task.func)

    patches.wrap(module.BackgroundTask, "__init__", init)


def _async_task(work: Callable[..., Any]) -> Callable[..., Any]:
    resumed = streams.Resumed(None, get_current())

    async def run(*args: Any, **kwargs: Any) -> Any:
        with resumed:
            return await work(*args, **kwargs)

    return run
