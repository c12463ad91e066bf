"""A call's arguments by name."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Any, get_type_hints

from spantrial_collector.ingest.secrets.names import announced_by, is_secret
from spantrial_collector.ingest.stored_text import SECRET

_Kind = inspect.Parameter
# As annotations print. These hold a framework's own state, with ids that no two calls share.
_FROM_A_FRAMEWORK = re.compile(
    r"(?<![\w.])(agents\.(run|tool)_context|pydantic_ai|langchain(_core)?|langgraph|google\.adk|strands"
    r"|agent_framework)\.[\w.]*\b((Run|Tool|FunctionInvocation)?Context(Wrapper)?|ToolRuntime|RunnableConfig"
    r"|Injected(ToolCallId|State|Store))\b"
)


def injected_parameters(tool: Callable[..., Any]) -> list[str]:
    """Those that an agent framework fills, and that are no part of what the model asked for."""
    try:
        hints = get_type_hints(inspect.unwrap(tool), include_extras=True)
    except Exception:  # a name that is imported only for type checkers, or a callable object
        hints = getattr(tool, "__annotations__", {})
    return [name for name, hint in hints.items() if name != "return" and _FROM_A_FRAMEWORK.search(str(hint))]


class Parameters:
    """`inspect.Signature.bind` for a tenth of the cost, and never an error: the call itself reports those."""

    def __init__(self, function: Callable[..., Any], left_out: Collection[str] = ()) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self._positional = [p.name for p in parameters if p.kind <= _Kind.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is _Kind.VAR_POSITIONAL), "args")
        self._left_out = (*(name for name in self._positional[:1] if name in ("self", "cls")), *left_out)
        parameters = [p for p in parameters if p.name not in left_out]
        self._order = [p.name for p in parameters]
        self._defaults = {p.name: p.default for p in parameters if p.default is not _Kind.empty}
        # The signature is then that of an inner function, to which a decorator may add arguments in front.
        self._may_shift = hasattr(function, "__wrapped__") and any(map(announced_by, self._positional))

    def given(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(self._positional, args))  # noqa: B905 (either may be longer)
        if len(args) > len(arguments):
            arguments[self._rest] = args[len(arguments) :]
        if kwargs:
            arguments.update(kwargs)
        if self._may_shift:
            self._mask_shifted(arguments, args)
        for name in self._left_out:
            arguments.pop(name, None)
        return arguments

    def _mask_shifted(self, arguments: dict[str, Any], args: tuple[Any, ...]) -> None:
        """Mask each word that is a secret if the arguments that the call lacks go in front of it."""
        lacking = sum(name not in arguments and name not in self._defaults for name in self._positional)
        for at, (name, value) in enumerate(zip(self._positional, args, strict=False)):
            others = self._positional[at + 1 : at + 1 + lacking]
            if type(value) is str and " " not in value and any(is_secret(other, value) for other in others):
                arguments[name] = SECRET

    def complete(self, given: dict[str, Any]) -> dict[str, Any]:
        """With defaults and in one order, so that equal calls are equal text however they were written."""
        if not self._defaults and (len(given) < 2 or list(given) == self._order[: len(given)]):
            return given
        known = self._defaults | given
        ordered = {name: known.pop(name) for name in self._order if name in known}
        return ordered | dict(sorted(known.items()))
