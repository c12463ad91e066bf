"""Access control: API keys, browser logins, and the refusal of cross-origin requests."""

import hmac
import re
import secrets
import time
from base64 import b64decode
from contextlib import suppress
from enum import IntEnum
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

OPEN_PATHS = {"/healthz", "/login", "/dashboard.css", "/dashboard.js", "/icon.svg"}  # need no key
_INGEST_PATHS = {*SIGNAL_OF_PATH, *SCORE_PATHS}
LOGIN_SECONDS = 7 * 86_400
_HOST = re.compile(r"\[([^\]]*)\](?::\d*)?|([^:]*)(?::\d*)?")
# No public DNS can point these at this machine, which is how a page would rebind its own name.
_LOCAL_SUFFIXES = (".localhost", ".docker.internal")


class Role(IntEnum):
    NONE = 0
    INGEST = 1
    FULL = 2


class Logins:
    """Browsers that gave the full key. Their cookies are random, and end with the collector's process."""

    def __init__(self) -> None:
        self.cookie = f"spantrial_{secrets.token_hex(4)}"  # collectors on one host share its cookies
        self._ends: dict[str, float] = {}

    def begin(self) -> str:
        self._ends[token := secrets.token_urlsafe()] = time.time() + LOGIN_SECONDS
        return token

    def end(self, request: HTTPConnection) -> None:
        self._ends.pop(request.cookies.get(self.cookie, ""), None)

    def holds(self, request: HTTPConnection) -> bool:
        return self._ends.get(request.cookies.get(self.cookie, ""), 0) > time.time()


class Keys:
    def __init__(self, settings: Settings) -> None:
        self.required = bool(settings.api_key or settings.ingest_key)
        self.folder_token = secrets.token_urlsafe()  # for whoever can read the data folder
        given = [(settings.api_key, Role.FULL), (self.folder_token, Role.FULL)]
        self._roles = [(k.encode(), role) for k, role in [*given, (settings.ingest_key, Role.INGEST)] if k]
        self.logins = Logins()

    def role_of(self, key: str) -> Role:
        if not self.required:
            return Role.FULL
        sent = key.encode(errors="replace")
        return next((role for known, role in self._roles if hmac.compare_digest(known, sent)), Role.NONE)

    def check(self, key: str, needed: Role) -> None:
        role = self.role_of(key)
        if role == Role.NONE:
            problem = "The key is not this collector's" if key else "This collector needs a key"
            raise Refusal(401, f"{problem}; set SPANTRIAL_API_KEY, or send `Authorization: Bearer KEY`.")
        if role < needed:
            raise Refusal(
                403, "This key can only send traces and scores; reading needs the collector's API key."
            )


def key_in(authorization: str) -> str:
    """A bearer token, or Basic's password, where Langfuse's exporter puts its secret key."""
    scheme, _, credentials = authorization.strip().partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(credentials).decode().partition(":")[2]
    return credentials.strip() if scheme.lower() == "bearer" else ""


class AccessMiddleware:
    """Every HTTP request passes here first. A path that is not listed needs the full key."""

    def __init__(self, app: ASGIApp, keys: Keys, metrics: Metrics) -> None:
        self._app, self._keys, self._metrics = app, keys, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        try:
            self._check_origin(headers)
            if path not in OPEN_PATHS and not self._keys.logins.holds(HTTPConnection(scope)):
                key = key_in(headers.get("authorization", ""))
                self._keys.check(
                    key, Role.INGEST if path in _INGEST_PATHS or path == "/metrics" else Role.FULL
                )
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
        if origin is not None and origin.lower().partition("://")[2] != (host or None):
            raise Refusal(403, "A web page of another origin may not use this collector.")
        if not self._keys.required and not _is_local(host):
            raise Refusal(
                403, f"Without a key this collector answers only to localhost, and not to {host[:100]!r}."
            )


def _to_login(scope: Scope) -> Response:
    wanted = b"?".join(filter(None, [scope["raw_path"], scope["query_string"]]))
    return RedirectResponse("/login?" + urlencode({"next": wanted if scope["method"] == "GET" else "/"}), 303)


def _is_local(host: str) -> bool:
    match = _HOST.fullmatch(host)
    name = (match[1] or match[2] or "") if match else ""
    return is_loopback(name) or name.endswith(_LOCAL_SUFFIXES)
