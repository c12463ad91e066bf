"""OTLP over HTTP."""

import orjson
from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import Response

from spantrial_collector.server.bodies import Reservation, content_encoding, read_body
from spantrial_collector.server.receiver import LOGS, TRACES, Receiver
from spantrial_collector.server.refusals import JSON, PROTOBUF, Refusal, media_type
from spantrial_evalrules.errors import SpantrialError

_PATHS = {"/v1/traces": TRACES, "/v1/logs": LOGS, "/api/public/otel/v1/traces": TRACES}  # the last: Langfuse
# Exporters count a redirect as success and do not follow it, so a trailing slash is served as it is.
SIGNAL_OF_PATH = {path + end: signal for path, signal in _PATHS.items() for end in ("", "/")}


async def export(request: Request) -> Response:
    receiver: Receiver = request.app.state.receiver
    kind = media_type(request.headers)
    try:
        if kind not in (PROTOBUF, JSON):
            raise Refusal(415, f"The Content-Type must be {PROTOBUF} or {JSON}, not {kind[:100]!r}.")
        encoding = content_encoding(request.headers)
        with Reservation(receiver.budget) as reservation:
            body = await read_body(request, reservation)
            signal = SIGNAL_OF_PATH[request.scope["path"]]
            reply = await receiver.store(signal, body, reservation, json=kind == JSON, encoding=encoding)
    except SpantrialError as error:
        receiver.metrics.refuse(error)
        raise
    content = orjson.dumps(MessageToDict(reply)) if kind == JSON else reply.SerializeToString()
    return Response(content, media_type=kind)
