"""`@st.agent`, `@st.tool`, `@st.retriever` and `@st.trace`."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import CoroutineType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from opentelemetry.context import Context

from spantrial.tracing.capture.arguments import Parameters, injected_parameters
from spantrial.tracing.context import active, replay_hook, streams
from spantrial.tracing.context.current import attach, get_current
from spantrial.tracing.context.scope import EMPTY_SCOPE, TraceScope, agent_scope
from spantrial.tracing.context.span import RecordingSpan
from spantrial_collector.ingest import attributes as attr
from spantrial_evalrules.errors import InvalidInput

from .report import warn_once

if TYPE_CHECKING:
    from spantrial_evalrules.specs import DecisionSpec

Function = TypeVar("Function", bound=Callable[..., Any])
Call = tuple[RecordingSpan, Context]
_KEPT = (*functools.WRAPPER_ASSIGNMENTS, "cache_info", "cache_clear")  # the last two are `functools.cache`'s


class _TracedFunction:
    """A decorated function, with all that can be worked out before it is called."""

    def __init__(
        self, function: Callable[..., Any], kind: str, name: str | None, own: TraceScope | None
    ) -> None:
        self.function, self.kind, self.own = function, kind, own
        self.name = str(name or getattr(function, "__name__", type(function).__name__))
        self.parameters = Parameters(
            function, injected_parameters(function) if kind in replay_hook.KINDS else ()
        )

    def begin(self, outside: Context, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        around = replay_hook.surroundings() if replay_hook.used else outside
        call = active.begin(around, self.name, self.kind, self.own)
        if call:
            span = call[0]
            span.named_in_code = True
            if span.reads_input():
                given = self.parameters.given(args, kwargs)
                try:
                    span.set_arguments(given, self.parameters.complete(given))
                except Exception as error:
                    warn_once("input", f"the input of {self.name!r} was not kept ({type(error).__name__})")
        return call

    def invoke(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The one place where a traced function is called, whatever its sort."""
        if replay_hook.used and self.kind in replay_hook.KINDS and (turn := replay_hook.find(self.name)):
            return turn.answer(self, args, kwargs)
        return self.function(*args, **kwargs)


def _finish(span: RecordingSpan, inside: Context, result: Any) -> Any:
    """End the span, unless the result is work still to be done; then the span lasts as long as that does."""
    kind = type(result)
    if kind is CoroutineType:
        return _awaited(span, inside, result)
    if kind is not str and kind is not dict and kind is not list and result is not None:
        with contextlib.suppress(Exception):  # a class may raise when it is asked what it is
            if (followed := streams.until_read(span, inside, result)) is not None:
                return followed
    if attr.OUTPUT not in span.attributes:
        span.set_output(result)
    span.end()
    return result


async def _awaited(span: RecordingSpan, inside: Context, awaitable: Any) -> Any:
    with streams.Resumed(span, inside):
        result = await awaitable
    return _finish(span, inside, result)


def _wrap(target: _TracedFunction) -> Callable[..., Any]:
    function = target.function

    def traced(*args: Any, **kwargs: Any) -> Any:
        if active.pipeline is None or (call := target.begin(outside := get_current(), args, kwargs)) is None:
            return target.invoke(args, kwargs)
        span, inside = call
        attach(inside)
        try:
            result = target.invoke(args, kwargs)
        except BaseException as error:
            span.fail(error)
            span.end()
            raise
        finally:
            active.leave(inside, outside)
        return _finish(span, inside, result)

    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return streams.LazyFunction(function, function, traced)
    if inspect.iscoroutinefunction(function):
        return _wrap_coroutine(target)
    return functools.wraps(function, _KEPT)(traced)


def _wrap_coroutine(target: _TracedFunction) -> Callable[..., Any]:
    @functools.wraps(target.function)
    async def traced(*args: Any, **kwargs: Any) -> Any:
        if active.pipeline is None or (call := target.begin(outside := get_current(), args, kwargs)) is None:
            return await target.invoke(args, kwargs)
        span, inside = call
        attach(inside)
        try:
            result = await target.invoke(args, kwargs)
        except BaseException as error:
            # The garbage collector may close a coroutine in the middle of another task's work.
            if not isinstance(error, GeneratorExit) or get_current() is inside:
                active.leave(inside, outside)
            span.fail(error)
            span.end()
            raise
        active.leave(inside, outside)
        return _finish(span, inside, result)

    @functools.wraps(target.function)
    async def in_scope(scope: TraceScope, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        current = get_current()
        if current.get(active.SCOPE_KEY) is scope:
            return await traced(*args, **kwargs)
        scope = scope.over(active.scope_in(current, active.nearest(current)))
        with streams.Resumed(None, Context({**current, active.SCOPE_KEY: scope})):
            return await traced(*args, **kwargs)

    def called(*args: Any, **kwargs: Any) -> Any:
        """A run that is kept for `asyncio.gather` starts after the blocks around its call have ended."""
        scope: Any = get_current().get(active.SCOPE_KEY)
        return traced(*args, **kwargs) if scope is None else in_scope(scope, args, kwargs)

    return streams.LazyFunction(target.function, traced, called) if target.kind == "agent" else traced


def _decorate(function: Any, kind: str, name: str | None, own: TraceScope | None = None) -> Any:
    if function is None:
        return lambda function: _decorate(function, kind, name, own)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_decorate(function.__func__, kind, name, own))
    if not callable(function) or isinstance(function, type):
        raise InvalidInput(
            f"spantrial decorates functions and methods, not {function!r}; a name goes in name=."
        )
    traced: Any = _wrap(target := _TracedFunction(function, kind, name, own))
    if kind in replay_hook.KINDS:
        traced.tool_name = target.name
        if replay_hook.turns:
            replay_hook.decorated_meanwhile.add(target.name)
    return traced


def stand_in(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as the tool `name`, for a replay to answer in place of one that is not decorated."""
    return _wrap(_TracedFunction(function, "tool", name, None))


@overload
def agent(function: Function, /) -> Function: ...
@overload
def agent(
    *, name: str | None = None, version: str | None = None, spec: "DecisionSpec | None" = None
) -> Callable[[Function], Function]: ...
def agent(
    function: Callable[..., object] | None = None,
    /,
    *,
    name: str | None = None,
    version: str | None = None,
    spec: "DecisionSpec | None" = None,
) -> object:
    """Trace an agent. Each call of an outermost agent is one trace, which rules evaluate.

    Args:
        function: The function or method, when the decorator is used bare.
        name: The span's name. On an outermost agent it also replaces the `agent_name` of `st.init`.
        version: Replaces the `agent_version` of `st.init`.
        spec: Replaces the `spec` of `st.init`.
    """
    own = agent_scope(name, version, spec)
    return _decorate(function, "agent", name, None if own == EMPTY_SCOPE else own)


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, name: str | None = None) -> Callable[[Function], Function]: ...
def tool(function: Callable[..., object] | None = None, /, *, name: str | None = None) -> object:
    """Trace a tool, with its arguments and result. A replay answers it from the recording.

    Args:
        function: The function or method, when the decorator is used bare.
        name: The span's name; by default the function's.
    """
    return _decorate(function, "tool", name)


@overload
def retriever(function: Function, /) -> Function: ...
@overload
def retriever(*, name: str | None = None) -> Callable[[Function], Function]: ...
def retriever(function: Callable[..., object] | None = None, /, *, name: str | None = None) -> object:
    """Trace a search for documents. Rules check the answer against what it returns.

    Args:
        function: The function or method, when the decorator is used bare.
        name: The span's name; by default the function's.
    """
    return _decorate(function, "retriever", name)


@overload
def trace(function: Function, /) -> Function: ...
@overload
def trace(*, name: str | None = None) -> Callable[[Function], Function]: ...
def trace(function: Callable[..., object] | None = None, /, *, name: str | None = None) -> object:
    """Trace any other function, with its arguments and result.

    Args:
        function: The function or method, when the decorator is used bare.
        name: The span's name; by default the function's.
    """
    return _decorate(function, "chain", name)
