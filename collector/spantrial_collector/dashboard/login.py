"""Logging in with an API key or a read key."""

import re

from starlette.responses import RedirectResponse, Response

from spantrial_collector.dashboard.request import PageRequest, go_to
from spantrial_collector.server.access import LOGIN_SECONDS, Role

# Browsers read //host and /\host as another site, and drop tabs and line breaks before they do.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def page(request: PageRequest) -> Response:
    return _form(request) if request.keys.required else go_to("/")


def log_in(request: PageRequest) -> Response:
    logins, address = request.keys.logins, request.http.client.host if request.http.client else ""
    if wait := logins.seconds_to_wait(address):  # also for a right key, or a guess would still be answered
        refused = _form(request, f"Too many wrong keys came from this address. Try again in {wait} s.", 429)
        refused.headers["retry-after"] = str(wait)
        return refused
    role = request.keys.role_of(request.text("key").strip())
    if role == Role.INGEST:
        return _form(request, "That is an ingest key, which can only send traces and scores.", 403)
    if Role.READ not in role:
        logins.note_wrong_key(address)
        return _form(request, "That is not one of this collector's keys.", 403)
    target = request.text("next")
    response = RedirectResponse(target if _OWN_PATH.fullmatch(target) else "/", 303)
    # Behind a proxy that ends TLS, only the browser's Origin header shows that it is in use.
    origin = request.http.headers.get("origin", "")
    secure = request.http.scope["scheme"] == "https" or origin.startswith("https:")
    response.set_cookie(
        logins.cookie, logins.begin(role), LOGIN_SECONDS, secure=secure, httponly=True, samesite="lax"
    )
    return response


def log_out(request: PageRequest) -> Response:
    request.keys.logins.end(request.http)
    response = go_to("/login")
    response.delete_cookie(request.keys.logins.cookie)
    return response


def _form(request: PageRequest, problem: str | None = None, status: int = 200) -> Response:
    api, read = (role in request.keys.kinds for role in (Role.FULL, Role.READ))
    return request.page("login", status, problem=problem, api=api, read=read)
