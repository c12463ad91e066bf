"""Calls operations on a collector over HTTP."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any, Concatenate, cast, get_type_hints

import orjson
import pyarrow as pa

from spantrial_collector.client.proxies import pool_for
from spantrial_collector.store.service import API_PREFIX, ARROW_STREAM, OPTIONS, P, R, Service
from spantrial_evalrules.arrow import defer_pandas
from spantrial_evalrules.errors import InvalidInput, NotFound, SpantrialError, Unavailable

if TYPE_CHECKING:
    import urllib3

CONNECT_SECONDS = 5
STATUS_OF = {NotFound: 404, InvalidInput: 400, Unavailable: 503}
# JSON has no NaN, so the API writes null. With this header it writes the constant, which Python reads.
KEEP_NAN = "x-spantrial-keep-nan"
# A stream that fails after its status line ends with an empty batch that has these metadata keys.
STREAM_ERROR, STREAM_STATUS = b"error", b"status"


class Remote:
    def __init__(self, url: str, api_key: str | None, headers: Mapping[str, str] | None = None) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise InvalidInput(f"The endpoint must be a URL such as http://127.0.0.1:4318, not {url!r}.")
        self._url = url
        self._headers = {"content-type": "application/json", KEEP_NAN: "1"}
        if api_key:
            self._headers["authorization"] = f"Bearer {api_key.strip()}"
        self._headers |= headers or {}

    def hold(self) -> AbstractContextManager["Remote"]:
        return nullcontext(self)

    def answers(self) -> bool:
        """Whether it is there, healthy or not."""
        try:
            self._request("GET", "/healthz", expected=(200, 503)).close()
        except SpantrialError:
            return False
        return True

    def call(self, op: Callable[Concatenate[Service, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        from pydantic_core import to_json
        from urllib3.exceptions import HTTPError

        arguments = dict(list(inspect.signature(op).bind(None, *args, **kwargs).arguments.items())[1:])
        if options := arguments.pop(OPTIONS, None):
            arguments |= vars(options)
        response = self._request("POST", API_PREFIX + op.__name__, to_json(arguments))
        returns = get_type_hints(op)["return"]
        try:
            if response.headers.get("content-type") != ARROW_STREAM:
                return cast(R, _validator(returns)(response.read()))
            defer_pandas()
            stream = pa.ipc.open_stream(response)
            reader = pa.RecordBatchReader.from_batches(stream.schema, self._batches(stream, response))
            return cast(R, reader.read_all() if returns is pa.Table else reader)
        except HTTPError as error:
            raise self._lost() from error

    def _batches(self, stream: Any, response: "urllib3.BaseHTTPResponse") -> Iterator[pa.RecordBatch]:
        from urllib3.exceptions import HTTPError

        try:
            for batch, metadata in stream.iter_batches_with_custom_metadata():
                if metadata and STREAM_ERROR in metadata:
                    raise _error(int(metadata[STREAM_STATUS]), metadata[STREAM_ERROR].decode())
                yield batch
            response.drain_conn()
        except HTTPError as error:
            raise self._lost() from error
        finally:
            response.close()

    def _lost(self) -> Unavailable:
        return Unavailable(f"The collector at {self._url} stopped before it had answered.")

    def _request(
        self, method: str, path: str, body: bytes | None = None, expected: tuple[int, ...] = (200,)
    ) -> "urllib3.BaseHTTPResponse":
        from urllib3.exceptions import HTTPError, SSLError

        try:
            with _untraced():
                response = _pool(self._url).request(
                    method, self._url + path, body=body, headers=self._headers, preload_content=False
                )
        except SSLError as error:
            raise Unavailable(
                f"No secure connection to {self._url} ({error}); "
                "for a certificate of your own, set SSL_CERT_FILE to it."
            ) from error
        except HTTPError as error:
            raise Unavailable(
                f"No collector answers at {self._url} ({error.__cause__ or error}); "
                "start one with `spantrial serve`, or unset SPANTRIAL_ENDPOINT."
            ) from error
        if response.status in expected:
            return response
        try:
            message = orjson.loads(response.read())["message"]
        except (orjson.JSONDecodeError, KeyError, TypeError):
            message = f"{self._url} answered {response.status}, and not as a spantrial collector does."
        raise _error(response.status, message)


def _error(status: int, message: str) -> SpantrialError:
    return next((kind for kind, known in STATUS_OF.items() if known == status), SpantrialError)(message)


@contextmanager
def _untraced() -> Iterator[None]:
    """The app may trace its HTTP client; these calls are not the app's."""
    if not (context := sys.modules.get("opentelemetry.context")):
        yield
        return
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        yield
    finally:
        context.detach(token)


def _pool(url: str) -> "urllib3.PoolManager":
    import urllib3

    # A fresh connection a call: one that is kept would be shared with forked children, and go stale.
    return pool_for(url, retries=False, timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=None))


@cache
def _validator(returns: Any) -> Callable[[bytes], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(returns).validate_json
