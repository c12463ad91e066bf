"""A tracer for other libraries, whose spans reach spantrial alone."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.util._decorator import _agnosticcontextmanager

from spantrial.tracing.context import active
from spantrial.tracing.context.current import get_current, with_open_blocks
from spantrial.tracing.context.scope import EMPTY_SCOPE
from spantrial.tracing.context.span import Attributes, RecordingSpan, app_tracing

_OFFICIAL = "opentelemetry.instrumentation.genai."
_FRAMEWORKS = ("gcp.vertex.agent", "strands", "agent_framework")  # these trace through the global provider
# These may set their attributes only as the span ends.
_GENAI_LIBRARIES = (
    *_FRAMEWORKS,
    "openinference.",
    _OFFICIAL,
    "langfuse",
    "traceloop",
)
_GENAI_KEYS = ("gen_ai.", "llm.", "openinference.", "traceloop.", "ai.", "langfuse.", "mlflow.", "spantrial.")
# The spans that hold a whole run: by the conventions, and by ADK's, Strands' and Microsoft's own names.
_RUNS = ("invoke_agent", "invoke_workflow", "invocation", "invoke_graph", "invoke_swarm", "workflow.run")
_NO_TRACER = trace.NoOpTracer()


def is_genai(library: str, attributes: Attributes | None) -> bool:
    return library.startswith(_GENAI_LIBRARIES) or any(
        key.startswith(_GENAI_KEYS) for key in attributes or ()
    )


def is_wanted(context: Context, library: str, attributes: Attributes | None) -> bool:
    """Spans inside a trace of ours are, and GenAI spans anywhere. A health check's are not."""
    parent = active.nearest(context)
    return (parent is not None and (parent.root or parent).is_recording()) or is_genai(library, attributes)


def is_suppressed(context: Context) -> bool:
    return bool(context.get(active.SUPPRESS_KEY) or get_current().get(active.SUPPRESS_KEY))


def place(span: RecordingSpan, context: Context, attributes: Attributes | None) -> None:
    parent, outer = active.nearest(context), active.app_span(context)
    span.scope = active.scope_in(with_open_blocks(context), parent)
    if span.scope is EMPTY_SCOPE:  # the library passed a context of its own making
        span.scope = active.scope_in(get_current(), None)
    attributes = attributes or {}
    is_run = (
        span.name.startswith(_RUNS)
        or attributes.get("gen_ai.operation.name") in _RUNS
        or attributes.get("openinference.span.kind") == "AGENT"
    )
    # The agents of one workflow are one run, also where its span does not say what it is.
    in_framework = parent is not None and parent.library[0].startswith(_GENAI_LIBRARIES) and not parent.end_ns
    active.place(span, parent, outer.get_span_context() if outer else None, is_run and not in_framework)
    span.in_agent = span.in_agent or is_run or span.library[0].startswith(_GENAI_LIBRARIES)


def _shared_with_the_app(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def call(span: "LibrarySpan", /, *args: Any, **kwargs: Any) -> None:
        method(span, *args, **kwargs)
        if span.app_span is not None and span.app_span.is_recording():
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if not caller.startswith(("opentelemetry.", "openinference.", "pydantic_", "spantrial.")):
                getattr(span.app_span, method.__name__)(*args, **kwargs)

    return call


class LibrarySpan(RecordingSpan):
    """The library makes it the current span, also around the app's code, such as a tool or a graph's node.

    What that code sets on its current span is meant for the app's own span, so it is passed on.
    """

    set_attribute = _shared_with_the_app(RecordingSpan.set_attribute)
    set_attributes = _shared_with_the_app(RecordingSpan.set_attributes)
    add_event = _shared_with_the_app(RecordingSpan.add_event)
    add_link = _shared_with_the_app(RecordingSpan.add_link)
    update_name = _shared_with_the_app(RecordingSpan.update_name)
    set_status = _shared_with_the_app(RecordingSpan.set_status)
    record_exception = _shared_with_the_app(RecordingSpan.record_exception)


class Tracer(trace.Tracer):
    """With `only_wanted`, it stands in for the absent global provider, which any library may ask."""

    def __init__(self, name: str, version: str | None, only_wanted: bool = False) -> None:
        self._library, self._only_wanted = (name, version or ""), only_wanted

    def start_span(
        self,
        name: str,
        context: Context | None = None,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
        attributes: Attributes | None = None,
        links: Sequence[trace.Link] | None = None,
        start_time: int | None = None,
        record_exception: bool = True,
        set_status_on_exception: bool = True,
        **newer_options: Any,
    ) -> trace.Span:
        context = get_current() if context is None else context
        if self._only_wanted and not is_wanted(context, self._library[0], attributes):
            return _NO_TRACER.start_span(name, context)
        if active.pipeline is None or is_suppressed(context) or self._is_counted(active.nearest(context)):
            return _unrecorded(context)
        app_tracing.look()
        span = LibrarySpan(active.pipeline, str(name), None)
        span.library, span.otel_kind, span.app_span = self._library, kind, active.app_span(context)
        span.start_ns = start_time or span.start_ns
        place(span, context, attributes)
        span.set_attributes(attributes or {})
        for link in links or ():
            span.add_link(link.context, link.attributes)
        return span

    @_agnosticcontextmanager  # as a decorator, it waits for a coroutine
    def start_as_current_span(
        self,
        name: str,
        context: Context | None = None,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
        attributes: Attributes | None = None,
        links: Sequence[trace.Link] | None = None,
        start_time: int | None = None,
        record_exception: bool = True,
        set_status_on_exception: bool = True,
        end_on_exit: bool = True,
        **newer_options: Any,
    ) -> Iterator[trace.Span]:
        span = self.start_span(name, context, kind, attributes, links, start_time)
        with trace.use_span(span, end_on_exit, record_exception, set_status_on_exception):
            yield span

    def _is_counted(self, parent: RecordingSpan | None) -> bool:
        """Whether pydantic-ai or an instrumentor records this model call already, in the span above."""
        if parent is None or parent.attributes.get("gen_ai.operation.name") != "chat":
            return False
        return parent.library[0] == "pydantic-ai" or (
            self._only_wanted and parent.library[0].startswith(_OFFICIAL)
        )


def _unrecorded(context: Context) -> trace.Span:
    span = trace.NonRecordingSpan(trace.get_current_span(context).get_span_context())
    setattr(span, active.NEAREST, active.nearest(context))
    return span


class Provider(trace.TracerProvider):
    """For the instrumentors that we turn on. It is never the global provider."""

    def get_tracer(
        self,
        instrumenting_module_name: str,
        instrumenting_library_version: str | None = None,
        schema_url: str | None = None,
        attributes: Attributes | None = None,
        **newer_options: Any,
    ) -> Tracer:
        return Tracer(instrumenting_module_name, instrumenting_library_version)
