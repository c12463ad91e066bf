"""The HTTP routes."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from spantrial_collector.server import metrics, otlp_http
from spantrial_collector.server.access import AccessMiddleware, Keys
from spantrial_collector.server.api import call_operation
from spantrial_collector.server.bodies import Budget
from spantrial_collector.server.openapi import OPENAPI_PATH, describe_api
from spantrial_collector.server.receiver import Receiver
from spantrial_collector.server.refusals import Refusal, media_type, refusal_response
from spantrial_collector.server.scores_http import SCORE_PATHS, receive_scores
from spantrial_collector.store.reserve import free_bytes, is_full
from spantrial_collector.store.service import API_PREFIX, Service
from spantrial_evalrules.errors import SpantrialError

FORM = "application/x-www-form-urlencoded"


def make_app(
    service: Service,
    receiver: Receiver,
    keys: Keys,
    max_lag: timedelta,
    load_dashboard: Callable[[], ASGIApp],
) -> Starlette:
    routes: list[BaseRoute] = [
        *(Route(path, otlp_http.export, methods=["POST"]) for path in otlp_http.SIGNAL_OF_PATH),
        *(Route(path, receive_scores, methods=["POST"]) for path in SCORE_PATHS),
        Route(OPENAPI_PATH, describe_api),
        Route(API_PREFIX + "{name}", call_operation, methods=["POST"]),
        Route("/healthz", _health),
        Route("/metrics", _metrics),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(AccessMiddleware, keys, receiver.metrics)],
        exception_handlers={SpantrialError: _refuse, HTTPException: _refuse},
    )
    app.router.redirect_slashes = False  # exporters count a redirect as success
    app.router.default = partial(_pages, load_dashboard)
    app.state.service, app.state.receiver, app.state.keys = service, receiver, keys
    app.state.store_gauges = metrics.StoreGauges(service)
    app.state.max_lag = max_lag
    app.state.api_budget = Budget()  # apart from the receiver's, so that a flood of spans does not stop reads
    return app


async def _pages(load_dashboard: Callable[[], ASGIApp], scope: Scope, receive: Receive, send: Send) -> None:
    """Any other path is the dashboard's, which is loaded on the first visit."""
    request = Request(scope)
    if request.method not in ("GET", "HEAD") and media_type(request.headers) != FORM:
        raise HTTPException(404)
    await (await run_in_threadpool(load_dashboard))(scope, receive, send)


async def _health(request: Request) -> Response:
    service = request.app.state.service
    if is_full(service.data_dir):
        return PlainTextResponse("The disk is full; free some of it, or run `spantrial prune`.\n", 503)
    if (lag := service.traces_lag_seconds()) > request.app.state.max_lag.total_seconds():
        return PlainTextResponse(f"`traces` is {lag} s behind the spans; the log says why.\n", 503)
    return PlainTextResponse("ok\n")


async def _metrics(request: Request) -> Response:
    service, receiver = request.app.state.service, request.app.state.receiver
    text = receiver.metrics.text(
        commits_total=service.writer.commits,
        pending_bytes=receiver.budget.used,
        write_ahead_log_bytes=service.database.log_bytes(),
        traces_lag_seconds=service.traces_lag_seconds(),
        spool_unreadable_files=len(service.unreadable),
        disk_free_bytes=free_bytes(service.data_dir),
        archive_lag_seconds=service.archive_lag_seconds(),
        **await run_in_threadpool(request.app.state.store_gauges.read),
    )
    return Response(text, media_type=metrics.CONTENT_TYPE)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        asked = f"{request.method} {request.scope['path'][:200]}"
        error = Refusal(error.status_code, f"{error.detail}: {asked}; spans go to POST /v1/traces.")
    assert isinstance(error, SpantrialError)
    return refusal_response(request.headers, error)
