"""Spans as OTLP: cut to size and masked."""

import functools
from collections.abc import Iterable
from typing import Any

import orjson
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.trace import SpanKind, StatusCode

from spantrial.tracing.capture.privacy import (
    IDENTIFIERS,
    SECRETS_ONLY,
    MaskFailed,
    Privacy,
    is_structure,
    secrets_in,
)
from spantrial.tracing.capture.values import VALUE_LIMIT, cut, dumps, parse_structure, snapshot, valid_text
from spantrial.tracing.context.scope import TraceScope
from spantrial.tracing.context.span import Attributes, RecordingSpan
from spantrial.tracing.delivery import wire
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.secrets.names import fetches_a_secret, is_secret
from spantrial_collector.ingest.stored_text import CUT, SECRET, each_text
from spantrial_collector.ingest.user_text import text_of

NAME_LIMIT = 1_000
SHORTEST_REPEATED = 8  # a shorter secret may also be an ordinary word of the trace
MOST_REMEMBERED = 32
SPAN_LIMIT = 8 << 20  # bytes
OPERATIONS = {"agent": "invoke_agent", "llm": "chat", "tool": "execute_tool", "retriever": "retrieval"}
NAME_KEYS = {"agent": attr.AGENT_NAME, "tool": "gen_ai.tool.name"}
_UNSET, _INTERNAL = StatusCode.UNSET, SpanKind.INTERNAL  # an enum's members are slow to look up
_NO_SECRETS: frozenset[str] = frozenset()
_TASK_TEXT = frozenset({attr.TASK, attr.TASK_HASH})
_OUR_TEXT = frozenset({attr.INPUT, attr.ARGUMENTS, attr.OUTPUT})


class Encoder:
    def __init__(self, privacy: Privacy, defaults: TraceScope, resource: Attributes) -> None:
        self._privacy, self._defaults, self._resource = privacy, defaults, resource
        self._scope = functools.lru_cache(maxsize=512)(self._encode_scope)
        self._title = functools.lru_cache(maxsize=2048)(self._encode_title)
        self._task = functools.lru_cache(maxsize=64)(privacy.content)  # every trial of a task repeats it
        self._spec = functools.lru_cache(maxsize=64)(self._encode_spec)

    def new_batch(self) -> wire.Batch:
        return wire.Batch(self._resource)

    def request(self, spans: Iterable[RecordingSpan]) -> bytes:
        """These spans as one serialised OTLP request."""
        batch = self.new_batch()
        for span in spans:
            batch.add(span.library, self.encode(span))
        return batch.request()

    def encode(self, span: RecordingSpan) -> bytes:
        content, limit = self._privacy.capture_content, VALUE_LIMIT
        while True:
            try:
                encoded = self._encode(span, content, limit)
            except (MaskFailed, RecursionError):
                if not content:
                    raise
                content = False
            else:
                if len(encoded) <= SPAN_LIMIT or limit < NAME_LIMIT:
                    return encoded
                limit //= 4

    def _encode(self, span: RecordingSpan, content: bool, limit: int) -> bytes:
        privacy, attributes = self._privacy, span.attributes
        scope, scope_keys = self._scope(span.scope)
        parts = [self._title(span.name, span.kind, span.named_in_code, span.starts_trace), scope]
        if span.shows_spec:
            parts.append(self._spec(span.scope.spec or self._defaults.spec))
        parts.append(wire.ids_and_times(span))
        others: dict[str, object] = {}
        was_cut, named_secrets = False, _NO_SECRETS
        for key, value in attributes.items():
            if key in _OUR_TEXT and content and type(value) is str:  # nearly every attribute
                text = valid_text(value if len(value) <= limit else cut(value, limit))
                # The input may be a copy of an argument, without that argument's name.
                if (named_secrets and text in named_secrets) or (
                    key == attr.OUTPUT and _is_a_secret(span, text)
                ):
                    masked = SECRET
                elif (masked := privacy.content(text)) != text:
                    named_secrets |= _remember_secrets(span, text)
                if (span.root or span).secrets:
                    masked = _without_repeats(span, masked)
                data = masked.encode()
                parts += wire.before_text(key, len(data)), data
                if masked != text or SECRET in text:  # so that a replay does not take it for the real value
                    parts.append(wire.flag(key + attr.MASKED))
                was_cut |= CUT in text
            elif key in _TASK_TEXT and content and type(value) is str and len(value) <= limit:
                data = _without_repeats(span, self._task(valid_text(value))).encode()
                parts += wire.before_text(key, len(data)), data
                was_cut |= CUT in value
            elif value is True and key == attr.OUTPUT_IS_JSON:
                parts.append(wire.flag(key))
            elif key not in scope_keys:
                others[key] = value
        is_plain = span.status is _UNSET and span.otel_kind is _INTERNAL and not span.dropped_attributes
        if others or span.events or span.links or not is_plain:
            message = Span()
            was_cut |= self._add_private(span, message.attributes, others, content, limit)
            was_cut |= self._add_details(span, message, content, limit)
            parts.append(message.SerializeToString())
        if was_cut and attr.TRUNCATED not in attributes:
            parts.append(wire.flag(attr.TRUNCATED))
        if privacy.hash_key and (asked := _trace_input(span)):
            parts.append(wire.fragment({attr.INPUT_HASH: privacy.keyed_hash(asked)}))
        return b"".join(parts)

    def _add_details(self, span: RecordingSpan, message: Span, content: bool, limit: int) -> bool:
        """Add its kind, status, events and links, and say whether anything was cut."""
        was_cut = False
        if span.otel_kind is not SpanKind.INTERNAL:
            message.kind = Span.SpanKind.Value(f"SPAN_KIND_{span.otel_kind.name}")
        if span.status is not StatusCode.UNSET:
            message.status.code = span.status.value
            if content and span.status_message:
                reason = _without_repeats(span, valid_text(cut(str(span.status_message), NAME_LIMIT * 10)))
                message.status.message = self._privacy.content(reason)
        for name, time_ns, details in span.events:
            event = message.events.add(name=self._name(name, name == "exception"), time_unix_nano=time_ns)
            was_cut |= self._add_private(span, event.attributes, details, content, limit)
        for other, details in span.links:
            link = message.links.add(trace_id=other.trace_id.to_bytes(16), span_id=other.span_id.to_bytes(8))
            was_cut |= self._add_private(span, link.attributes, details, content, limit)
        if span.dropped_attributes:
            message.dropped_attributes_count = span.dropped_attributes
        return was_cut

    def _add_private(
        self, span: RecordingSpan, pairs: Any, attributes: Attributes, content: bool, limit: int
    ) -> bool:
        """Add what the privacy settings allow, and say whether anything was cut."""
        privacy, was_cut = self._privacy, False
        for key, value in attributes.items():
            if key in IDENTIFIERS:
                value = privacy.identifier(str(value)[:NAME_LIMIT])
            elif is_structure(key):
                value = privacy.built_in(value[:NAME_LIMIT]) if isinstance(value, str) else value
            elif content:
                value, too_long = _within(value, limit)
                was_cut |= too_long
                value, key = privacy.field(key, value), privacy.built_in(key)
                value = _without_repeats(span, value) if isinstance(value, str) else value
            else:
                continue
            wire.add_pairs(pairs, {key: value})
        return was_cut

    def _name(self, name: str, named_in_code: bool) -> str:
        name = valid_text(cut(name, NAME_LIMIT))
        return name if named_in_code else self._privacy.name(name)

    def _encode_title(self, name: str, kind: str | None, named_in_code: bool, starts_trace: bool) -> bytes:
        name = self._name(name, named_in_code)
        attributes: dict[str, Any] = {attr.KIND: kind, attr.ROOT: starts_trace or None}
        if kind in OPERATIONS:
            attributes["gen_ai.operation.name"] = OPERATIONS[kind]
        if kind in NAME_KEYS:
            attributes[NAME_KEYS[kind]] = name
        return wire.fragment(attributes, name) + Span(kind=Span.SPAN_KIND_INTERNAL).SerializeToString()

    def _encode_scope(self, own: TraceScope) -> tuple[bytes, frozenset[str]]:
        scope, identifier = own.over(self._defaults), self._privacy.identifier
        attributes = {
            attr.AGENT_ID: scope.agent_name,
            attr.AGENT_VERSION: scope.agent_version,
            attr.SPEC_FINGERPRINT: scope.fingerprint,
            attr.PURPOSE: scope.purpose,
            attr.CONVERSATION_ID: scope.conversation_id and identifier(scope.conversation_id),
            attr.USER_ID: scope.user_id and identifier(scope.user_id),
            attr.CASE_ID: scope.case_id and identifier(scope.case_id, ask_hook=False),
        }
        if (split := scope.split) and split.key and (key := self._privacy.split_key(split.name, split.key)):
            attributes |= {attr.SPLIT_NAME: split.name, attr.SPLIT_KEY: key, attr.SPLIT_SHARES: split.shares}
        for name, value in scope.tags or ():
            attributes[attr.TAG_PREFIX + self._privacy.built_in(name)] = self._privacy.tag(name, value)
        return wire.fragment(attributes), frozenset(key for key, value in attributes.items() if value)

    def _encode_spec(self, spec: str | None) -> bytes:
        return wire.fragment({attr.SPEC: spec and SECRETS_ONLY.content(spec)})


def _within(value: Any, limit: int) -> tuple[Any, bool]:
    """The value in JSON's types and within the limit, and whether it had to be cut."""
    if value is None or isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 64):
        return value, False
    text = valid_text(cut(value if isinstance(value, str) else dumps(snapshot(value)), limit))
    return text if isinstance(value, str | int) else orjson.loads(text), CUT in text


def _is_a_secret(span: RecordingSpan, result: str) -> bool:
    """Whether this is the bare result of a call such as `get_api_key()` or `getenv("API_KEY")`."""
    if " " in result or attr.OUTPUT_IS_JSON in span.attributes:
        return False
    name = span.name
    if not fetches_a_secret(name):
        name = str(span.attributes.get(attr.INPUT))
        if span.kind != "tool" or not (name.isidentifier() and name.isupper()) or result.isalpha():
            return False
    if found := is_secret(name, result):
        _remember_secrets(span, dumps({"secret": result}))
    return found


def _remember_secrets(span: RecordingSpan, text: str) -> set[str]:
    """An error's message or a result may repeat a secret without its name."""
    root, found = span.root or span, set(secrets_in(text))
    new = [each for each in found if len(each) >= SHORTEST_REPEATED and not each.isalpha() and each != SECRET]
    root.secrets = tuple(dict.fromkeys([*root.secrets, *new]))[-MOST_REMEMBERED:]
    return found


def _without_repeats(span: RecordingSpan, text: str) -> str:
    if not (secrets := (span.root or span).secrets):
        return text
    if (data := parse_structure(text)) is not None:  # replaced string by string, to leave the JSON valid
        changed = each_text(data, functools.partial(_without_repeats, span))
        return text if changed == data else dumps(changed)
    for secret in secrets:
        text = text.replace(secret, SECRET)
    return text


def _trace_input(span: RecordingSpan) -> str | None:
    """The user's text, for a span that may be its trace's root. Some frameworks leave their root empty."""
    attributes = span.attributes
    if span.root and span.kind != "agent" and attributes.get("gen_ai.operation.name") != OPERATIONS["agent"]:
        return None
    text = attributes.get(attr.INPUT) or attributes.get("input.value")
    if not isinstance(text, str) or attr.NO_INPUT.fullmatch(text):
        messages = attributes.get("gen_ai.input.messages") or (span.root or span).first_messages
        text = text_of(parse_structure(messages) if isinstance(messages, str) else messages)
    return text if isinstance(text, str) else None
