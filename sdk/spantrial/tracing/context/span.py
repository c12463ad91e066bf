"""A span, as spantrial holds it until it is encoded.

It implements OpenTelemetry's interface. The OpenTelemetry SDK's own class checks and locks every attribute on
the calling thread; here that work is left to the worker thread.
"""

import os
import random
import traceback
from collections.abc import Mapping, Sequence
from time import time_ns
from typing import Any, Protocol

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN_CONTEXT, SpanContext, Status, StatusCode, TraceFlags

from spantrial.tracing.capture.objects import describe
from spantrial.tracing.capture.privacy import IDENTIFIERS, is_structure
from spantrial.tracing.capture.values import VALUE_LIMIT, dumps, kept_text, snapshot
from spantrial.tracing.context.scope import EMPTY_SCOPE
from spantrial.tracing.context.settings import Settings
from spantrial.tracing.report import warn_once
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.stored_text import cut_text
from spantrial_collector.ingest.user_text import text_of, user_text

EMPTY_SPAN_BYTES = 600
MOST_EVENTS = 10_000
Attributes = Mapping[str, object]
_SCALARS = (str, bool, int, float)

# Not the shared generator: an app that seeds it would repeat its ids, and would see its own draws change.
_ids = random.Random()
random_id = _ids.getrandbits
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)


class _AppTracing:
    """Whether the app has OpenTelemetry tracing of its own."""

    seen = False

    def look(self) -> None:
        self.seen = self.seen or type(trace.get_tracer_provider()) is not trace.ProxyTracerProvider


app_tracing = _AppTracing()


def _attribute(value: object) -> Any:
    """A value that the app can no longer change."""
    if type(value) is str:
        return kept_text(value)
    data = snapshot(value)
    if type(data) is list and all(type(item) in _SCALARS for item in data):
        return tuple(data)
    return data if type(data) in _SCALARS else dumps(data)


def _stands_for_an_object(text: str, data: dict[str, Any], given: Mapping[str, object]) -> bool:
    """Whether `text` is only what an argument was turned into, such as a `repr` or a date."""
    for name, value in given.items():
        if data.get(name) is text:
            return not issubclass(type(value), str)
    return False


def _size(value: object) -> int:
    return len(value) if type(value) is str else sum(map(_size, value)) if type(value) is tuple else 8


class SpanSink(Protocol):
    """Where ended spans go."""

    settings: Settings

    def put(self, span: "RecordingSpan") -> None: ...


class RecordingSpan(trace.Span):
    """What `with st.span(...)` yields. With tracing off it records nothing and its `trace_id` is None."""

    # Most spans leave these as they are, and so never pay to set them.
    parent_number = 0
    root: "RecordingSpan | None" = None  # its run's outermost span in this process; None on that span
    app_span: trace.Span | None = None  # what the current span would be here without us
    collected: "list[RecordingSpan] | None" = None  # on a root: receives its trace's spans as they end
    first_messages: Any = None  # on a root: what the first model call of its trace was sent
    thread_contexts: list[Context] | None = (
        None  # on a root: the contexts of the threads that its trace started
    )
    secrets: tuple[str, ...] = ()  # on a root: those seen by name, which its later spans must not repeat
    in_agent = False
    starts_trace = False
    shows_spec = False
    named_in_code = False
    library = ("spantrial", "")  # the name and version of its instrumentation scope
    otel_kind = trace.SpanKind.INTERNAL
    status = StatusCode.UNSET
    status_message: str | None = None
    events: Sequence[tuple[str, int, Attributes]] = ()
    links: tuple[tuple[SpanContext, Attributes], ...] = ()
    dropped_attributes = 0

    def __init__(self, pipeline: SpanSink | None, name: str, kind: str | None) -> None:
        self.pipeline = pipeline
        self.name = name
        self.kind = kind
        self.scope = EMPTY_SCOPE
        self.attributes: dict[str, Any] = {}
        self.size = EMPTY_SPAN_BYTES
        self.trace_number = 0
        self.span_number = random_id(64) or 1
        self.end_ns = 0
        self.start_ns = time_ns()

    @property
    def trace_id(self) -> str | None:
        """The trace's id, as SQL and the dashboard show it."""
        return f"{self.trace_number:032x}" if self.trace_number else None

    @property
    def _spantrial_nearest(self) -> "RecordingSpan":
        """Under the name `active.NEAREST`, so that a library's proxy for this span leads to it."""
        return self

    def set_input(self, value: object) -> None:
        """Record what the block works on.

        Args:
            value: The user's text, a list of messages, or any other value.
        """
        if not self.reads_input():
            return
        data = kept_text(value) if type(value) is str else snapshot(value)
        text = None if type(data) is str and not issubclass(type(value), str) else text_of(data)
        if self.kind == "llm" and type(data) is list:
            self.set_attribute("gen_ai.input.messages", dumps(data))
        elif type(data) is not str and (text is not None or (self.kind == "tool" and type(data) is dict)):
            self._keep(attr.ARGUMENTS, dumps(data if type(data) is dict else {"input": data}))
        self._keep(attr.INPUT, dumps(data) if text is None else text)

    def set_arguments(self, given: Mapping[str, object], complete: dict[str, object]) -> None:
        """Record a decorated call.

        Args:
            given: The arguments that the caller gave, among which the user's text is.
            complete: Those and the defaults.
        """
        data = snapshot(complete)
        arguments = dumps(data)
        self.size += len(arguments)
        text = None
        if type(data) is dict:
            text = user_text(data if complete is given else {name: data.get(name) for name in given})
        if text is None or _stands_for_an_object(text, data, given):
            self.attributes[attr.INPUT] = arguments
        else:
            self.attributes[attr.ARGUMENTS], self.attributes[attr.INPUT] = arguments, text
            self.size += len(text)

    def set_output(self, value: object) -> None:
        """Record the block's result.

        Args:
            value: The answer's text, or any other value, which is kept as JSON.
        """
        if not self.reads_content():
            return
        if issubclass(type(value), str):
            self.attributes.pop(attr.OUTPUT_IS_JSON, None)
            self._keep(attr.OUTPUT, kept_text(str.__str__(value)))
        else:
            self.attributes[attr.OUTPUT_IS_JSON] = True
            if value is not None:
                self._keep(attr.OUTPUT, dumps(snapshot(value)))

    def set_model(self, model: str, provider: str | None = None) -> None:
        """Record which model was called, by which the call is priced.

        Args:
            model: The model's id, such as `gpt-4o-mini`.
            provider: Who serves it, such as `openai` or `ollama`.
        """
        self.set_attributes({"gen_ai.request.model": model, "gen_ai.provider.name": provider})

    def set_usage(
        self,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
    ) -> None:
        """Record a model call's token counts.

        Args:
            input_tokens: All input tokens, including the cached ones.
            output_tokens: All output tokens, including those for reasoning.
            cache_read_tokens: The input tokens that were read from the provider's cache.
            cache_write_tokens: The input tokens that were written to it.
        """
        self.set_attribute("gen_ai.usage.input_tokens", input_tokens)
        self.set_attribute("gen_ai.usage.output_tokens", output_tokens)
        self.set_attribute("gen_ai.usage.cache_read.input_tokens", cache_read_tokens)
        self.set_attribute("gen_ai.usage.cache_write.input_tokens", cache_write_tokens)

    def set_attribute(self, key: str, value: object) -> None:
        if value is not None and self.is_recording():
            key = str(key)
            if (
                issubclass(type(value), _SCALARS)
                or self.reads_content()
                or is_structure(key)
                or key in IDENTIFIERS
            ):
                self._keep(key, _attribute(value))

    def set_attributes(self, attributes: Attributes) -> None:
        for key, value in attributes.items():
            self.set_attribute(key, value)

    def add_event(
        self, name: str, attributes: Attributes | None = None, timestamp: int | None = None
    ) -> None:
        if self.is_recording() and len(self.events) < MOST_EVENTS:
            vars(self).setdefault("events", []).append(
                (str(name), timestamp or time_ns(), self._details(attributes))
            )

    def add_link(self, context: SpanContext, attributes: Attributes | None = None) -> None:
        if self.is_recording() and context.is_valid:
            self.links += ((context, self._details(attributes)),)

    def update_name(self, name: str) -> None:
        if self.is_recording():
            self.name, self.named_in_code = str(name), False

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        """As OpenTelemetry specifies, OK is final and UNSET changes nothing."""
        if isinstance(status, Status):
            description, status = status.description, status.status_code
        if self.is_recording() and self.status is not StatusCode.OK and status is not StatusCode.UNSET:
            self.status, self.status_message = status, description if status is StatusCode.ERROR else None

    def record_exception(
        self,
        exception: BaseException,
        attributes: Attributes | None = None,
        timestamp: int | None = None,
        escaped: bool = False,
    ) -> None:
        kind = type(exception)
        details = {"exception.type": f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")}
        if self.reads_content():
            details["exception.message"] = _message(exception)
            try:
                details["exception.stacktrace"] = "".join(traceback.format_exception(exception))
            except Exception as failure:
                warn_once("exception", f"could not record a stack trace ({type(failure).__name__})")
        self.add_event("exception", {**details, **(attributes or {})}, timestamp)

    def fail(self, error: BaseException) -> None:
        """Mark the span as failed, whatever status it was given before.

        Args:
            error: What was raised. A reader that closes a stream early is no failure.
        """
        if isinstance(error, GeneratorExit) or not self.is_recording():
            return
        self.status, self.attributes["error.type"] = StatusCode.ERROR, type(error).__name__
        if self.reads_content():
            self.status_message = f"{type(error).__name__}: {_message(error)}".removesuffix(": ")
        self.record_exception(error)

    def is_recording(self) -> bool:
        return not self.end_ns and self.pipeline is not None

    def reads_content(self) -> bool:
        """Whether the app's values are looked at. A trial's graders see them even with content off."""
        if self.end_ns or self.pipeline is None:
            return False
        return self.pipeline.settings.privacy.capture_content or (self.root or self).collected is not None

    def reads_input(self) -> bool:
        """The same for the input, which a `hash_key` needs of a trace's root."""
        if self.reads_content():
            return True
        return bool(
            self.pipeline and self.pipeline.settings.privacy.hash_key and not (self.root or self.end_ns)
        )

    def end(self, end_time: int | None = None) -> None:
        if not self.end_ns and self.pipeline is not None:
            self.end_ns = end_time or time_ns()
            if root := self.root:
                if root.collected is not None:
                    root.collected.append(self)
                if root.first_messages is None and "gen_ai.input.messages" in self.attributes:
                    root.first_messages = self.attributes["gen_ai.input.messages"]
            while self.thread_contexts:
                dict.clear(self.thread_contexts.pop())
            self.pipeline.put(self)

    def empty_at_end(self, context: Context) -> Context | None:
        """Have a thread's context emptied when this span ends, since the thread may outlive it.

        Args:
            context: It is returned, unless this span has ended already.
        """
        vars(self).setdefault("thread_contexts", []).append(context)
        return None if self.end_ns else context

    def get_span_context(self) -> SpanContext:
        """The app's backend never gets this span, so where the app traces, this is the app's own context."""
        if self.app_span is not None:
            return self.app_span.get_span_context()
        return INVALID_SPAN_CONTEXT if app_tracing.seen else self.own_context()

    def own_context(self) -> SpanContext:
        """The ids under which spantrial stores this span."""
        return SpanContext(self.trace_number, self.span_number, False, TraceFlags(TraceFlags.SAMPLED))

    def _keep(self, key: str, value: object) -> None:
        self.attributes[key] = value
        self.size += _size(value)

    def _details(self, attributes: Attributes | None) -> Attributes:
        reads = self.reads_content()
        kept = {
            str(key): _attribute(value)
            for key, value in (attributes or {}).items()
            if reads or issubclass(type(value), _SCALARS)
        }
        self.size += sum(map(_size, kept.values()))
        return kept


def _message(error: BaseException) -> str:
    try:
        return cut_text(str(error), VALUE_LIMIT)
    except Exception:
        return describe(error)
