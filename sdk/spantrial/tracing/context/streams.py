"""Spans that outlast their call: generators, other streams, and responses that hold one."""

import copy
import functools
import io
import weakref
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from types import AsyncGeneratorType, FunctionType, GeneratorType, MethodType
from typing import Any

from opentelemetry.context import Context
from wrapt import ObjectProxy

from spantrial.tracing.capture.deltas import words_in
from spantrial.tracing.capture.values import dumps, snapshot
from spantrial.tracing.context import active
from spantrial.tracing.context.current import attach, get_current
from spantrial.tracing.context.span import RecordingSpan
from spantrial_collector.ingest import attributes as attr

LONGEST_STREAM = 2_000_000  # characters kept; an endless stream must not fill the memory
CHUNK_OVERHEAD = 4
_open: "weakref.WeakSet[_Stream]" = weakref.WeakSet()


class Resumed:
    """Puts our part of a context in place while its code runs, in whichever task or thread that happens."""

    def __init__(self, span: RecordingSpan | None, inside: Context) -> None:
        self.span, self._ours = span, active.carried(inside)

    def __enter__(self) -> None:
        self._outside = get_current()
        if self.span is None and not any(self._ours.values()):  # nothing of its own, so the reader's holds
            self._ours = active.carried(self._outside)
        self._inside = active.with_carried(self._outside, self._ours)
        attach(self._inside)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        current = get_current()
        # The garbage collector may close a coroutine in the middle of another task's work.
        if not isinstance(error, GeneratorExit) or current is self._inside:
            if current is not self._inside:
                self._ours = active.carried(current)
            active.leave(self._inside, self._outside)
        if error is not None:
            self.close(error)

    def keep(self, chunk: object) -> None:
        """Called with each chunk that a stream gives."""

    def close(self, error: BaseException | None = None) -> None:
        if self.span:
            if error is not None and not isinstance(error, StopIteration | StopAsyncIteration):
                self.span.fail(error)
            self.span.end()


class _Stream(Resumed):
    span: RecordingSpan

    def __init__(self, span: RecordingSpan, inside: Context) -> None:
        super().__init__(span, inside)
        self._chunks: list[tuple[bool, str]] = []  # whether it is text; the text or the JSON
        self._words: list[str] = []  # bare text, and the words of events
        self._has_deltas = False
        self._is_answer = span.kind not in ("tool", "retriever")
        self._length = 0
        _open.add(self)

    def keep(self, chunk: object) -> None:
        if not self.span.reads_content():
            return
        if self._length > LONGEST_STREAM:
            self.span.set_attribute(attr.TRUNCATED, True)
            return
        data, is_text = snapshot(chunk), issubclass(type(chunk), str | bytes)
        text = data if is_text else dumps(data)
        words = words_in(text, is_text) if self._is_answer else None
        if words:
            self._has_deltas, text = True, words
        else:
            self._chunks.append((is_text, text))
        if words or (is_text and words is None):
            self._words.append(text)
        self._length += len(text) + CHUNK_OVERHEAD

    def __del__(self) -> None:
        """A generator that is dropped before it starts runs none of its code."""
        self.close()

    def close(self, error: BaseException | None = None) -> None:
        """Text chunks, or the words of events, join into the answer; other chunks are listed as JSON."""
        span = self.span
        if self._has_deltas and attr.OUTPUT not in span.attributes:
            span.set_output("".join(self._words))
        if self._chunks and span.is_recording() and attr.OUTPUT not in span.attributes:
            if not self._is_answer:
                span.set_attribute(attr.OUTPUT_CHUNKS, [len(text) for _, text in self._chunks])
            if all(is_text for is_text, _ in self._chunks):
                span.set_output("".join(text for _, text in self._chunks))
            else:
                items = ",".join(dumps(text) if is_text else text for is_text, text in self._chunks)
                span.set_attributes({attr.OUTPUT: f"[{items}]", attr.OUTPUT_IS_JSON: True})
        super().close(error)


def _relay(stream: Resumed, source: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    resume: Callable[[Any], Any] = source.send
    value = None
    while True:
        try:
            with stream:
                chunk = resume(value)
        except StopIteration as stop:
            return stop.value
        stream.keep(chunk)
        try:
            resume, value = source.send, (yield chunk)
        except GeneratorExit:
            with stream:
                source.close()
            stream.close()
            raise
        except BaseException as error:
            resume, value = source.throw, error


async def _relay_async(stream: Resumed, source: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    resume: Callable[[Any], Any] = source.asend
    value = None
    while True:
        try:
            with stream:
                chunk = await resume(value)
        except StopAsyncIteration:
            return
        stream.keep(chunk)
        try:
            resume, value = source.asend, (yield chunk)
        except GeneratorExit:
            with stream:
                await source.aclose()
            stream.close()
            raise
        except BaseException as error:
            resume, value = source.athrow, error


class _Followed(ObjectProxy):  # type: ignore[type-arg]
    """A stream that is no generator, such as a provider's. It keeps its class and its other methods."""

    def __init__(self, source: Any, stream: Resumed) -> None:
        super().__init__(source)
        self._self_stream = stream

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__wrapped__.__reduce_ex__(protocol)

    def __copy__(self) -> Any:
        return copy.copy(self.__wrapped__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.__wrapped__, memo)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        return functools.partial(self._self_end_by, found) if name in ("close", "aclose") else found

    def _self_end_by(self, close: Callable[..., Any], *args: Any) -> Any:
        try:
            return close(*args)
        finally:
            error = args[1] if len(args) == 3 else None
            self._self_stream.close(error)

    def __enter__(self) -> Any:
        with self._self_stream:
            entered = self.__wrapped__.__enter__()
        return self if entered is self.__wrapped__ else entered

    def __exit__(self, *exception: Any) -> Any:
        return self._self_end_by(self.__wrapped__.__exit__, *exception)

    async def __aenter__(self) -> Any:
        with self._self_stream:
            entered = await self.__wrapped__.__aenter__()
        return self if entered is self.__wrapped__ else entered

    async def __aexit__(self, *exception: Any) -> Any:
        try:
            return await self.__wrapped__.__aexit__(*exception)
        finally:
            self._self_stream.close(exception[1])


class _FollowedIterator(_Followed):
    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        with self._self_stream:
            chunk = next(self.__wrapped__)
        self._self_stream.keep(chunk)
        return chunk


class _FollowedAsyncIterator(_Followed):
    def __aiter__(self) -> Any:
        return self

    async def __anext__(self) -> Any:
        with self._self_stream:
            chunk = await anext(self.__wrapped__)
        self._self_stream.keep(chunk)
        return chunk


class _FollowedEitherWay(_FollowedIterator, _FollowedAsyncIterator):
    pass


def is_stream(value: object) -> bool:
    """A file or a database cursor is an iterator too, but is mostly read in other ways."""
    kind = type(value)
    if hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
        return not (issubclass(kind, io.IOBase) or hasattr(kind, "fetchone") or hasattr(kind, "read"))
    return "StreamManager" in kind.__name__  # of OpenAI's and Anthropic's `.stream()`, which a `with` opens


def follow(stream: Resumed, source: Any) -> Any:
    """What the caller gets in place of `source`."""
    kind = type(source)
    if isinstance(source, GeneratorType):  # or an instrumentor's proxy for one, as LangGraph's `stream` gives
        return _relay(stream, source if kind is GeneratorType else _iterated(source))
    if isinstance(source, AsyncGeneratorType):
        return _relay_async(stream, source if kind is AsyncGeneratorType else _iterated_async(source))
    if hasattr(kind, "__next__"):
        return (_FollowedEitherWay if hasattr(kind, "__anext__") else _FollowedIterator)(source, stream)
    return (_FollowedAsyncIterator if hasattr(kind, "__anext__") else _Followed)(source, stream)


def in_this_context(content: Any) -> Any:
    """A stream that will be read under the present span and scope. Anything else is returned as it is."""
    return follow(Resumed(None, get_current()), content) if is_stream(content) else content


def until_read(span: RecordingSpan, inside: Context, result: Any) -> Any:
    """`result`, with the span lasting until its stream ends; None if it neither is nor holds a stream."""
    if is_stream(result):
        return follow(_Stream(span, inside), result)
    if hasattr(type(result), "set_cookie"):  # a response of Starlette, Django or Flask
        for name in ("body_iterator", "streaming_content", "response"):
            if is_stream(body := getattr(result, name, None)):
                setattr(result, name, follow(_Stream(span, inside), body))
                return result
    return None


def end_open_streams() -> None:
    """At exit, since a stream that is never read to its end would keep its span for good."""
    for stream in list(_open):
        stream.close()


def _iterated(proxy: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """A proxy does its work in `__next__`, which `send` would go around."""
    return (yield from proxy)


async def _iterated_async(proxy: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    async with aclosing(proxy):
        async for chunk in proxy:
            yield chunk


class LazyFunction:
    """Passes for a generator or coroutine function, since frameworks choose how to call one by `inspect`.

    A real one runs nothing until it is read or awaited, and by then the caller's `with st.using` may be over.
    """

    __slots__ = ("__dict__", "__weakref__", "_function", "_traced")

    def __init__(
        self, wrapped: Callable[..., Any], passes_for: Callable[..., Any], traced: Callable[..., Any]
    ) -> None:
        functools.update_wrapper(self, wrapped)
        self._function, self._traced = passes_for, traced

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._traced(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[no-any-return]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType
