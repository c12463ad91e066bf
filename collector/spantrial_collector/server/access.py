"""Access control: API keys, browser logins, and the refusal of cross-origin requests."""

import hmac
import re
import secrets
import time
from base64 import b64decode
from collections import deque
from contextlib import AbstractContextManager, suppress
from enum import Flag
from math import ceil
from urllib.parse import urlencode

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from spantrial_collector.server.metrics import Metrics
from spantrial_collector.server.otlp_http import SIGNAL_OF_PATH
from spantrial_collector.server.refusals import Refusal, refusal_response
from spantrial_collector.server.scores_http import SCORE_PATHS
from spantrial_collector.server.settings import Settings, is_loopback
from spantrial_collector.store.database import ReadOnly, reading_only

OPEN_PATHS = {"/healthz", "/login", "/logout", "/dashboard.css", "/dashboard.js", "/icon.svg"}  # need no key
_INGEST_PATHS = {*SIGNAL_OF_PATH, *SCORE_PATHS}
_ROLE = "spantrial.role"  # in a request's scope
LOGIN_SECONDS = 7 * 86_400
WRONG_LOGINS, WRONG_LOGIN_SECONDS = 10, 60  # from one address; the form then takes no key for a while
_HOST = re.compile(r"\[([^\]]*)\](?::\d*)?|([^:]*)(?::\d*)?")
_SITE = re.compile(r"^https?://[^/]*")
# No public DNS can point these at this machine, which is how a page would rebind its own name.
_LOCAL_SUFFIXES = (".localhost", ".docker.internal")
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")


class Role(Flag):
    """What a key allows."""

    NONE = 0
    INGEST = 1
    READ = 2
    WRITE = 4
    FULL = INGEST | READ | WRITE


_ANY_OF = dict.fromkeys(_INGEST_PATHS, Role.INGEST) | {"/metrics": Role.FULL}  # other paths need READ


class Logins:
    """Browsers that gave a key. Their cookies are random, and end with the collector's process."""

    def __init__(self) -> None:
        self.cookie = f"spantrial_{secrets.token_hex(4)}"  # collectors on one host share its cookies
        self._logins: dict[str, tuple[Role, float]] = {}
        self._wrong: deque[tuple[str, float]] = deque(maxlen=10_000)  # each attempt's address and time

    def note_wrong_key(self, address: str) -> None:
        self._wrong.append((address, time.monotonic()))

    def seconds_to_wait(self, address: str) -> int:
        times = [when for sender, when in self._wrong.copy() if sender == address]
        if len(times) < WRONG_LOGINS:
            return 0
        return max(ceil(times[-WRONG_LOGINS] + WRONG_LOGIN_SECONDS - time.monotonic()), 0)

    def begin(self, role: Role) -> str:
        self._logins[token := secrets.token_urlsafe()] = role, time.time() + LOGIN_SECONDS
        return token

    def end(self, request: HTTPConnection) -> None:
        self._logins.pop(request.cookies.get(self.cookie, ""), None)

    def role_of(self, request: HTTPConnection) -> Role:
        role, ends = self._logins.get(request.cookies.get(self.cookie, ""), (Role.NONE, 0))
        return role if ends > time.time() else Role.NONE


class Keys:
    def __init__(self, settings: Settings) -> None:
        given = {
            Role.FULL: settings.api_keys,
            Role.READ: settings.read_keys,
            Role.INGEST: settings.ingest_keys,
        }
        self.kinds = {role for role, keys in given.items() if keys}
        self.required = bool(self.kinds)
        self.folder_token = secrets.token_urlsafe()  # for whoever can read the data folder
        self._roles = [(key.encode(), role) for role, keys in given.items() for key in keys]
        self._roles.append((self.folder_token.encode(), Role.FULL))
        self.logins = Logins()

    def role_of(self, key: str) -> Role:
        if not self.required:
            return Role.FULL
        sent = key.encode(errors="replace")
        return next((role for known, role in self._roles if hmac.compare_digest(known, sent)), Role.NONE)

    def check(self, key: str, any_of: Role, login: Role = Role.NONE) -> Role:
        """The caller's role, if it has one of the rights in `any_of`."""
        role = login or self.role_of(key)
        if role & any_of:
            return role
        if not any(kind & any_of for kind in self.kinds):
            option = "--ingest-key" if any_of == Role.INGEST else "--read-key"
            message = f"This collector has no key that allows this; start it with {option} or --api-key."
        elif role == Role.READ:
            message = "A read key cannot send traces or scores; that needs an ingest key or the API key."
        elif role:
            message = "This key can only send traces and scores; reading needs a read key or the API key."
        else:
            problem = "The key is not this collector's" if key else "This collector needs a key"
            message = f"{problem}; set SPANTRIAL_API_KEY, or send `Authorization: Bearer KEY`."
        raise Refusal(403 if role else 401, message)


def can_write(request: HTTPConnection) -> bool:
    return Role.WRITE in request.scope[_ROLE]


def permission(request: HTTPConnection, reads: bool) -> AbstractContextManager[None]:
    """Do a request's work within this. A reader is refused unless the work is declared as reading."""
    if not (reads or can_write(request)):
        raise ReadOnly
    return reading_only(not can_write(request))


def key_in(authorization: str) -> str:
    """A bearer token, or Basic's password, where Langfuse's exporter puts its secret key."""
    scheme, _, credentials = authorization.strip().partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(credentials).decode().partition(":")[2]
    return credentials.strip() if scheme.lower() == "bearer" else ""


class AccessMiddleware:
    """Every HTTP request passes here first. Operations and pages then ask for `permission`."""

    def __init__(self, app: ASGIApp, keys: Keys, metrics: Metrics) -> None:
        self._app, self._keys, self._metrics = app, keys, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        if headers.get("x-forwarded-proto") == "https":  # for links and cookies; it grants nothing
            scope["scheme"] = "https"
        try:
            self._check_origin(headers)
            if not self._keys.required and path != "/healthz" and _is_proxied(scope, headers):
                raise Refusal(
                    403,
                    "Without a key this collector answers no proxy, which would open every trace to its "
                    "visitors. This request had a proxy's header or was HTTP/1.0; set SPANTRIAL_API_KEY.",
                )
            scope[_ROLE] = self._keys.logins.role_of(HTTPConnection(scope))
            if path not in OPEN_PATHS:
                key = key_in(headers.get("authorization", ""))
                scope[_ROLE] = self._keys.check(key, _ANY_OF.get(path, Role.READ), scope[_ROLE])
        except Refusal as refusal:
            if path in _INGEST_PATHS:
                self._metrics.refuse(refusal)
            browser = refusal.status == 401 and "text/html" in headers.get("accept", "")
            await (_to_login(scope) if browser else refusal_response(headers, refusal))(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check_origin(self, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        origin = headers.get("origin")
        # A browser's own word holds behind a proxy that rewrites Host, but is sent only under TLS.
        same_origin = headers.get("sec-fetch-site") == "same-origin"
        if origin is not None and not same_origin and origin.lower().partition("://")[2] != (host or None):
            raise Refusal(
                403,
                "A web page of another origin may not use this collector. "
                "A proxy in front of it must pass on the Host header, with its port.",
            )
        if not self._keys.required and not _is_local(host):
            raise Refusal(
                403, f"Without a key this collector answers only to localhost, and not to {host[:100]!r}."
            )


def _to_login(scope: Scope) -> Response:
    """The login leads back to the page that was asked for, or to the one whose form was sent."""
    path, query = scope["raw_path"].decode("latin-1"), scope["query_string"].decode("latin-1")
    if scope["method"] != "GET":
        path, _, query = _SITE.sub("", Headers(scope=scope).get("referer", "/")).partition("?")
    return RedirectResponse("/login?" + urlencode({"next": f"{path}?{query}" if query else path}), 303)


def _is_proxied(scope: Scope, headers: Headers) -> bool:
    """A bare `proxy_pass` in nginx adds no header and names the upstream as Host, but speaks HTTP/1.0."""
    return scope["http_version"] == "1.0" or any(name.startswith(_PROXY_HEADERS) for name in headers)


def _is_local(host: str) -> bool:
    match = _HOST.fullmatch(host)
    name = (match[1] or match[2] or "") if match else ""
    return is_loopback(name) or name.endswith(_LOCAL_SUFFIXES)
