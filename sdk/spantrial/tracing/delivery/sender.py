"""The thread that talks to the collector, by OTLP's retry rules. No other waits for it unless it flushes."""

import itertools
import time
from collections import deque
from collections.abc import Callable

from filelock import FileLock, Timeout
from google.protobuf.message import DecodeError
from opentelemetry.context import attach, detach, set_value
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spantrial.tracing.context.active import SUPPRESS_KEY
from spantrial.tracing.context.span import random_id
from spantrial.tracing.delivery.background import Worker, wait_until
from spantrial.tracing.delivery.outbox import REST_AFTER_LISTING, Outbox
from spantrial.tracing.delivery.transports import FailureKind, NotDelivered, Transport
from spantrial.tracing.delivery.wire import halves
from spantrial.tracing.report import warn_once
from spantrial_collector.store.spool import spans_in

FIRST_RETRY = 0.25
LONGEST_RETRY = 5.0  # unless the collector asks for more
IDLE_SECONDS = 2.0  # between looks at the spool, for what other processes have left
REQUEST_BYTES, REQUEST_FILES = 2 << 20, 500  # small files are joined up to these
Files = dict[str, bytes]


class Sender:
    def __init__(self, outbox: Outbox, transport: Transport) -> None:
        self._outbox, self._transport = outbox, transport
        self._failure: NotDelivered | None = None  # of the latest round; it is worth another try
        self._backlog: deque[str] = deque()  # files of the spool, as last listed
        self._misconfigured: list[str] = []  # refused for the key or the address
        self._tried_again: set[str] = set()
        self._requests = itertools.count(1)
        self._flush_wanted = self._flush_done = 0
        self._last_success = self._not_before = self._next_listing = 0.0
        self._backoff, self._stopped = FIRST_RETRY, False
        self._worker = Worker(self._work, IDLE_SECONDS)

    def wake(self) -> None:
        if self._failure is None:
            self._worker.wake()

    def stop(self) -> None:
        self._stopped = True

    def flush(self, seconds: float, retry: tuple[FailureKind, ...], stall: float | None = None) -> bool:
        """Whether all was delivered in time. With `stall`, give up after that long without progress."""
        started, wanted = time.monotonic(), 0

        def left() -> float:
            deadline = started + seconds
            if stall is not None:
                deadline = min(deadline, max(started, self._last_success) + stall)
            return deadline - time.monotonic()

        pause = 0.0
        while (pause := max(pause, self._not_before - time.monotonic())) < left():
            time.sleep(pause)
            self._flush_wanted = wanted = next(self._requests)
            self._worker.wake()
            if not wait_until(lambda: self._flush_done >= wanted, left):  # noqa: B023 (called at once)
                break
            if (failure := self._failure) is None:
                return not self._outbox.has_refused()
            if failure.kind not in retry:
                break
            pause = FIRST_RETRY
        return False

    def _work(self) -> float | None:
        if self._stopped:
            return None
        if (asked := self._not_before - time.monotonic()) > 0:
            self._flush_done = self._flush_wanted
            return asked
        wanted, token = self._flush_wanted, attach(set_value(SUPPRESS_KEY, True))
        self._failure = self._round(is_flush=wanted > self._flush_done)
        detach(token)
        self._flush_done = wanted
        if self._failure is None:
            self._backoff = FIRST_RETRY
            return IDLE_SECONDS
        pause, self._backoff = self._backoff, min(2 * self._backoff, LONGEST_RETRY)
        return pause * (1 + random_id(8) / 1024)

    def _round(self, is_flush: bool) -> NotDelivered | None:
        """Send all that waited when the round began."""
        try:
            self._send_held()
            self._send_backlog()
            if is_flush or time.monotonic() >= self._next_listing:
                started = time.thread_time()
                self._backlog = deque(
                    name for name in self._outbox.spool.names() if name not in self._outbox.refused
                )
                self._next_listing = time.monotonic() + REST_AFTER_LISTING * (time.thread_time() - started)
                self._send_backlog()
        except Timeout:
            return NotDelivered(FailureKind.BUSY, "another process is sending the spool")
        except Exception as error:
            failure = (
                error
                if isinstance(error, NotDelivered)
                else NotDelivered(FailureKind.UNREACHABLE, repr(error))
            )
            self._not_before = time.monotonic() + failure.retry_after
            if failure.kind is not FailureKind.BUSY:
                self._warn(failure, "spans are kept and will be sent again")
            self._outbox.spill_to_disk()
            return failure
        return None

    def _send_held(self) -> None:
        for batch in list(self._outbox.held):
            if not self._stopped and self._outbox.take(batch):
                try:
                    if self._deliver(batch.request, batch.spans, [batch.name]):
                        self._outbox.arrived(batch)
                finally:
                    batch.in_flight = False

    def _send_backlog(self) -> None:
        if not self._backlog:
            return
        # One process at a time, or each would send every file.
        with FileLock(self._outbox.spool.folder / "sending.lock", blocking=False):
            most = REQUEST_FILES if self._failure is None else 1  # one shows whether the collector is back
            while self._backlog and not self._stopped:
                names = list(itertools.islice(self._backlog, most))
                files, taken = self._read(names)
                self._send_files(files)
                for _ in range(taken):
                    self._backlog.popleft()
                self._send_held()
                most = REQUEST_FILES

    def _read(self, names: list[str]) -> tuple[Files, int]:
        """The first files that fit one request, and how many names that took."""
        files: Files = {}
        size = 0
        for taken, name in enumerate(names):
            path = self._outbox.spool.folder / name
            try:
                request = path.read_bytes()
                ExportTraceServiceRequest.FromString(request)
            except FileNotFoundError:
                continue
            except OSError as error:
                warn_once("unreadable", f"cannot read {path} ({error.strerror}); it is left where it is")
                self._outbox.refused.add(name)
                continue
            except DecodeError:
                path.replace(path.with_suffix(".damaged"))
                self._outbox.count(dropped=spans_in(path), why=f"a file in the spool is damaged: {path.stem}")
                continue
            if files and size + len(request) > REQUEST_BYTES:
                return files, taken
            files[name], size = request, size + len(request)
        return files, len(names)

    def _send_files(self, files: Files) -> None:
        """As one request, since protobuf messages may be joined."""
        paths, items = [self._outbox.spool.folder / name for name in files], list(files.items())

        def send_halves() -> None:
            self._send_files(dict(items[: len(items) // 2]))
            self._send_files(dict(items[len(items) // 2 :]))

        split = send_halves if len(files) > 1 else None
        if files and self._deliver(b"".join(files.values()), sum(map(spans_in, paths)), list(files), split):
            for path in paths:
                path.unlink(missing_ok=True)

    def _deliver(
        self, request: bytes, spans: int, names: list[str], split: Callable[[], None] | None = None
    ) -> bool:
        """Whether the request is done with. Raises if it is worth another try."""
        try:
            rejected, why = self._send(request)
        except NotDelivered as failure:
            if failure.kind in (FailureKind.BUSY, FailureKind.UNREACHABLE):
                raise
            if split and failure.kind is FailureKind.BAD_DATA:  # one bad file must not cost the others
                split()
                return False
            if failure.kind is not FailureKind.BAD_DATA:
                self._keep(failure, names)
                return False
            rejected, why = spans, str(failure)
        rejected = min(rejected, spans)
        self._outbox.count(spans - rejected, rejected, f"the collector rejected them: {why}")
        return True

    def _keep(self, failure: NotDelivered, names: list[str]) -> None:
        """OTLP forbids a retry. The fault is not the spans', so they wait for other settings."""
        self._warn(failure, "spans are kept for the next st.init")
        self._outbox.refused.update(names)
        if failure.kind is FailureKind.MISCONFIGURED:
            self._misconfigured += [name for name in names if name not in self._tried_again]

    def _send(self, request: bytes) -> tuple[int, str]:
        """How many spans the collector will never take, and why."""
        try:
            partial = self._transport.send(request).partial_success
        except NotDelivered as failure:
            if failure.kind is not FailureKind.TOO_LARGE:
                raise
            results = [self._send(half) for half in halves(request)] or [
                (1, "one span is over its size limit")
            ]
            return sum(rejected for rejected, _ in results), max(why for _, why in results)
        self._last_success = time.monotonic()
        while self._misconfigured:  # the key or the route has been put right at the other end
            self._tried_again.add(name := self._misconfigured.pop())
            self._outbox.refused.discard(name)
        if partial.error_message and not partial.rejected_spans:
            warn_once(
                f"warning {partial.error_message[:30]}", f"the collector warns: {partial.error_message}"
            )
        return partial.rejected_spans, partial.error_message

    def _warn(self, failure: NotDelivered, outcome: str) -> None:
        warn_once(
            f"delivery {failure.kind}", f"cannot deliver to {self._transport.address} ({failure}); {outcome}"
        )
