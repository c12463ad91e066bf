"""Which decorated tools an agent can get at, so that one elsewhere in the process vouches for none."""

import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType, ModuleType

from spantrial.tracing.context.streams import LazyFunction
from spantrial_evalrules.rules.fingerprint import is_users_module
from spantrial_evalrules.rules.syntax import nested_code

# Code that uses one of these may look up any name.
_BY_NAME = frozenset({"getattr", "getmembers", "globals", "vars", "__dict__"})


def out_of_reach(agent: object, names: Iterable[str]) -> set[str]:
    """Those of `names` for which no chain of references leads from `agent` to a decorated tool."""
    missing, seen, queue = set(names), {id(agent): agent}, deque([agent])
    package = ""  # the agent's own, which is the user's code even when it is installed
    while missing and queue:
        value = queue.popleft()
        if type(value) in (FunctionType, LazyFunction) and (name := vars(value).get("tool_name")):
            missing.discard(name)  # it is answered, so what it refers to is never reached
            continue
        if type(value) is FunctionType and not package:
            own = str(value.__module__).partition(".")[0]
            package = own if is_users_module(str(value.__module__), own) else ""
        for each in _referents(value, package):
            if id(each) not in seen:
                seen[id(each)] = each
                queue.append(each)
    return missing


def _referents(value: object, package: str) -> Iterator[object]:
    kind = type(value)  # `isinstance` would ask a proxy, which may raise
    if type(value) is FunctionType:
        yield from (value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value))
        if is_users_module(str(value.__globals__.get("__name__")), package):
            yield from _globals_read(value, package)
    elif issubclass(kind, type):
        if is_users_module(str(getattr(value, "__module__", "")), package):
            yield from gc.get_referents(value)
    elif not issubclass(kind, ModuleType | FrameType):
        yield from gc.get_referents(value)


def _globals_read(function: FunctionType, package: str) -> Iterator[object]:
    """Also the attributes that it names of the user's modules, whether it imports them itself or not."""
    names = {name for code in nested_code(function.__code__) for name in code.co_names}
    parts = str(function.__globals__.get("__package__")).split(".")
    imported = [".".join([*parts[:depth], name]) for name in names for depth in range(len(parts) + 1)]
    found = [*_named(function.__globals__, names), *(sys.modules.get(name) for name in imported)]
    seen = set()
    for value in found:  # it grows
        if type(value) is not ModuleType:
            yield value
        elif value not in seen and is_users_module(value.__name__, package):
            seen.add(value)
            found += _named(vars(value), names)


def _named(variables: dict[str, object], names: set[str]) -> list[object]:
    return [value for name, value in list(variables.items()) if name in names or names & _BY_NAME]
