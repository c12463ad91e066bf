"""Langfuse's traces, observations and scores: from its download button, its API, and its batch exports.

Each record becomes one span, with ids that depend on it alone, so records join across files in any order.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.values import (
    as_cost,
    as_name,
    as_text,
    at,
    decoded,
    first,
    structured,
    unquoted,
)
from spantrial_collector.ingest.importers.spans import attribute, new_span, score_span
from spantrial_collector.ingest.otlp.fields import Rejected, reject
from spantrial_collector.ingest.otlp.from_json import WRONG_SHAPE, explained
from spantrial_collector.ingest.records import Attributes, Batch, Origin, RawSpan
from spantrial_collector.ingest.spellings import SPAN_ID_DIGITS, TRACE_ID_DIGITS, hex_id, time_ns
from spantrial_evalrules.userfiles import column_name

Record = dict[str, Any]

_SNAKE_CASE = re.compile(r"_([a-z])")
_TRACE_MARKS = {"projectId", "bookmarked", "htmlPath", "observations", "release", "public"}
_NOT_SCORES = {"tags", "observations", "scores", "comments", "corrections", "input", "output", "metadata"}
_AS_WRITTEN = "(as written)"  # the record with its keys unchanged
_LISTS = ("data", "traces", "observations", "scores")


def is_langfuse(document: Record) -> bool:
    return any(_kind(record) for record in _records(document))


def read(document: Record) -> Batch:
    batch = Batch()
    records: dict[tuple[str | None, str], Record] = {}
    for record in _records(document):  # a download lists its observations twice, once without their text
        kept = records.setdefault((_kind(record), str(record.get("id"))), {})
        kept |= {key: value for key, value in record.items() if value not in (None, "", "{}")}
    outermost: defaultdict[str, list[RawSpan]] = defaultdict(list)  # observations, by trace id
    for (kind, _), record in sorted(records.items(), key=lambda item: item[0][0] == "trace"):
        try:
            if kind == "observation":
                trace_name = records.get(("trace", str(record["traceId"])), {}).get("name")
                batch.spans.append(span := _observation({"traceName": trace_name} | record))
                if attr.ROOT in span.attributes:
                    outermost[span.trace_id].append(span)
            elif kind == "trace":
                batch.spans += [_trace(record, outermost), *_score_columns(record)]
            elif kind == "score":
                batch.spans.append(_score(record))
            else:
                raise Rejected("a record is not a trace, an observation or a score of Langfuse's")
        except KeyError as error:
            reject(batch, Rejected(f"a {kind} record has no {error}"))
        except WRONG_SHAPE as error:
            reject(batch, explained(error))
    return batch


@lru_cache(maxsize=1024)
def _camel_case(key: str) -> str:
    """Blob storage exports write `trace_id`, and a spreadsheet's header may say `Trace ID`."""
    return _SNAKE_CASE.sub(lambda found: found[1].upper(), column_name(key))


def _records(holder: Record, depth: int = 0) -> Iterator[Record]:
    record = {_camel_case(key): value for key, value in holder.items()}
    if isinstance(trace := record.get("trace"), dict):
        record["traces"] = [{"observations": [], **trace}]
    if "id" in record:
        yield record | {_AS_WRITTEN: holder}
    for key in _LISTS if depth < 3 else ():
        for inner in items if isinstance(items := record.get(key), list) else ():
            if isinstance(inner, dict):
                yield from _records(inner, depth + 1)


def _kind(record: Record) -> str | None:
    if {"traceId", "startTime", "type"} <= record.keys():
        return "observation"
    if (
        "name" in record
        and record.keys() & {"value", "stringValue"}
        and record.keys() & {"traceId", "sessionId"}
    ):
        return "score"
    if "timestamp" in record and "messages" not in record:
        is_trace = record.keys() & _TRACE_MARKS or {"sessionId", "userId", "input", "tags"} <= record.keys()
        return "trace" if is_trace else None
    return None


def _trace_span_id(trace_id: str) -> str:
    return hex_id(f"trace {trace_id}", SPAN_ID_DIGITS)


def _trace(record: Record, outermost: dict[str, list[RawSpan]]) -> RawSpan:
    trace_id, start = hex_id(record["id"], TRACE_ID_DIGITS), time_ns(record["timestamp"]) or 0
    steps = outermost.get(trace_id, [])
    last = max(steps, key=lambda span: span.end_ns, default=None)
    end = last.end_ns if last else start + round(float(record.get("latency") or 0) * 1e9)
    error = (last.status_message or "") if last and last.status_code else None
    # A trace that came as OTLP only repeats its root span, whose own dialect reads it better.
    is_copy = len(steps) == 1 and not steps[0].origin.scope.get("name", "langfuse").startswith("langfuse")
    attributes = _shared(record) | {
        "langfuse.observation.type": None if is_copy else "span",
        "langfuse.trace.id": record["id"],
        "langfuse.trace.input": _content(record.get("input")),
        "langfuse.trace.output": _content(record.get("output")),
        "langfuse.trace.tags": record.get("tags") or None,
        "langfuse.observation.cost_details": None if steps else _cost(record),
    }
    ids, origin = (trace_id, _trace_span_id(trace_id), None), _origin(record, record.get("name"))
    return new_span(ids, record.get("name"), (start, end), attributes, Origin(origin.resource, {}), error)


def _observation(record: Record) -> RawSpan:
    trace_id, start = hex_id(record["traceId"], TRACE_ID_DIGITS), time_ns(record["startTime"]) or 0
    parent = record.get("parentObservationId")
    sent = at(_metadata(record), "attributes")  # of a span that reached Langfuse as OTLP
    attributes = {
        **(sent if isinstance(sent, dict) else {}),
        **_shared(record),
        "langfuse.observation.type": str(record["type"]).lower(),
        "langfuse.observation.input": _content(record.get("input")),
        "langfuse.observation.output": _content(record.get("output")),
        "langfuse.observation.model.name": first(record, "model", "providedModelName"),
        "langfuse.observation.usage_details": _usage(record),
        "langfuse.observation.cost_details": _cost(record),
        attr.ROOT: None if parent else True,  # the trace's own record may be in another file, or in none
    }
    parent_id = hex_id(parent, SPAN_ID_DIGITS) if parent else _trace_span_id(trace_id)
    error = str(record.get("statusMessage") or "") if record.get("level") == "ERROR" else None
    return new_span(
        (trace_id, hex_id(record["id"], SPAN_ID_DIGITS), parent_id),
        record.get("name"),
        (start, time_ns(record.get("endTime")) or start),
        attributes,
        _origin(record, record.get("traceName")),
        error,
    )


def _shared(record: Record) -> Attributes:
    metadata = _metadata(record)
    own = {k: v for k, v in metadata.items() if k not in ("attributes", "resourceAttributes", "scope")}
    return {
        **{f"langfuse.observation.metadata.{key}": value for key, value in own.items()},
        "langfuse.session.id": as_name(record.get("sessionId")),
        "langfuse.user.id": as_name(record.get("userId")),
        "langfuse.version": record.get("version"),
        "langfuse.release": record.get("release"),
        "langfuse.environment": record.get("environment"),
    }


def _metadata(record: Record) -> Record:
    metadata = structured(unquoted(record.get("metadata")))
    return metadata if isinstance(metadata, dict) else {}


def _origin(record: Record, trace_name: object) -> Origin:
    metadata = _metadata(record)
    sent = structured(metadata.get("resourceAttributes"))
    resource = {key: attribute(value) for key, value in sent.items()} if isinstance(sent, dict) else {}
    if trace_name and str(resource.get("service.name", "unknown_service")).startswith("unknown_service"):
        resource["service.name"] = str(trace_name)
    scope = at(metadata, "scope", "name")
    return Origin(resource, {"name": scope} if scope and isinstance(scope, str) else {})


def _content(value: object) -> str | None:
    """A download writes a trace's text as JSON inside JSON."""
    return as_text(unquoted(value))


def _cost(record: Record) -> Any:
    if details := structured(first(record, "costDetails", "providedCostDetails")):
        return details
    total = first(record, "totalCost", "calculatedTotalCost")
    if total is not None and as_cost(total) is None:
        raise Rejected(f"the cost {str(total)[:40]!r} is not a number; write it like 0.42")
    return as_cost(total) or None  # Langfuse writes 0 for a model that it has no price for


def _usage(record: Record) -> Any:
    if details := structured(first(record, "usageDetails", "providedUsageDetails")):
        return details
    older = structured(record.get("usage")) or {
        "input": first(record, "inputUsage", "promptTokens"),
        "output": first(record, "outputUsage", "completionTokens"),
    }
    is_tokens = at(older, "unit") in (None, "TOKENS")
    return older if is_tokens and (decoded(at(older, "input")) or decoded(at(older, "output"))) else None


def _score(record: Record) -> RawSpan:
    trace_id, span_id = record.get("traceId"), record.get("observationId")
    subject = {
        attr.SCORE_TRACE_ID: trace_id and hex_id(trace_id, TRACE_ID_DIGITS),
        attr.SCORE_SPAN_ID: span_id and hex_id(span_id, SPAN_ID_DIGITS),
        attr.CONVERSATION_ID: None if trace_id else as_name(record["sessionId"]),
    }
    value = record.get("value")
    if record.get("dataType") in (None, "NUMERIC", "BOOLEAN"):
        number = decoded(value.lower()) if isinstance(value, str) else value  # CSV has only text
        value = number if isinstance(number, int | float) else value
    else:  # a category's number means nothing unless the user defined it
        subject[attr.SCORE_LABEL] = label = first(record, "stringValue", "value")
        value = decoded(value) if record.get("configId") else as_text(label)
    when = time_ns(first(record, "timestamp", "createdAt")) or 0
    return score_span(record["id"], when, record["name"], value, subject, record.get("comment"))


def _score_columns(trace: Record) -> Iterator[RawSpan]:
    """An export of the traces table has a list of values for each score's name."""
    subject = {attr.SCORE_TRACE_ID: hex_id(trace["id"], TRACE_ID_DIGITS)}
    for name, values in trace[_AS_WRITTEN].items():
        if name not in _NOT_SCORES and isinstance(values := structured(values), list):
            for number, value in enumerate(values):
                if isinstance(value, int | float | str):
                    yield score_span(
                        (trace["id"], number), time_ns(trace["timestamp"]) or 0, name, value, subject, None
                    )
