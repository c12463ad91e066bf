"""Where a new span belongs: its trace, its parent and its scope.

These travel in OpenTelemetry's context, under keys of our own. OpenTelemetry's current span stays the app's
whenever the app traces, so that its spans, parents and headers are what they are without us.
"""

from collections import OrderedDict
from typing import Any

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY as SUPPRESS_KEY
from opentelemetry.context import Context, create_key
from opentelemetry.trace import INVALID_SPAN, Span, SpanContext, set_span_in_context

from spantrial.tracing.context.current import BLOCKS_KEY, SCOPE_KEY, attach, get_current
from spantrial.tracing.context.scope import EMPTY_SCOPE, TraceScope
from spantrial.tracing.context.span import RecordingSpan, SpanSink, app_tracing, random_id
from spantrial_collector.ingest import attributes as attr

__all__ = ["SCOPE_KEY", "SUPPRESS_KEY"]

(SPAN_KEY,) = set_span_in_context(INVALID_SPAN, Context())  # OpenTelemetry's current span
OWN_SPAN_KEY = create_key("spantrial-span")
UNDER_KEY = create_key("spantrial-under")  # what was under SPAN_KEY when OWN_SPAN_KEY was set
REPLAY_KEY = create_key("spantrial-replay")
NEAREST = "_spantrial_nearest"  # on a span of the app's: our copy of it, else the nearest of ours above it
TRACES_REMEMBERED = 10_000
Carried = dict[str, Any]  # our part of a context

pipeline: SpanSink | None = None  # None while tracing is off
_traces_with_a_run: OrderedDict[int, None] = OrderedDict()


def nearest(context: Context) -> RecordingSpan | None:
    """The span of ours that new work in this context is under."""
    own: Any = context.get(OWN_SPAN_KEY)
    current = context.get(SPAN_KEY)
    if current is None or current is context.get(UNDER_KEY):
        return own  # type: ignore[no-any-return]
    return getattr(current, NEAREST, None) or own  # type: ignore[no-any-return]


def is_ours(span: object) -> bool:
    """Also behind a proxy, such as OpenInference puts around each span."""
    return RecordingSpan in span.__class__.__mro__  # `isinstance` is slow for an abstract class


def app_span(context: Context) -> Span | None:
    """What OpenTelemetry's current span would be without us."""
    current: Any = context.get(SPAN_KEY)
    if current is None or is_ours(current):
        return current and current.app_span  # type: ignore[no-any-return]
    return current if current.get_span_context().is_valid else None


def scope_in(context: Context, parent: RecordingSpan | None) -> TraceScope:
    scope: Any = context.get(SCOPE_KEY)
    return scope or (parent.scope if parent else EMPTY_SCOPE)


def begin(
    context: Context, name: str, kind: str, own: TraceScope | None = None
) -> tuple[RecordingSpan, Context] | None:
    """A started span and the context for what runs inside it; None when nothing is to be recorded."""
    sink = pipeline
    if sink is None or context.get(SUPPRESS_KEY):
        return None
    span, parent = RecordingSpan(sink, name, kind), nearest(context)
    scope = scope_in(context, parent)
    if own:
        scope = (own._replace(agent_name=None) if _is_in_a_run(parent) else own).over(scope)
    span.scope, outer = scope, app_span(context)
    if outer is not None:
        span.app_span = outer
    elif parent is None:
        app_tracing.look()
    place(span, parent, None if outer is None else outer.get_span_context(), kind == "agent")
    current = span if outer is None and not app_tracing.seen else context.get(SPAN_KEY)
    return span, Context(
        {**context, SPAN_KEY: current, UNDER_KEY: current, OWN_SPAN_KEY: span, SCOPE_KEY: scope}
    )


def place(
    span: RecordingSpan, parent: RecordingSpan | None, outer: SpanContext | None, is_agent: bool
) -> None:
    """Put a span under our `parent`, else in the app's trace `outer`, else in a new trace."""
    starts_run = is_agent and not _is_in_a_run(parent)
    above = parent.own_context() if parent and starts_run else outer
    if starts_run and above and not _may_join(above.trace_id, parent, span):
        span.add_link(above)
        parent = outer = None
    if parent:
        span.trace_number, span.parent_number = parent.trace_number, parent.span_number
    elif outer:
        span.trace_number, span.parent_number = outer.trace_id, outer.span_id
    else:
        span.trace_number = span.trace_number or random_id(128) or 1
        if starts_run and app_tracing.seen:
            _may_join(span.trace_number, None, span)
    if parent is None or starts_run:
        span.shows_spec = span.starts_trace = True
        span.in_agent = is_agent
    else:
        span.in_agent, span.shows_spec = parent.in_agent, span.scope.spec is not parent.scope.spec
        if parent.pipeline is not None:  # else it is in another process
            span.root = parent.root or parent


def _is_in_a_run(parent: RecordingSpan | None) -> bool:
    """A task or a thread that a run started may go on to do other runs."""
    return parent is not None and parent.in_agent and not (parent.root or parent).end_ns


def _may_join(trace_number: int, parent: RecordingSpan | None, span: RecordingSpan) -> bool:
    """A batch, a socket or a remote caller may start many runs, and only the first can share its trace."""
    if parent and ((parent.root or parent).end_ns or parent.pipeline is not span.pipeline):
        return False
    is_taken = _traces_with_a_run.pop(trace_number, True) is None
    _traces_with_a_run[trace_number] = None
    if len(_traces_with_a_run) > TRACES_REMEMBERED:
        _traces_with_a_run.popitem(last=False)
    return not is_taken


def remote_span(trace_number: int, span_number: int, in_agent: bool) -> RecordingSpan:
    """Stands for a span of ours in another process."""
    span = RecordingSpan(None, "", None)
    span.trace_number, span.span_number, span.in_agent = trace_number, span_number, in_agent
    return span


def remote_ids(span: RecordingSpan) -> tuple[int, int, bool]:
    return span.trace_number, span.span_number, _is_in_a_run(span)


def signal(sink: SpanSink, name: str, scope: TraceScope) -> RecordingSpan:
    """A note to the collector, which travels as a span. It is sent when it is ended."""
    span = RecordingSpan(sink, name, None)
    place(span, None, None, is_agent=False)
    span.scope, span.named_in_code, span.shows_spec = scope, True, False
    span.attributes[attr.SIGNAL] = name
    return span


def carried(context: Context) -> Carried:
    """Our part of a context, for work that goes on in another one."""
    current = context.get(SPAN_KEY)
    return {
        SPAN_KEY: current if is_ours(current) else None,
        OWN_SPAN_KEY: nearest(context),
        SCOPE_KEY: context.get(SCOPE_KEY),
        BLOCKS_KEY: context.get(BLOCKS_KEY),
        REPLAY_KEY: context.get(REPLAY_KEY),
    }


def with_carried(context: Context, ours: Carried) -> Context:
    """`context` with our part replaced, and the app's part as it is."""
    current = ours.get(SPAN_KEY) or app_span(context)
    return Context({**context, **ours, SPAN_KEY: current, UNDER_KEY: current})


def leave(inside: Context, outside: Context) -> None:
    """Go back to `outside`, but keep what the app has attached since `inside` was.

    By value, since a token could not be detached once a generator has moved to another task.
    """
    current = get_current()
    attach(outside if current is inside else with_carried(current, carried(outside)))
