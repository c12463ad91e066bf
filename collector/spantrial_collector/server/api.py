"""Operations over HTTP: POST their arguments as a JSON object to /api/v1/NAME."""

import asyncio
import inspect
import io
import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from importlib import import_module
from typing import Any, get_type_hints

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from spantrial_collector.client.remote import KEEP_NAN, STREAM_ERROR, STREAM_STATUS
from spantrial_collector.server.access import permission
from spantrial_collector.server.bodies import Reservation, read_body
from spantrial_collector.server.downloads import rows_response
from spantrial_collector.server.refusals import JSON, Refusal, http_status, media_type
from spantrial_collector.store.queries.limits import client_gone
from spantrial_collector.store.service import ARROW_STREAM, OPERATIONS, OPTIONS, READ_OPERATIONS
from spantrial_evalrules.errors import InvalidInput, NotFound, SpantrialError

# Imported on the first call, so that the collector takes spans sooner.
OPERATION_MODULES = [
    "evaluation.comparisons.operations",
    "evaluation.comparisons.ranking",
    "evaluation.explanations.operations",
    "evaluation.labels.operations",
    "evaluation.monitors.operations",
    "evaluation.runs.creation",
    "evaluation.runs.differences",
    "evaluation.runs.lifecycle",
    "evaluation.runs.pages",
    "evaluation.runs.results",
    "store.backup",
    "store.export.operations",
    "store.imports",
    "store.pruning.operations",
    "store.queries.operations",
    "store.remap",
    "store.scores",
]


async def call_operation(request: Request) -> Response:
    if media_type(request.headers) != JSON:  # other origins' pages cannot send it without a preflight
        raise Refusal(415, f"The Content-Type must be {JSON}.")
    if request.query_params:
        raise InvalidInput("An operation takes its arguments in the JSON body, and none in the URL.")
    with Reservation(request.app.state.api_budget) as reservation:
        body = await read_body(request, reservation)
        client_gone.set(gone := threading.Event())
        with _on_disconnect(request.receive, gone):
            result = await run_in_threadpool(_call, request, body)
    return result if isinstance(result, Response) else _ArrowResponse(result, gone)


class _ArrowResponse(StreamingResponse):
    def __init__(self, reader: pa.RecordBatchReader, gone: threading.Event) -> None:
        super().__init__(_arrow_stream(reader), media_type=ARROW_STREAM)
        self._gone = gone

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with _on_disconnect(receive, self._gone):
                await self.stream_response(send)
        finally:
            self._gone.set()


@contextmanager
def _on_disconnect(receive: Receive, gone: threading.Event) -> Iterator[None]:
    async def watch() -> None:
        await receive()  # after the body, only a disconnect is left
        gone.set()

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        watching.cancel()


def _call(request: Request, body: bytes) -> Response | pa.RecordBatchReader:
    op = _lookup(name := request.path_params["name"])
    permitted = permission(request, reads=name in READ_OPERATIONS)
    try:
        arguments = vars(arguments_model(op).model_validate_json(body or b"{}"))
    except ValidationError as error:
        problem = next((e for e in error.errors() if e["type"] == "extra_forbidden"), error.errors()[0])
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            known = ", ".join(arguments_model(op).model_fields) or "none"
            problem["msg"] = f"{name} has no such argument; it takes {known}."
        raise InvalidInput(f"{'.'.join(map(str, problem['loc'])) or name}: {problem['msg']}") from None
    keep_nan = KEEP_NAN in request.headers
    if body and not keep_nan:  # our own client asks for NaN, and cannot repeat a key
        json.loads(body, object_pairs_hook=_without_repeats)
    if options := get_type_hints(op).get(OPTIONS):
        arguments[OPTIONS] = options(**{field.name: arguments.pop(field.name) for field in fields(options)})
    with permitted:
        result = request.app.state.service.call(op, **arguments)
    if isinstance(result, pa.Table):
        result = result.to_reader()
    if isinstance(result, pa.RecordBatchReader):
        if not _wants_json(request.headers.get("accept", "")):
            return result
        return rows_response(result, "json", request.app.state.service.data_dir)
    return Response(to_json(result, inf_nan_mode="constants" if keep_nan else "null"), media_type=JSON)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON parsers keep the last value of a key."""
    found: dict[str, object] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise InvalidInput(f"{key!r} is given more than once, with different values; keep one.")
    return found


def _wants_json(accept: str) -> bool:
    """Whether an Accept header names JSON, and ranks it above Arrow."""
    weights = {}
    for choice in accept.lower().split(","):
        weight = re.search(r";\s*q=(\d(\.\d*)?)", choice)
        weights[choice.partition(";")[0].strip()] = float(weight[1]) if weight else 1
    return weights.get(JSON, 0) > weights.get(ARROW_STREAM, 0)


def all_operations() -> dict[str, Callable[..., Any]]:
    for module in OPERATION_MODULES:
        import_module(f"spantrial_collector.{module}")
    return OPERATIONS


def _lookup(name: str) -> Callable[..., Any]:
    for module in OPERATION_MODULES:
        if name not in OPERATIONS:
            import_module(f"spantrial_collector.{module}")
    if name not in OPERATIONS:
        raise NotFound(f"No operation {name!r}; there are: {', '.join(sorted(OPERATIONS))}.")
    return OPERATIONS[name]


@cache
def arguments_model(op: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(op)
    arguments: dict[str, Any] = {
        p.name: (hints[p.name], ... if p.default is p.empty else p.default)
        for p in list(inspect.signature(op).parameters.values())[1:]
    }
    if arguments.pop(OPTIONS, None):
        arguments |= {field.name: (field.type, field.default) for field in fields(hints[OPTIONS])}
    return create_model(f"{op.__name__}_arguments", __config__=ConfigDict(extra="forbid"), **arguments)


def _arrow_stream(reader: pa.RecordBatchReader) -> Iterator[bytes]:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, reader.schema) as writer:
        try:
            for batch in reader:
                writer.write_batch(batch)
                yield sink.getvalue()
                sink.seek(0)
                sink.truncate()
        except SpantrialError as error:
            empty = pa.RecordBatch.from_pylist([], reader.schema)
            writer.write_batch(
                empty, custom_metadata={STREAM_ERROR: str(error), STREAM_STATUS: str(http_status(error))}
            )
    yield sink.getvalue()
