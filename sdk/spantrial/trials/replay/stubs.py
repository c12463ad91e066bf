"""Users' answers to calls that have no recording, and the text of those that they still have to write."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from spantrial.tracing.capture.values import dumps, parse_structure, snapshot
from spantrial.trials.recorded import RecordedTurn
from spantrial.trials.replay.values import Unusable, as_result_of, is_async, rebuilt, result_hint, yields
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rules.steps import ERROR_RESULT
from spantrial_evalrules.userfiles import FilePath

LONGEST_EXAMPLE = 2_000  # characters of a recorded result in a stub to write
HOW_TO_STUB = (
    "# These answers are only examples, so make them what the tools would say now.\n"
    "# Pass the line as an argument in Python, or save it as stubs.py and add --stubs stubs.py"
)
FILL_IN = "# Replace each ... with an answer; no good result of that tool was recorded.\n"
RECEIVERS = ("self", "cls")

ToolRef = str | Callable[..., object]  # a tool, or its name
# Functions or fixed results, by tool; or a Python file, as in `spantrial run --stubs`.
StubsLike = Mapping[str, object] | Mapping[Callable[..., object], object] | FilePath | None


def tool_name(tool: ToolRef) -> str:
    """The name under which `tool` is recorded."""
    if isinstance(tool, str):
        return tool
    name = getattr(tool, "tool_name", None) or getattr(tool, "__name__", None) or getattr(tool, "name", None)
    if not isinstance(name, str):
        raise InvalidInput(f"A tool is named by its name or its function, not by {tool!r}.")
    return name


def tool_names(tools: ToolRef | Iterable[ToolRef]) -> frozenset[str]:
    """The names of `tools`, which may be a single one."""
    return frozenset(map(tool_name, [tools] if isinstance(tools, str) or callable(tools) else tools))


def stub_call(
    stub: Any, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[], Any]:
    """What answers in place of `function`, in its manner. Raises Unusable if `stub` cannot."""
    is_stream = yields(function)
    if isinstance(stub, BaseException) or (isinstance(stub, type) and issubclass(stub, BaseException)):
        error = stub() if isinstance(stub, type) else stub.with_traceback(None)
        return as_result_of(function, [], error, is_stream)
    if not callable(stub):
        return lambda: _in_its_manner(copy.deepcopy(stub), function)
    if inspect.unwrap(stub) is inspect.unwrap(function):
        raise Unusable("is the tool itself; to run that for real, name it in allow=")
    if is_async(stub) and not (is_async(function) and yields(stub) == is_stream):
        raise Unusable("is async, and the tool is not called that way")
    if _takes_receiver(function) and not _takes_receiver(stub):
        args = args[1:]
    try:
        with suppress(ValueError):  # a built-in may have no signature
            inspect.signature(stub).bind(*args, **kwargs)
    except TypeError as mismatch:
        raise Unusable(f"does not take the tool's arguments ({mismatch})") from None
    if inspect.iscoroutinefunction(stub):
        return lambda: _awaited(stub(*args, **kwargs), function)
    return lambda: _in_its_manner(_filled_in(stub(*args, **kwargs)), function)


def _filled_in(answer: Any) -> Any:
    if answer is ...:
        raise Unusable("still has ... in place of an answer")
    return answer


def examples_in(turns: Iterable[RecordedTurn]) -> dict[str, Any]:
    """A result that each tool really gave, and that is no error."""
    return {
        call.tool: (call.form == "text" and parse_structure(str(call.result))) or call.result
        for turn in turns
        for call in turn.calls
        if not (call.error or call.unusable or _is_error(call.result))
    }


def _is_error(result: Any) -> bool:
    return bool(ERROR_RESULT.match(result if isinstance(result, str) else dumps(result)))


def stub_to_write(function: Callable[..., Any], example: Any) -> str:
    """The source of a stub for `function` that always answers `example`, or `...` if there is none."""
    parameters = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else None)
        for each in _parameters(function)[_takes_receiver(function) :]
    ]
    answer = "..." if example is ... else repr(snapshot(example, LONGEST_EXAMPLE))
    return f"lambda {str(inspect.Signature(parameters))[1:-1]}".rstrip() + f": {answer}"


def stubs_line(sources: Mapping[str, str]) -> str | None:
    """Advice with one line of code, which is both a keyword argument and a whole file of stubs."""
    entries = ", ".join(f"{name!r}: {source}" for name, source in sorted(sources.items()))
    blanks = FILL_IN * any(source.endswith(": ...") for source in sources.values())
    return f"{blanks}{HOW_TO_STUB}\nstubs={{{entries}}}" if sources else None


async def _awaited(answer: Any, function: Callable[..., Any]) -> Any:
    return _typed(await answer, result_hint(function, is_stream=False))


def _in_its_manner(answer: Any, function: Callable[..., Any]) -> Any:
    if inspect.isasyncgen(answer):
        return answer
    if inspect.isawaitable(answer) and is_async(function):
        return _awaited(answer, function)
    is_stream = yields(function)
    hint = result_hint(function, is_stream)
    if is_stream:
        is_many = isinstance(answer, Iterable) and not isinstance(answer, str | Mapping)
        chunks = (_typed(chunk, hint) for chunk in (answer if is_many else [answer]))
        return as_result_of(function, chunks, None, is_stream)()
    return as_result_of(function, _typed(answer, hint), None, is_stream)()


def _typed(answer: Any, hint: Any) -> Any:
    """A stub may give JSON data for a dataclass, as a recording does."""
    with suppress(Unusable):
        return rebuilt(answer, hint)
    return answer


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return _parameters(lambda *args, **kwargs: None)


def _takes_receiver(function: Callable[..., Any]) -> bool:
    return any(each.name in RECEIVERS for each in _parameters(function)[:1])
