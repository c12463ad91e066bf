"""Small builders of spans and OTLP requests."""

from hashlib import md5
from pathlib import Path

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.otlp.encode import encode_traces, encode_traces_json
from spantrial_collector.ingest.records import Origin, RawSpan

DIALECTS = Path(__file__).parents[1] / "data" / "dialects"
EPOCH_NS = 1_790_000_000 * 10**9
_ORIGIN = Origin({"service.name": "test-service"}, {"name": "tests"})


def trace_id(number):
    return f"{number:032x}"


def span_id(number):
    return f"{number:016x}"


def span(
    name="step",
    attributes=None,
    *,
    trace=1,
    id=1,
    parent=None,
    start=0,
    end=None,
    error=None,
    events=None,
    resource=None,
    scope=None,
):
    """Ids are small numbers, and times are seconds after EPOCH_NS. `error` is a status message."""
    origin = _ORIGIN
    if resource is not None or scope is not None:
        origin = Origin(_ORIGIN.resource if resource is None else resource, {"name": scope or "tests"})
    return RawSpan(
        trace_id=trace_id(trace),
        span_id=span_id(id),
        parent_span_id=None if parent is None else span_id(parent),
        name=name,
        start_ns=EPOCH_NS + round(start * 1e9),
        end_ns=EPOCH_NS + round((start + 1 if end is None else end) * 1e9),
        otel_kind=1,
        status_code=2 if error else 0,
        status_message=error,
        attributes=attributes or {},
        events=events,
        links=None,
        flags=0,
        extra=None,
        origin=origin,
    )


def agent_trace(
    number=1,
    *,
    input="Where is my order?",
    output="It arrives on Friday.",
    agent="support-agent",
    version="v1",
    session=None,
    user=None,
    case=None,
    outcome=None,
    start=None,
    error=None,
):
    """A tool call, a model call of 100 and 20 tokens, and their agent span, children first as senders do."""
    start = 10 * number if start is None else start
    shared = {attr.AGENT_ID: agent, attr.AGENT_VERSION: version, attr.CONVERSATION_ID: session}
    shared |= {attr.USER_ID: user, attr.CASE_ID: case}
    tool = {attr.KIND: "tool", attr.INPUT: '{"order_id":"A-1"}', attr.OUTPUT: "shipped, arrives Friday"}
    model = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
    model |= {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20}
    root = {
        attr.KIND: "agent",
        attr.ROOT: True,
        attr.INPUT: input,
        attr.OUTPUT: output,
        attr.OUTCOME: outcome,
    }

    def part(name, attributes, **place):
        return span(
            name, {k: v for k, v in (shared | attributes).items() if v is not None}, trace=number, **place
        )

    return [
        part("lookup_order", tool, id=2, parent=1, start=start + 0.1, end=start + 0.3),
        part("chat gpt-4o-mini", model, id=3, parent=1, start=start + 0.4, end=start + 0.9),
        part(agent, root, id=1, start=start, error=error),
    ]


def request(spans, *, json=False):
    return encode_traces_json(spans) if json else encode_traces(spans)


def comparable(spans):
    """Origins compare by identity; these compare by value."""
    return [(*raw[:-1], raw.origin.resource, raw.origin.scope) for raw in spans]


def by_trace(spans):
    traces = {}
    for raw in spans:
        traces.setdefault(raw.trace_id, []).append(raw)
    return traces


def score(name, value, *, at, trace=None, session=None, user=None):
    """A score given `at` seconds after EPOCH_NS. The same arguments give the same score."""
    attributes = {attr.SIGNAL: attr.SCORE, attr.SCORE_NAME: name, attr.SCORE_VALUE: float(value)}
    subject = {attr.SCORE_TRACE_ID: trace and trace_id(trace), attr.CONVERSATION_ID: session}
    attributes |= {key: id for key, id in (subject | {attr.USER_ID: user}).items() if id}
    key = int(md5(repr((attributes, at)).encode()).hexdigest()[:15], 16)
    return span("score", attributes, trace=key, id=key, start=at, end=at)
