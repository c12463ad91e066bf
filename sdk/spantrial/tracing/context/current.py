"""OpenTelemetry's context, with the scope of our open `with` blocks put back where it was lost.

Other code replaces that context whole. A web instrumentor attaches one made from the request's headers, and a
span that ends detaches all that was attached since it began, such as a block that a FastAPI dependency holds
open. So the open blocks are also kept in a variable of our own.
"""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from opentelemetry import context as otel
from opentelemetry.context import Context, create_key

SCOPE_KEY = create_key("spantrial-scope")
BLOCKS_KEY = create_key("spantrial-blocks")


@dataclass(eq=False, slots=True)
class OpenBlock:
    block: object
    outside: Context
    scope: object  # inside it
    # Other code has attached a context over it. If it ends first, detaching that one brings it back.
    may_be_revived: bool = False


_open: ContextVar[Any] = ContextVar("spantrial-blocks", default=None)


def open_blocks(context: Context) -> tuple[OpenBlock, ...]:
    """Outermost first."""
    return context.get(BLOCKS_KEY) or ()  # type: ignore[return-value]


def attach(context: Context) -> None:
    otel.attach(context)
    _open.set(context.get(BLOCKS_KEY))


def get_current() -> Context:
    context = otel.get_current()
    return context if context.get(BLOCKS_KEY) is _open.get() else with_open_blocks(context)


def with_open_blocks(context: Context) -> Context:
    """A context that the app has brought from another task keeps the scope that it had there."""
    ours: tuple[OpenBlock, ...] = _open.get() or ()
    theirs = open_blocks(context)
    lost = [each for each in ours if each not in theirs]
    if extra := [each for each in theirs if each not in ours]:
        if not any(each.may_be_revived for each in extra):
            return context
    elif not lost or not any(context.get(SCOPE_KEY) is old for old in (None, lost[0].outside.get(SCOPE_KEY))):
        return context
    for each in lost:
        each.may_be_revived = True
    scope = ours[-1].scope if lost else extra[0].outside.get(SCOPE_KEY)
    return Context({**context, SCOPE_KEY: scope, BLOCKS_KEY: _open.get()})
