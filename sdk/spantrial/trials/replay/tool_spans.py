"""Stops a framework's undecorated tool in a replay, as its span starts and so before it runs."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from opentelemetry import trace

from spantrial.tracing import patches
from spantrial.tracing.context import replay_hook
from spantrial.tracing.integrations import tracer
from spantrial.trials.replay.turn import Turn
from spantrial_collector.ingest.dialects.plan import DIALECTS

OPERATION = "execute_tool "  # the conventions name a tool's span so; some frameworks add attributes later
NAME_KEYS = ("gen_ai.tool.name", "tool.name")
ADK_SUMMARY = "(merged)"  # a span that follows parallel calls, and runs nothing
# Their tools are replaced inside the span, so that a stub can answer them too.
GUARDED_WITHIN = ("langchain", "pydantic-ai", "openai_agents")
_TOOL_MARKS = {
    (key, value)
    for dialect in DIALECTS
    for key, kinds in dialect.kinds.items()
    for value, kind in kinds.items()
    if kind == "tool"
}
_MARK_KEYS = {key for key, _ in _TOOL_MARKS}


def patch() -> None:
    """Ours, the app's own, and the one that frameworks get when nothing traces them."""
    _guard(tracer.Tracer, lambda own: own._library[0])
    _guard(trace.NoOpTracer, lambda own: "")
    patches.when_imported("opentelemetry.sdk.trace", _guard_sdk)


def _guard_sdk(sdk: ModuleType) -> None:
    _guard(sdk.Tracer, lambda own: own._instrumentation_scope.name)


def _guard(owner: type, library_of: Callable[[Any], str]) -> None:
    def start_span(start: Callable[..., Any], own: Any, /, *args: Any, **kwargs: Any) -> Any:
        if replay_hook.is_on() and not any(name in library_of(own) for name in GUARDED_WITHIN):
            given = dict(zip(("name", "context", "kind", "attributes"), args, strict=False)) | kwargs
            if name := _tool_name(str(given.get("name")), given.get("attributes") or {}):
                _permit(name)
        return start(own, *args, **kwargs)

    patches.wrap_once(owner, "start_span", start_span)


def _tool_name(span_name: str, attributes: Mapping[str, object]) -> str | None:
    marks = ((key, str(attributes[key]).lower()) for key in _MARK_KEYS if key in attributes)
    if not span_name.startswith(OPERATION) and _TOOL_MARKS.isdisjoint(marks):
        return None
    named = (str(attributes[key]) for key in NAME_KEYS if key in attributes)
    name = next(named, span_name.removeprefix(OPERATION))
    return None if name == ADK_SUMMARY else name


def _permit(name: str) -> None:
    turn = replay_hook.find(name)
    if turn and not (isinstance(turn, Turn) and turn.tools.is_answered_within(name)):
        turn.permit(name, "has no @st.tool, so neither a recording nor a stub can answer it")
