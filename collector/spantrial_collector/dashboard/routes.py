"""Every page's address, and what all of them send and refuse."""

import asyncio
import threading
from collections.abc import Callable
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from spantrial_collector.dashboard import (
    agents,
    assets,
    compare,
    console,
    explanations,
    labels,
    lists,
    login,
    monitors,
    ranking,
    runs,
    traces,
    versions,
)
from spantrial_collector.dashboard.page_cache import Pending
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.server.access import permission
from spantrial_collector.server.bodies import Budget, Reservation, read_body
from spantrial_collector.server.refusals import Refusal, http_status
from spantrial_collector.store.queries.limits import client_gone
from spantrial_evalrules.errors import NotFound, SpantrialError

View = Callable[[PageRequest], Response]

HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}
LARGEST_FORM = 1 << 20
_form_budget = Budget()  # apart from the API's, since anyone can post to the login page


def _missing(request: PageRequest) -> Response:
    if "text/html" not in request.http.headers.get("accept", ""):
        raise HTTPException(404)  # most likely an exporter, which is told where spans go
    raise NotFound("There is no page at this address.")


# A page only reads, so a read key may open it. Whatever changes anything is an action.
PAGES: dict[str, View] = {
    "/": agents.index,
    "/agent": agents.agent,
    "/runs": runs.index,
    "/run": runs.run,
    "/compare": compare.compare,
    "/compare/report": compare.report,
    "/rank": ranking.page,
    "/rank/report": ranking.report,
    "/flip": compare.flip,
    "/explain": explanations.one_run,
    "/slice": explanations.slice_page,
    "/traces": lists.page,
    "/sessions": lists.page,
    "/trace": traces.trace,
    "/span": traces.span,
    "/image": traces.image,
    "/session": traces.session,
    "/label": labels.page,
    "/sql": console.page,
    "/sql/download": console.download,
    "/login": login.page,
    "/{path:path}": _missing,
}
ACTIONS: dict[str, View] = {
    "/monitors/attach": monitors.attach,
    "/monitors/edit": monitors.edit,
    "/monitors/change": monitors.change,
    "/versions/compare": versions.compare,
    "/runs/start": runs.start,
    "/runs/cancel": runs.cancel,
    "/runs/resume": runs.resume,
    "/runs/delete": runs.delete,
    "/label/draw": labels.draw,
    "/label/answer": labels.answer,
    "/label/trace": labels.label_trace,
    "/sql": console.run,
    "/login": login.log_in,
    "/logout": login.log_out,
}
# A read key is refused every other action.
READ_ACTIONS = {"/login", "/logout", "/sql", "/versions/compare"}


def _route(path: str, view: View, method: str) -> Route:
    async def endpoint(http: Request) -> Response:
        _refuse_embedding(http)
        request = PageRequest(http, await _form(http) if method == "POST" else http.query_params)
        client_gone.set(gone := threading.Event())
        listener = asyncio.create_task(_set_on_disconnect(http, gone))
        try:
            response = await run_in_threadpool(_answer, view, request)
        finally:
            listener.cancel()
        response.headers.update(HEADERS)
        if response.status_code == 303 and "x-spantrial-form" in http.headers:
            response.status_code = 204  # a script cannot read where a redirect leads without following it
        return response

    return Route(path, endpoint, methods=[method])


def _refuse_embedding(request: Request) -> None:
    """Another site may link to a page, but not load it unseen as an image, a script or a frame."""
    foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if foreign and request.headers.get("sec-fetch-dest") != "document":
        raise Refusal(403, "A web page of another origin may only link to the dashboard.")


async def _form(request: Request) -> QueryParams:
    with Reservation(_form_budget, LARGEST_FORM) as reservation:
        body = await read_body(request, reservation)
    return QueryParams(parse_qsl(body.decode(errors="replace")))


async def _set_on_disconnect(request: Request, gone: threading.Event) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    gone.set()


def _answer(view: View, request: PageRequest) -> Response:
    try:
        if view in (login.page, login.log_in, login.log_out, _missing):  # open to all, so they read no data
            return view(request)
        with permission(request.http, reads=request.http.method != "POST" or request.path in READ_ACTIONS):
            return request.service.call(lambda _: view(request))
    except Pending as pending:
        request.live = True
        return request.page("pending", 202, progress=pending)
    except SpantrialError as error:
        return request.page("error", http_status(error), message=str(error))


ROUTER = Router(
    [
        *(Route(path, assets.serve) for path in assets.FILES),
        *(_route(path, view, "POST") for path, view in ACTIONS.items()),
        *(_route(path, view, "GET") for path, view in PAGES.items()),
    ],
    redirect_slashes=False,
)
