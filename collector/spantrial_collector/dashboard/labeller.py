"""Who is labelling. Keys are shared, so people give their name, and the browser remembers it."""

from urllib.parse import quote, unquote

from starlette.responses import Response

from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.evaluation.labels.names import labeller_names
from spantrial_evalrules.errors import InvalidInput

COOKIE = "spantrial_labeller"
COOKIE_SECONDS = 365 * 86_400


def remembered(request: PageRequest) -> str:
    return unquote(request.http.cookies.get(COOKIE, ""))


def given(request: PageRequest) -> str:
    """The name in the form, as it is stored."""
    if not (name := labeller_names(request.service.database)(request.text("labeller"))):
        raise InvalidInput("labeller is needed, so that your labels are told from other people's.")
    return name


def remember(response: Response, name: str) -> Response:
    response.set_cookie(COOKIE, quote(name, safe=""), COOKIE_SECONDS, httponly=True, samesite="lax")
    return response
