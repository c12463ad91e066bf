"""FastAPI's plain `def` generators: dependencies, and endpoints that send events.

Each of their steps runs on a pool thread, in a context that is then thrown away.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from typing import Any

from spantrial.tracing import patches
from spantrial.tracing.context import streams
from spantrial.tracing.context.block import ScopeBlock
from spantrial.tracing.context.current import SCOPE_KEY, get_current


def patch() -> None:
    patches.when_imported(
        "fastapi.dependencies.utils", lambda utils: patches.wrap(utils, "contextmanager_in_threadpool", _hold)
    )
    patches.when_imported("fastapi.routing", _patch_streams)


def _patch_streams(routing: object) -> None:
    if hasattr(routing, "iterate_in_threadpool"):  # in releases whose endpoints can stream
        patches.wrap(
            routing, "iterate_in_threadpool", lambda iterate, it: iterate(streams.in_this_context(it))
        )


@asynccontextmanager
async def _hold(
    in_threadpool: Callable[..., AbstractAsyncContextManager[Any]],
    dependency: AbstractContextManager[object],
    *args: Any,
    **kwargs: Any,
) -> AsyncIterator[object]:
    """The blocks that the dependency holds open at its `yield` are opened again in the request's task."""
    async with in_threadpool(_with_its_scope(dependency), *args, **kwargs) as (value, scope):
        with nullcontext() if scope is get_current().get(SCOPE_KEY) else ScopeBlock(scope):
            yield value


@contextmanager
def _with_its_scope(dependency: AbstractContextManager[object]) -> Iterator[tuple[object, object]]:
    with dependency as value:
        yield value, get_current().get(SCOPE_KEY)
