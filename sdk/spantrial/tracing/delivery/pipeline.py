"""From an ended span to the outbox: a bounded queue, and the worker that encodes it."""

import os
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from opentelemetry.context import attach, detach, set_value

from spantrial.tracing.context.active import SUPPRESS_KEY, signal
from spantrial.tracing.context.scope import EMPTY_SCOPE
from spantrial.tracing.context.settings import Settings
from spantrial.tracing.context.span import RecordingSpan
from spantrial.tracing.delivery import sigterm
from spantrial.tracing.delivery.background import Worker, is_green, run_for, wait_until
from spantrial.tracing.delivery.encoding import Encoder
from spantrial.tracing.delivery.outbox import Outbox
from spantrial.tracing.delivery.sender import Sender
from spantrial.tracing.delivery.transports import FailureKind, Transport
from spantrial.tracing.report import FlushReport, warn_once
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.store.spool import Spool, spans_in

TICK_SECONDS = 0.5  # the most that a killed process loses
BATCH_BYTES = 2 << 20
QUEUE_BYTES = 64 << 20
UNSENT_SECONDS = 1.0  # a batch that the collector has not taken by then goes to disk
UNSENT_BYTES = 16 << 20
SENDER_WAIT_SECONDS = 0.1
FLUSH_SECONDS, FLUSH_STALL_SECONDS = 300.0, 10.0  # in all, and without progress
EXIT_SECONDS, EXIT_STALL_SECONDS = 20.0, 2.0
KILL_SECONDS, KILL_SENDING_SECONDS = sigterm.FLUSH_SECONDS, 1.0
SECONDS_BETWEEN_DROP_REPORTS = 10.0
EVERY_SPAN = -1


class Destination(NamedTuple):
    spool: Spool
    spool_limit: int
    connect: Callable[[], Transport] | None


class Pipeline:
    """Belongs to one process and one `st.init`. Its threads start with the first span."""

    def __init__(self, settings: Settings, destination: Destination) -> None:
        self.settings, self.destination = settings, destination
        self._encoder = Encoder(settings.privacy, settings.defaults, settings.resource)
        self._outbox = Outbox(destination.spool, destination.spool_limit, destination.connect is None)
        # gevent may yet patch the process, which it must do before a transport imports urllib3.
        may_be_patched = "gevent" in sys.modules or "eventlet" in sys.modules
        self._transport = destination.connect() if destination.connect and not may_be_patched else None
        self._worker: Worker | None = None
        self._sender: Sender | None = None
        self._queue: deque[RecordingSpan] = deque()
        self._queued_bytes = 0
        self._attend_above = EVERY_SPAN
        self._encoding = threading.RLock()
        self._pid = os.getpid()
        self._started = self._closed = False
        self._killed_by = 0.0
        self._drops_reported, self._drops_reported_at = 0, time.monotonic()

    def put(self, span: RecordingSpan) -> None:
        self._queue.append(span)
        self._queued_bytes += span.size
        if self._queued_bytes > self._attend_above:
            try:
                self._attend()
            except Exception as error:
                warn_once("queue", f"tracing is behind ({error!r}); spans stay queued")

    def send_leftovers(self) -> None:
        if self._transport and self.destination.spool.names():
            self._start()
            if self._sender:
                self._sender.wake()

    def flush(self, timeout: float | None) -> FlushReport:
        """Without a timeout, wait only for a collector that is there."""
        if timeout is None:
            return self._flush(FLUSH_SECONDS, (FailureKind.BUSY,), FLUSH_STALL_SECONDS)
        return self._flush(timeout, (FailureKind.BUSY, FailureKind.UNREACHABLE))

    def flush_before_kill(self) -> None:
        """For a process that is about to die. A call that ends meanwhile waits, or its span is lost."""
        if self._started and not self._closed and self._pid == os.getpid():
            self._killed_by, self._attend_above = time.monotonic() + KILL_SECONDS, EVERY_SPAN
            run_for(self._flush_briefly, KILL_SECONDS)

    def close_at_exit(self) -> None:
        """Wait for the collector only while it makes progress."""
        if not self._closed and self._pid == os.getpid():
            stall = EXIT_STALL_SECONDS if self.destination.spool.is_writable() else FLUSH_STALL_SECONDS
            self._flush(EXIT_SECONDS, (FailureKind.BUSY,), stall)
            self._stop()

    def close(self, timeout: float | None) -> FlushReport:
        complete = self.flush(timeout).ok
        self._stop()
        return self._report(complete)

    def abandon(self) -> None:
        """In a forked child. What is queued or still open here is the parent's to send."""
        self._closed, self._attend_above = True, EVERY_SPAN
        self._queue.clear()
        self._outbox.held.clear()
        if self._sender:  # green threads live on in a child
            self._sender.stop()

    def _start(self) -> None:
        with self._encoding:
            if self._started:
                return
            self._started = True
            try:
                self._worker = Worker(self._work, TICK_SECONDS)
                if self.destination.connect:
                    self._sender = Sender(self._outbox, self._transport or self.destination.connect())
            except RuntimeError:  # the interpreter is shutting down
                self._closed = True

    def _stop(self) -> None:
        """Spans that end later go straight to the spool."""
        self._closed, self._attend_above = True, EVERY_SPAN
        if self._sender:
            self._sender.stop()
        self._drain()
        self._report_drops()
        self._outbox.spill_to_disk()
        self._outbox.give_up()

    def _attend(self) -> None:
        if self._pid != os.getpid():
            self._queue.clear()
            return
        if not self._started and not self._closed:
            self._start()
        if self._closed or self._worker is None:
            self._drain()
            self._outbox.spill_to_disk()
        elif (seconds := self._killed_by - time.monotonic()) > 0:
            time.sleep(seconds)
        elif self._attend_above == EVERY_SPAN:  # the first span since the worker had nothing to do
            self._attend_above = BATCH_BYTES
            sigterm.intercept(self._flush_on_sigterm)
        elif self._queued_bytes > QUEUE_BYTES:
            # The app is outrunning the worker. Encoding here costs CPU time but never waits for the network.
            self._encode_batch()
        else:
            self._attend_above = QUEUE_BYTES
            self._worker.wake()

    def _flush_on_sigterm(self) -> None:
        """On an OS thread of its own. A green sender belongs to the app's thread, which may never yield."""
        if is_green() and self._sender and self.destination.connect and not self._closed:
            self._sender.stop()
            self._sender = Sender(self._outbox, self.destination.connect())
        self.flush_before_kill()

    def _flush_briefly(self) -> None:
        writable = self.destination.spool.is_writable()
        self._flush(KILL_SENDING_SECONDS if writable else KILL_SECONDS, (FailureKind.BUSY,))
        self._drain()
        self._outbox.spill_to_disk()

    def _flush(
        self, seconds: float, retry: tuple[FailureKind, ...], stall: float | None = None
    ) -> FlushReport:
        deadline = time.monotonic() + seconds
        self._drain()
        self._report_drops()
        complete = True
        if self.destination.connect and (self._started or self.destination.spool.names()):
            self._start()
            sender = None if self._closed else self._sender
            complete = sender is not None and sender.flush(deadline - time.monotonic(), retry, stall)
        if not (self.destination.connect and complete):
            self._outbox.spill_to_disk()
        return self._report(complete and bool(self.destination.connect or not self._outbox.held))

    def _report(self, complete: bool) -> FlushReport:
        outbox = self._outbox
        with outbox.lock:
            spooled = (
                sum(map(spans_in, outbox.spool.names())) if self.destination.connect and not complete else 0
            )
            pending = 0 if complete else sum(batch.spans for batch in outbox.held)
            return FlushReport(
                complete and not outbox.dropped, outbox.delivered, spooled, pending, outbox.dropped
            )

    def _work(self) -> float | None:
        if self._closed:
            return None
        try:
            self._drain()
            if time.monotonic() - self._drops_reported_at > SECONDS_BETWEEN_DROP_REPORTS:
                self._report_drops()
            self._outbox.spill_to_disk(older_than=UNSENT_SECONDS)
            if not (self._queue or self._outbox.held):
                sigterm.release()
                self._attend_above = EVERY_SPAN
            if (self._queue or self._outbox.held) and not self._closed and self._killed_by < time.monotonic():
                self._attend_above = BATCH_BYTES
                sigterm.intercept(self._flush_on_sigterm)
        except Exception as error:
            warn_once("worker", f"tracing is behind ({error!r}); spans stay queued")
        return TICK_SECONDS

    def _drain(self) -> None:
        """Encode what is queued now, and wait for a batch that another thread has begun."""
        left, sender_keeps_up = len(self._queue), True
        while (taken := self._encode_batch()) and (left := left - taken) > 0:
            sender_keeps_up = sender_keeps_up and self._wait_for_sender()

    def _wait_for_sender(self) -> bool:
        """Encoding keeps the GIL from the sender, so a burst would go by way of the disk for no reason."""
        if self._sender is None or self._closed or self._killed_by > time.monotonic():
            return False
        deadline = time.monotonic() + SENDER_WAIT_SECONDS
        return wait_until(
            lambda: self._outbox.held_bytes() < UNSENT_BYTES // 2, lambda: deadline - time.monotonic()
        )

    def _encode_batch(self) -> int:
        with self._encoding:
            if not self._queue:
                self._queued_bytes = 0
                return 0
            token = attach(set_value(SUPPRESS_KEY, True))  # a mask hook may itself call traced code
            batch, taken, failures = self._encoder.new_batch(), 0, Counter[str]()
            while self._queue and batch.size < BATCH_BYTES:
                span = self._queue.popleft()
                self._queued_bytes -= span.size
                taken += 1
                try:
                    batch.add(span.library, self._encoder.encode(span))
                except Exception as error:
                    failures[type(error).__name__] += 1
            detach(token)
            self._outbox.count(
                dropped=failures.total(), why=f"they cannot be encoded ({', '.join(failures)})"
            )
            self._post(batch.request(), taken - failures.total())
            return taken

    def _post(self, request: bytes, spans: int) -> None:
        self._outbox.add(request, spans)
        if self._sender is None or self._outbox.held_bytes() > UNSENT_BYTES:
            self._outbox.spill_to_disk()
        else:
            self._sender.wake()

    def _report_drops(self) -> None:
        with self._encoding:
            dropped = self._outbox.dropped
            if dropped > self._drops_reported:
                span = signal(self, attr.SPANS_DROPPED, EMPTY_SCOPE)
                span.attributes[attr.SIGNAL_COUNT], span.end_ns = (
                    dropped - self._drops_reported,
                    span.start_ns,
                )
                self._drops_reported, self._drops_reported_at = dropped, time.monotonic()
                self._post(self._encoder.request([span]), spans=0)
