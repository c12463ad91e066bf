"""Scores over HTTP, at spantrial's own path and at Langfuse's. Every reply follows the commit."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import orjson
import pyarrow as pa
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from spantrial_collector.ingest.otlp.limits import MAX_PARTS, MAX_SPANS, check_count
from spantrial_collector.ingest.scores.reading import HEADINGS, ReadOptions, Scores, read_scores
from spantrial_collector.ingest.scores.sheets import sheet_of
from spantrial_collector.server.bodies import Reservation, content_encoding, decompress, read_body
from spantrial_collector.server.refusals import JSON, Refusal, media_type
from spantrial_collector.store.service import API_PREFIX, Service
from spantrial_collector.store.write.masked_ids import as_in_spans
from spantrial_collector.store.write.prepare import Prepared
from spantrial_evalrules.errors import InvalidInput, SpantrialError, listing

Reply = tuple[int, int, dict[str, Any]]  # how many scores were stored; the status; the body
_LANGFUSE_FIELDS = ("id", "traceId", "observationId", "sessionId", "name", "value", "comment", "timestamp")


async def receive_scores(request: Request) -> Response:
    metrics = request.app.state.receiver.metrics
    try:
        if media_type(request.headers) != JSON:  # other origins' pages cannot send it without a preflight
            raise Refusal(415, f"The Content-Type must be {JSON}.")
        encoding = content_encoding(request.headers)
        with Reservation(request.app.state.receiver.budget) as reservation:
            parse = partial(_parsed, await read_body(request, reservation), encoding, reservation)
            take = SCORE_PATHS[request.scope["path"]]
            stored, status, body = await run_in_threadpool(lambda: take(request.app.state.service, parse()))
    except SpantrialError as error:
        metrics.refuse(error)
        raise
    metrics.accept_scores(stored, [each["message"] for each in body.get("errors", ())])
    return JSONResponse(body, status)


def _parsed(body: bytes, encoding: str, reservation: Reservation) -> Any:
    body = decompress(body, encoding)
    reservation.grow_to(len(body))
    check_count(body.count(b"{") + body.count(b"["), MAX_PARTS, "JSON objects and arrays")
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"The body is not JSON: {error}.") from None


def _own(service: Service, document: Any) -> Reply:
    """All of a list is stored, or none of it."""
    scores = _read(_as_list(document))
    if scores.unread:
        unknown = listing(scores.unread[:5])
        raise InvalidInput(f"A score has no field {unknown}; there are: {listing(HEADINGS)}.")
    if scores.problems:
        (number, why), others = scores.problems[0], len(scores.problems) - 1
        more = f" {others:,} more cannot be used either." if others else ""
        raise InvalidInput(f"Score {number}: {why}.{more} Nothing was stored.")
    return (stored := _store(service, scores.table)), 200, {"accepted": stored}


def _langfuse_scores(service: Service, document: Any) -> Reply:
    """Langfuse's newer clients send a list, and do not send it again if a part is refused."""
    scores = _read(list(map(_from_langfuse, _as_list(document))))
    errors = [{"message": f"Score {number}: {why}."} for number, why in scores.problems]
    stored = _store(service, scores.table)
    if not isinstance(document, list):
        if errors:
            raise InvalidInput(errors[0]["message"])
        return stored, 200, {"id": str(document.get("id") or "")}
    if errors:
        return stored, 207, {"accepted": stored, "rejected": len(errors), "errors": errors}
    return stored, 202, {"message": "Accepted"}


def _langfuse_events(service: Service, document: Any) -> Reply:
    """Its older clients wrap each score in an event."""
    events = document.get("batch") if isinstance(document, dict) else None
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        raise InvalidInput('Expected Langfuse\'s {"batch": [EVENT, ...]}.')
    scores = _read(
        [_from_langfuse(event.get("body"), event.get("timestamp")) for event in events if _is_score(event)]
    )
    problems, number = dict(scores.problems), 0
    results: dict[str, Any] = {"successes": [], "errors": []}
    for event in events:
        number += _is_score(event)
        why = problems.get(number) if _is_score(event) else "only scores are taken here; send traces as OTLP"
        result = {"status": 400, "message": why} if why else {"status": 201}
        results["errors" if why else "successes"].append({"id": event.get("id")} | result)
    return _store(service, scores.table), 207, results


def _is_score(event: dict[str, Any]) -> bool:
    return event.get("type") == "score-create"


def _from_langfuse(score: Any, when: Any = None) -> Any:
    if not isinstance(score, dict):
        return score
    record = {name: score.get(name) for name in _LANGFUSE_FIELDS}
    record["timestamp"] = record["timestamp"] or when
    if isinstance(record["value"], str):  # a category
        record["label"] = record["value"]
    return record


def _as_list(document: Any) -> list[Any]:
    return document if isinstance(document, list) else [document]


def _read(records: list[Any]) -> Scores:
    check_count(len(records), MAX_SPANS, "scores")
    # With neither an id nor a time, each is a new score, and the last of a list stands.
    now = time.time_ns() // 1000 - len(records)
    scores = read_scores(sheet_of(records), ReadOptions(needs_values=True))
    table = scores.table
    given = zip(table["time"].cast(pa.int64()).to_pylist(), table["sender_id"].to_pylist(), strict=True)
    times = [when if when or named else now + place for place, (when, named) in enumerate(given)]
    place = table.column_names.index("time")
    table = table.set_column(place, "time", pa.array(times, table.schema[place].type))
    return replace(scores, table=table)


def _store(service: Service, scores: pa.Table) -> int:
    if scores:
        with service.database.cursor() as cursor:
            scores = as_in_spans(cursor, scores)
        receipt = service.writer.enqueue_prepared(Prepared(scores=scores))
        service.writer.commit_waiting()
        receipt.result()
    return len(scores)


_PATHS = {
    API_PREFIX + "scores": _own,
    "/api/public/scores": _langfuse_scores,
    "/api/public/ingestion": _langfuse_events,
}
SCORE_PATHS: dict[str, Callable[[Service, Any], Reply]] = {
    path + end: take for path, take in _PATHS.items() for end in ("", "/")
}
