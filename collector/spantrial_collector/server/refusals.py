"""Requests that are not served, and the google.rpc.Status that says why."""

from google.rpc.status_pb2 import Status
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response

from spantrial_collector.client.remote import STATUS_OF
from spantrial_collector.store.database import ReadOnly
from spantrial_evalrules.errors import SpantrialError
from spantrial_evalrules.plaintext import one_line

JSON = "application/json"
PROTOBUF = "application/x-protobuf"
RETRY_SECONDS = 1  # stock exporters drop a batch at once if told to wait past their 10 s deadline

# HTTP status: gRPC code.
_CODES = {400: 3, 401: 16, 403: 7, 404: 5, 405: 12, 408: 4, 413: 8, 415: 3, 503: 14}
_UNKNOWN = 2
OTLP_REFUSALS = (400, 401, 403, 408, 413, 415, 503)
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": str(RETRY_SECONDS)}}


class Refusal(SpantrialError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def http_status(error: SpantrialError) -> int:
    if isinstance(error, Refusal):
        return error.status
    if isinstance(error, ReadOnly):
        return 403
    return next((status for kind, status in STATUS_OF.items() if isinstance(error, kind)), 400)


def grpc_code(error: SpantrialError) -> int:
    return _CODES.get(http_status(error), _UNKNOWN)


def media_type(headers: Headers) -> str:
    given = headers.get("content-type", "").partition(";")[0].strip().lower()
    return PROTOBUF if given == "application/protobuf" else given


def refusal_response(request_headers: Headers, error: SpantrialError) -> Response:
    """In the request's own type."""
    status, code, message = http_status(error), grpc_code(error), one_line(error)
    if media_type(request_headers) == PROTOBUF:
        body = Status(code=code, message=message).SerializeToString()
        return Response(body, status, _HEADERS.get(status), PROTOBUF)
    return JSONResponse({"code": code, "message": message}, status, _HEADERS.get(status))
