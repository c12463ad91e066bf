"""One request for a page: what it asks, and the ways to answer it."""

import math
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cache, cached_property, partial
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from spantrial_collector.dashboard import assets, formats
from spantrial_collector.dashboard.images import named_images, user_images
from spantrial_collector.dashboard.page_cache import WAIT_SECONDS, PageCache, Pending
from spantrial_collector.dashboard.paging import Paged
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.server.access import Keys, can_write
from spantrial_collector.store.database import Params
from spantrial_collector.store.service import Service
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.explain.difference import outermost_calls
from spantrial_evalrules.judge.images import held_images
from spantrial_evalrules.report.html import templates

T = TypeVar("T")
LAST_POSITION = 100_000_000
_queries: PageCache[list[dict[str, Any]]] = PageCache(128)


def url(path: str, /, **params: object) -> str:
    """Ids travel in the query, where any character is safe."""
    given = {name: value for name, value in params.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


_TEMPLATES = templates(__package__)
_TEMPLATES.filters.update(formats.FILTERS)
_TEMPLATES.globals.update(url=url, assets=assets.VERSION, outermost_calls=outermost_calls)
_TEMPLATES.globals.update(held_images=held_images, named_images=named_images, user_images=user_images)


class PageRequest:
    def __init__(self, http: Request, params: QueryParams) -> None:
        self.http, self.params = http, params
        self.path: str = http.scope["path"]
        self.service: Service = http.app.state.service
        self.keys: Keys = http.app.state.keys
        self.can_write = can_write(http)  # false for a read key, whose pages offer no action
        # The browser asks for the page again, and redraws what changed, while either of these is set.
        self.live = False  # work is under way, so it asks at once
        self.watching = False  # the page follows traffic, so it asks every few seconds
        self._deadline = time.monotonic() + WAIT_SECONDS
        self.run = cache(partial(get_run, self.service))  # by id or name, read once for a page

    def text(self, name: str) -> str:
        if len(given := self.texts(name)) > 1:
            raise InvalidInput(f"{name} is given more than once, with different values; keep one.")
        return "".join(given)

    def texts(self, name: str) -> list[str]:
        """For a parameter that may be repeated."""
        return list(dict.fromkeys(filter(None, self.params.getlist(name))))

    def required(self, name: str) -> str:
        if not self.text(name):
            raise InvalidInput(f"This page needs a value for {name!r}.")
        return self.text(name)

    def choice(self, name: str, choices: Collection[str]) -> str:
        """The first of `choices` is the default."""
        if (given := self.text(name) or next(iter(choices))) not in choices:
            raise InvalidInput(f"{name} must be one of {listing(filter(None, choices))}, not {given!r}.")
        return given

    def number(self, name: str) -> float | None:
        try:
            value = float(self.text(name)) if self.text(name).strip() else None
        except ValueError:
            value = math.nan
        if value is not None and not math.isfinite(value):
            raise InvalidInput(f"{name} must be a number, not {self.text(name)!r}.")
        return value

    def points(self, name: str) -> float | None:
        """A change in a rate, which people write in percentage points, on the scale from 0 to 1."""
        if (value := self.number(name)) is not None and not 0 <= value < 100:
            raise InvalidInput(f"{name} must be 0 or more and under 100, not {value:g}.")
        return None if value is None else round(value / 100, 12)

    def position(self, name: str) -> int:
        """A page's or an item's number, from 1."""
        if (value := self.number(name)) is None:
            return 1
        if not (value.is_integer() and 1 <= value <= LAST_POSITION):
            raise InvalidInput(f"{name} must be a whole number from 1 to {LAST_POSITION:,}, not {value:g}.")
        return int(value)

    @property
    def referrer(self) -> str | None:
        """The path of our own page that led here. No other site can make a browser claim one."""
        host, referrer = self.http.headers.get("host"), self.http.headers.get("referer", "")
        return urlsplit(referrer).path if referrer.partition("://")[2].startswith(f"{host}/") else None

    def rows(self, sql: str, params: Params = None) -> list[dict[str, Any]]:
        return self.service.database.rows(sql, params)

    @cached_property
    def traces_stamp(self) -> tuple[int, int | None]:
        """The number of traces and the latest batch, which change when a trace comes, grows or is pruned."""
        [row] = self.rows("select count(*) as traces, max(batch) as batch from stored_traces")
        return row["traces"], row["batch"]

    def cached(
        self,
        cache: PageCache[T],
        key: Hashable,
        stamp: Hashable,
        work: Callable[[], T],
        among: int = 1,
        max_age: float = math.inf,
    ) -> T:
        try:
            answer, fresh = cache.get(self.service, key, stamp, work, self._deadline, among, max_age)
        except Pending:
            self.live = True
            raise
        self.live |= not fresh
        return answer

    def cached_rows(self, sql: str, params: dict[str, str] | None = None) -> list[dict[str, Any]]:
        """`rows`, read again only once the traces have changed."""
        key = sql, *(params or {}).items()
        return self.cached(_queries, key, self.traces_stamp, partial(self.rows, sql, params))

    def paged(
        self,
        size: int,
        rows: Sequence[T] | Callable[[int, int], Sequence[T]],
        total: int | None = None,
        name: str = "page",
    ) -> Paged[T]:
        """The page that the parameter `name` asks for, of a whole list or from `rows(offset, limit)`."""
        number = self.position(name)
        offset = (number - 1) * size
        if callable(rows):
            return Paged(rows(offset, size + 1), name, number, size, total)
        return Paged(rows[offset : offset + size + 1], name, number, size, len(rows))

    def link(self, path: str | None = None, /, **changes: object) -> str:
        """This view's address, with some parameters changed."""
        return url(path or self.path, **({name: self.texts(name) for name in self.params} | changes))

    def page(self, template: str, status: int = 200, /, **values: object) -> Response:
        return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values, request=self), status)


def go_to(path: str, /, **params: object) -> Response:
    return RedirectResponse(url(path, **params), 303)
