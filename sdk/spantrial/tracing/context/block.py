"""Entering and leaving a `with` block of ours."""

from collections.abc import Mapping

from opentelemetry.context import Context

from spantrial.tracing.context import active
from spantrial.tracing.context.current import (
    BLOCKS_KEY,
    SCOPE_KEY,
    OpenBlock,
    attach,
    get_current,
    open_blocks,
)
from spantrial.tracing.context.scope import TraceScope


class Block:
    """What it entered from is kept in the context, so that threads and tasks can share one block."""

    def _enter(self, outside: Context, inside: Mapping[str, object]) -> None:
        entered = OpenBlock(self, outside, inside[SCOPE_KEY])
        attach(Context({**inside, BLOCKS_KEY: (*open_blocks(outside), entered)}))

    def _leave(self) -> None:
        current = get_current()
        # It is absent when the garbage collector closes a generator in the middle of another task's work.
        for entered in reversed(open_blocks(current)):
            if entered.block is self:
                entered.may_be_revived |= active.app_span(current) is not active.app_span(entered.outside)
                attach(active.with_carried(current, active.carried(entered.outside)))
                return


class ScopeBlock(Block):
    """A `with` block that sets the scope of the spans inside it."""

    def __init__(self, scope: TraceScope) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        outside = get_current()
        nearest = active.nearest(outside)
        own = self._scope
        self._enter(outside, {**outside, SCOPE_KEY: own.in_place_of(active.scope_in(outside, nearest))})
        if nearest and (root := nearest.root or nearest).is_recording():
            root.scope = _with_learnt(root.scope, own)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def _with_learnt(root: TraceScope, block: TraceScope) -> TraceScope:
    """An agent often learns its conversation, case or user from its arguments, after its span has begun."""
    learnt = TraceScope(
        conversation_id=block.conversation_id, user_id=block.user_id, case_id=block.case_id, tags=block.tags
    )
    if block.split and root.purpose is None:  # a trial or a replay is of the version that it was told to run
        if root.split is None:
            root = root._replace(agent_version=block.agent_version, split=block.split)
        else:
            root = TraceScope(split=root.split).in_place_of(TraceScope(split=block.split)).over(root)
    return root.over(learnt)
