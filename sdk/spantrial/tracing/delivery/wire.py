"""OTLP requests as bytes. A protobuf message is its fields' bytes in any order, so parts are simply joined.

The fields that every span has are written here. By protobuf's classes, long text would be copied and checked
three times: into the message, to measure it, and to send it.
"""

import functools
import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from spantrial.tracing.capture.values import dumps, snapshot, valid_text
from spantrial.tracing.context.span import RecordingSpan

_FIXED_64, _LENGTH_DELIMITED = 1, 2  # wire types, which are a tag's last three bits
_TIMES = struct.Struct("<BQBQ")
_START, _END = (
    number << 3 | _FIXED_64
    for number in (Span.START_TIME_UNIX_NANO_FIELD_NUMBER, Span.END_TIME_UNIX_NANO_FIELD_NUMBER)
)


def _head(number: int, size: int) -> bytes:
    """What goes before the `size` bytes of a field whose number is under 16."""
    tag = number << 3 | _LENGTH_DELIMITED
    if size < 1 << 7:
        return b"%c%c" % (tag, size)
    if size < 1 << 14:
        return b"%c%c%c" % (tag, size & 127 | 128, size >> 7)
    digits = [size >> shift & 127 | 128 for shift in range(0, size.bit_length(), 7)]
    return bytes([tag, *digits[:-1], digits[-1] & 127])


_TRACE_ID, _SPAN_ID = _head(Span.TRACE_ID_FIELD_NUMBER, 16), _head(Span.SPAN_ID_FIELD_NUMBER, 8)
_PARENT_ID = _head(Span.PARENT_SPAN_ID_FIELD_NUMBER, 8)
_SPANS = ScopeSpans.SPANS_FIELD_NUMBER


def ids_and_times(span: RecordingSpan) -> bytes:
    ids = _TRACE_ID + span.trace_number.to_bytes(16) + _SPAN_ID + span.span_number.to_bytes(8)
    if span.parent_number:
        ids += _PARENT_ID + span.parent_number.to_bytes(8)
    return ids + _TIMES.pack(_START, span.start_ns, _END, span.end_ns)


@functools.lru_cache(maxsize=8192)
def before_text(key: str, size: int) -> bytes:
    """A span's attribute, up to the `size` bytes of its text."""
    value = _head(AnyValue.STRING_VALUE_FIELD_NUMBER, size)
    name = key.encode()
    pair = _head(KeyValue.KEY_FIELD_NUMBER, len(name)) + name
    pair += _head(KeyValue.VALUE_FIELD_NUMBER, len(value) + size) + value
    return _head(Span.ATTRIBUTES_FIELD_NUMBER, len(pair) + size) + pair


@functools.lru_cache(maxsize=64)
def flag(key: str) -> bytes:
    """A span's attribute that is true."""
    return fragment({key: True})


def fragment(attributes: Mapping[str, object], name: str = "") -> bytes:
    """Part of a span."""
    message = Span(name=name)
    add_pairs(message.attributes, attributes)
    return message.SerializeToString()


def add_pairs(pairs: Any, attributes: Mapping[str, object]) -> None:
    for key, value in attributes.items():
        if value is not None:
            pair = pairs.add()
            pair.key = valid_text(key)
            _set(pair.value, value)


def _set(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = valid_text(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and value.bit_length() < 64:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, list | tuple):
        target.array_value.SetInParent()
        for item in value:
            _set(target.array_value.values.add(), item)
    elif isinstance(value, dict):
        target.kvlist_value.SetInParent()
        add_pairs(target.kvlist_value.values, value)
    elif value is not None:
        target.string_value = dumps(snapshot(value))


class Batch:
    """One request in the making."""

    def __init__(self, resource: Mapping[str, object]) -> None:
        self._resource = resource
        self._by_library: defaultdict[tuple[str, str], list[bytes]] = defaultdict(list)
        self.size = 0

    def add(self, library: tuple[str, str], span: bytes) -> None:
        self._by_library[library] += _head(_SPANS, size := len(span)), span
        self.size += size

    def request(self) -> bytes:
        origin = ResourceSpans()
        add_pairs(origin.resource.attributes, self._resource)
        parts = [origin.SerializeToString()]
        for library, spans in self._by_library.items():
            group = ScopeSpans()
            group.scope.name, group.scope.version = map(valid_text, library)
            parts += _field(ResourceSpans.SCOPE_SPANS_FIELD_NUMBER, [group.SerializeToString(), *spans])
        return b"".join(_field(ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER, parts))


def _field(number: int, parts: list[bytes]) -> list[bytes]:
    return [_head(number, sum(map(len, parts))), *parts]


def _scope_groups(request: ExportTraceServiceRequest) -> Iterable[ScopeSpans]:
    return (group for origin in request.resource_spans for group in origin.scope_spans)


def halves(request: bytes) -> list[bytes]:
    """Two requests that share its spans; none if it has only one."""
    first, second = (
        ExportTraceServiceRequest.FromString(request),
        ExportTraceServiceRequest.FromString(request),
    )
    total = sum(len(group.spans) for group in _scope_groups(first))
    wanted = total // 2
    for early, late in zip(_scope_groups(first), _scope_groups(second), strict=True):
        taken = min(wanted, len(early.spans))
        del early.spans[taken:], late.spans[:taken]
        wanted -= taken
    return [first.SerializeToString(), second.SerializeToString()] if total > 1 else []
