"""Request bodies, within a limit for each and a budget for all."""

import asyncio
import gzip
import io
import threading
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request

from spantrial_collector.ingest.otlp.limits import MAX_BODY_BYTES
from spantrial_collector.server.refusals import Refusal
from spantrial_evalrules.errors import InvalidInput, Unavailable, listing

ENCODINGS = ("identity", "gzip", "deflate")
# A body takes several times its size on its way to the disk. The budget has room for the largest.
BUDGET_BYTES = MAX_BODY_BYTES + (8 << 20)
MIN_RESERVATION = 8 << 10  # what any request costs, however short its body
RECEIVE_SECONDS = 60.0  # so that a sender that stalls gives its reservation back
SLOW_SECONDS = 2.0  # within the time for which exporters retry


class Budget:
    """When it is short, a body that is slow to arrive gives way to a later one."""

    def __init__(self) -> None:
        self.used = 0
        self.arriving: dict[Reservation, float] = {}  # since when, oldest first
        self._lock = threading.RLock()

    def resize(self, reservation: "Reservation", size: int) -> None:
        with self._lock:
            while size > reservation.size and self.used + size - reservation.size > BUDGET_BYTES:
                slowest, since = next(iter(self.arriving.copy().items()), (reservation, 0))
                if slowest is reservation or time.monotonic() - since < SLOW_SECONDS:
                    raise Unavailable("The collector is taking in more than it can store; try again shortly.")
                slowest.give_way()
            self.used += size - reservation.size
            reservation.size = size


class Reservation:
    """One request's part of a budget."""

    def __init__(self, budget: Budget, most: int = MAX_BODY_BYTES) -> None:
        self.most, self.size = most, 0
        self._budget = budget
        self._gave_way = False

    def grow_to(self, size: int) -> None:
        if size > self.most:
            raise Refusal(
                413, f"The request is over {self.most >> 20} MiB, uncompressed; send smaller batches."
            )
        if (size := max(size, MIN_RESERVATION)) > self.size:
            self._budget.resize(self, size)

    @asynccontextmanager
    async def receiving(self) -> AsyncIterator[None]:
        """The block waits for the sender, until its time is up or `give_way` is called."""
        self._loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(RECEIVE_SECONDS) as self._deadline:
                self._budget.arriving[self] = time.monotonic()
                yield
        except TimeoutError:
            if self._gave_way:
                raise Unavailable("The request was slow to arrive, and others needed its room.") from None
            raise Refusal(408, f"The request did not arrive within {RECEIVE_SECONDS:g} s.") from None
        finally:
            self._budget.arriving.pop(self, None)

    def give_way(self) -> None:
        """End `receiving`, from any thread."""

        def expire() -> None:
            with suppress(RuntimeError):  # it has just arrived, or just run out of time
                self._deadline.reschedule(0)

        self._gave_way = True
        self._budget.arriving.pop(self, None)
        self._budget.resize(self, 0)
        self._loop.call_soon_threadsafe(expire)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._budget.resize(self, 0)


async def read_body(request: Request, reservation: Reservation) -> bytes:
    declared = int(request.headers.get("content-length", 0))
    # A length that is only declared reserves nothing, or a silent sender could shut out the rest.
    reservation.grow_to(declared if declared > reservation.most else 0)
    chunks, size = [], 0
    try:
        async with reservation.receiving():
            async for chunk in request.stream():
                size += len(chunk)
                reservation.grow_to(size)
                chunks.append(chunk)
    except ClientDisconnect:
        raise InvalidInput("The sender went away in the middle of its request.") from None
    return b"".join(chunks)


def content_encoding(headers: Headers) -> str:
    encoding = headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding not in ENCODINGS:
        raise Refusal(415, f"The Content-Encoding {encoding[:100]!r} is not one of {listing(ENCODINGS)}.")
    return encoding


def decompress(body: bytes, encoding: str) -> bytes:
    """At most one byte more than a body may hold."""
    try:
        if encoding == "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        if encoding == "deflate" and body:
            inflater = zlib.decompressobj()
            body = inflater.decompress(body, MAX_BODY_BYTES + 1)
            if not inflater.eof and len(body) <= MAX_BODY_BYTES:
                raise EOFError("it ends too soon")
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"The body is not valid {encoding}: {error}.") from None
    return body
