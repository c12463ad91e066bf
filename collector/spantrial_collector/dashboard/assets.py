"""The style sheet, the script and the icon."""

import hashlib
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

_STATIC = files(__package__) / "static"
_SHEETS = files("spantrial_evalrules.report") / "templates" / "report.css", _STATIC / "dashboard.css"
_SCRIPTS = "dashboard.js", "forms.js", "refresh.js"  # served as one module; the last never returns

FILES = {
    "/dashboard.css": ("text/css", b"\n".join(sheet.read_bytes() for sheet in _SHEETS)),
    "/dashboard.js": ("text/javascript", b"\n".join((_STATIC / name).read_bytes() for name in _SCRIPTS)),
    "/icon.svg": ("image/svg+xml", (_STATIC / "icon.svg").read_bytes()),
}
VERSION = hashlib.sha256(b"".join(body for _, body in FILES.values())).hexdigest()[:10]  # in their URLs


async def serve(request: Request) -> Response:
    media_type, body = FILES[request.scope["path"]]
    return Response(body, headers={"cache-control": "max-age=31536000, immutable"}, media_type=media_type)
