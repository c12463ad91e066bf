"""Stored conversations, as recordings."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import orjson

from spantrial.tracing.capture.values import CUT, dumps, parse_structure
from spantrial.trials.recorded import NO_RESULT, RecordedCall, RecordedTurn
from spantrial.trials.replay.untraced import run_untraced
from spantrial_collector.evaluation.runs.conversations import batches_of, conversations_of, read_conversations
from spantrial_collector.evaluation.runs.page_work import SpanLoader
from spantrial_collector.evaluation.runs.pages import read_spans
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.store.service import Client
from spantrial_evalrules.explain.difference import CALL_KINDS, outermost_calls
from spantrial_evalrules.trace import Span, Trace

CONVERSATIONS_AT_ONCE = 500  # whose spans are in memory
# Only the SDK's own spans say that they were masked; in others, the built-in masks show.
_PLACEHOLDER = re.compile(r"\[(secret|email|card|phone)\]")


def read_recordings(
    client: Client, trace_ids: list[str], *, use_masked: bool = False
) -> list[tuple[list[Trace], list[RecordedTurn]]]:
    """The whole conversations of these traces. A masked result is unusable, unless `use_masked`."""
    with client.hold() as held:
        turns = held.call(read_conversations, trace_ids)
        spans = held.call(read_spans, turns["trace_id"].to_pylist(), *batches_of(turns))
    failed = zip(spans["span_id"].to_pylist(), spans["events"].to_pylist(), strict=True)
    stack_traces = {span_id: events for span_id, events in failed if events}
    return [
        (traces, [_turn(trace, stack_traces, use_masked) for trace in traces])
        for traces in conversations_of(turns, SpanLoader(partial(spans.slice, 0)))
    ]


def is_playable(turns: Sequence[RecordedTurn]) -> bool:
    return all(turn.user is not None or turn.arguments is not None for turn in turns)


def root_of(trace: Trace) -> Span | None:
    return next(
        (span for span in trace.spans if span.kind == "agent"), trace.spans[0] if trace.spans else None
    )


def is_altered(span: Span, key: str, text: str | None) -> bool:
    """Whether the value under `key` was masked or cut on its way to the store."""
    if attr.KIND not in span.attributes:
        return _is_cut(span, text) or bool(_PLACEHOLDER.search(text or ""))
    return _is_cut(span, text) or bool(span.attributes.get(key + attr.MASKED))


def _is_cut(span: Span, text: str | None) -> bool:
    return bool(span.attributes.get(attr.TRUNCATED)) if attr.KIND in span.attributes else CUT in (text or "")


def _turn(trace: Trace, stack_traces: dict[str, str], use_masked: bool) -> RecordedTurn:
    # A call that is known only from a model's request was never traced, so nothing replays it.
    traced = [s for s in trace.spans if s.kind in CALL_KINDS and attr.REQUESTED_BY not in s.attributes]
    ours = {span.span_id: span for span in traced if attr.KIND in span.attributes}
    around_ours = {span.parent_span_id for span in ours.values()}
    calls = [
        _call(span, arguments, stack_traces.get(span.span_id, ""), use_masked)
        for span in traced
        # A framework's span around a decorated tool records the same call, less exactly.
        if (span.span_id in ours or span.span_id not in around_ours)
        and (arguments := _arguments(span)) is not None
    ]
    others = [
        span
        for span in outermost_calls(trace)
        if span.span_id not in ours and attr.REQUESTED_BY not in span.attributes
    ]
    arguments = _arguments(root) if (root := root_of(trace)) else None
    given = dumps([arguments, *(call.arguments for call in calls)])
    has_version = trace.agent_version != trace.input and trace.agent_version in (arguments or {}).values()
    return RecordedTurn(
        user=trace.input,
        arguments=arguments,
        session_id=trace.session_id if trace.session_id and dumps(trace.session_id)[1:-1] in given else None,
        agent_version=trace.agent_version if has_version else None,
        calls=calls,
        undecorated=sorted(
            {_name(span) for span in others if span.span_id not in around_ours} | run_untraced(trace.spans)
        ),
        wrappers=sorted(
            {_name(span) for span in others if span.span_id in around_ours} - {*map(_name, ours.values())}
        ),
        agent=trace.output,
    )


def _name(span: Span) -> str:
    return span.tool_name or span.name


def _arguments(span: Span) -> dict[str, Any] | None:
    if attr.KIND not in span.attributes:
        return span.tool_arguments if isinstance(span.tool_arguments, dict) else None
    found = parse_structure(str(span.attributes.get(attr.ARGUMENTS) or span.attributes.get(attr.INPUT, "")))
    return found if isinstance(found, dict) else None


def _call(span: Span, arguments: dict[str, Any], stack_trace: str, use_masked: bool) -> RecordedCall:
    found: dict[str, Any] = {}
    if span.status == "error" or "error.type" in span.attributes:  # a pause raises, and is no error
        name = str(span.attributes.get("error.type") or "RuntimeError")
        # The stack trace has its module too, which tells classes of one name apart.
        in_full = re.findall(rf"(?:\\n|\n)((?:[\w<>]+\.)+{re.escape(name)})\b", stack_trace)
        found["error"] = in_full[-1] if in_full else name
        found["message"] = (span.status_message or "").removeprefix(name).removeprefix(": ")
    if _is_cut(span, span.output) if use_masked else is_altered(span, attr.OUTPUT, span.output):
        found["unusable"] = "was masked or cut"
    elif result := _result(span):
        found |= result
    elif not found:
        found["unusable"] = NO_RESULT
    return RecordedCall(tool=_name(span), arguments=arguments, **found)


def _result(span: Span) -> dict[str, Any] | None:
    attributes = span.attributes
    if attr.KIND not in attributes:
        return None if span.output is None else {"result": span.output, "form": "text"}
    text, sizes = attributes.get(attr.OUTPUT), attributes.get(attr.OUTPUT_CHUNKS)
    if attributes.get(attr.OUTPUT_IS_JSON):
        data = None if text is None else orjson.loads(text)
        return {"result": data, "form": "chunks" if sizes else "printed" if type(data) is str else None}
    if text is None:
        return None
    if sizes:
        chunks = [text[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
        return {"result": chunks, "form": "chunks"}
    return {"result": text}
