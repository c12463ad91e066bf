"""Recorded JSON and recorded errors, as the Python objects that they were."""

import builtins
import inspect
import typing
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from spantrial.tracing.capture.values import to_json
from spantrial_evalrules.userfiles.validation import adapter_for

PLAIN_MODULES = ("builtins", "typing", "collections.abc")


class Unusable(Exception):
    """The recording cannot stand for the real thing. Its message completes "the recorded result ..."."""


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(inspect.unwrap(function))
    except Exception:  # a name that is imported only for type checkers, or a callable object
        return {}


def result_hint(function: Callable[..., Any], is_stream: bool) -> Any:
    """The annotated type of its result, or of each chunk."""
    hint = hints_of(function).get("return")
    return next(iter(typing.get_args(hint)), None) if is_stream else hint


def yields(function: Callable[..., Any]) -> bool:
    real = inspect.unwrap(function)
    return inspect.isgeneratorfunction(real) or inspect.isasyncgenfunction(real)


def is_async(function: Callable[..., Any]) -> bool:
    real = inspect.unwrap(function)
    return any(map(inspect.iscoroutinefunction, (function, real))) or inspect.isasyncgenfunction(real)


def as_result_of(
    function: Callable[..., Any], value: Any, error: BaseException | None, is_stream: bool
) -> Callable[[], Any]:
    """What gives `value`, or its chunks, and raises any `error`, in the manner of `function`."""
    if is_stream:
        yields_async = inspect.isasyncgenfunction(inspect.unwrap(function))
        return partial(_yield_async if yields_async else _yield, value, error)
    return partial(_give_async if is_async(function) else _give, value, error)


def rebuilt(value: Any, hint: Any) -> Any:
    """`value` as the annotated type, if that type would have been recorded as exactly this value."""
    if hint is None or hint is Any:
        return value
    with suppress(Exception):
        candidate = adapter_for(hint).validate_python(value)
        if orjson.loads(to_json(candidate)) == value and not (isinstance(value, int) and hint is float):
            return candidate
    if value is not None and _names_a_class(hint):
        raise Unusable(f"cannot be made into a {getattr(hint, '__name__', hint)} again")
    return value


def error_like(full_name: str, message: str, function: Callable[..., Any]) -> Exception:
    """An error of the recorded class, so that the agent's `except` clauses work as they did.

    The class is one that is loaded already: a recording never causes an import, or a constructor to run.
    """
    name = full_name.rpartition(".")[2]
    own = getattr(inspect.unwrap(function), "__globals__", {}).get(name), getattr(builtins, name, None)
    classes = sorted(
        (kind for kind in _subclasses(Exception) if kind.__name__ == name and kind.__module__ != __name__),
        key=lambda kind: (f"{kind.__module__}.{kind.__qualname__}" != full_name, kind not in own),
    )
    for kind in classes[:1]:
        # Some errors write their message from fields that the recording lacks.
        plain: Any = type(name, (kind,), {"__str__": lambda _: message, "__module__": __name__})
        for each in kind, plain:
            with suppress(Exception):
                error: Exception = each.__new__(each)
                error.args = (message,) if message else ()
                if str(error) == message:
                    return error
    raise Unusable(f"is a {name}, which cannot be raised again here")


def _names_a_class(hint: Any) -> bool:
    """Whether `hint` needs an instance of a class, so that JSON data would not do."""
    if typing.get_origin(hint):
        return any(map(_names_a_class, typing.get_args(hint)))
    is_plain = typing.is_typeddict(hint) or getattr(hint, "__module__", "") in PLAIN_MODULES
    return isinstance(hint, type) and not is_plain and not issubclass(hint, dict)


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _subclasses(child)


def _give(value: Any, error: BaseException | None) -> Any:
    if error:
        raise error
    return value


async def _give_async(value: Any, error: BaseException | None) -> Any:
    return _give(value, error)


def _yield(chunks: Iterable[Any], error: BaseException | None) -> Iterator[Any]:
    yield from chunks
    _give(None, error)


async def _yield_async(chunks: Iterable[Any], error: BaseException | None) -> AsyncIterator[Any]:
    for chunk in _yield(chunks, error):
        yield chunk
