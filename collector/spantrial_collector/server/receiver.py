"""From a request's bytes to a commit, whichever transport brought them.

One thread commits. Requests are decoded in this process until they start to queue, and then in workers, with
their commits put off; see backlog.py.
"""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from spantrial_collector.ingest.otlp.decode import decode_traces
from spantrial_collector.ingest.otlp.encode import encode_traces
from spantrial_collector.ingest.records import Batch
from spantrial_collector.server.backlog import Backlog
from spantrial_collector.server.bodies import Budget, Reservation, decompress
from spantrial_collector.server.decoding import Decoded, decode, set_up_worker
from spantrial_collector.server.metrics import Metrics
from spantrial_collector.store.file import sync
from spantrial_collector.store.processes import ProcessPool
from spantrial_collector.store.resources import worker_count
from spantrial_collector.store.service import Service
from spantrial_collector.store.write.waiting import Receipt
from spantrial_evalrules.errors import SpantrialError, Unavailable
from spantrial_evalrules.plaintext import one_line

INLINE_BYTES = 16 << 10  # decoding this much is quicker than handing it to a thread
QUEUED_SECONDS = 0.5  # that requests have waited in all, lately, before workers are worth starting
LATELY_SECONDS = 10.0

log = logging.getLogger("spantrial")


class Signal(NamedTuple):
    items: str
    response: Any


TRACES = Signal("spans", ExportTraceServiceResponse)
LOGS = Signal("log_records", ExportLogsServiceResponse)


class _Queued(NamedTuple):
    receipt: Future[Receipt]
    accepted: int
    rejections: Batch  # without its records, which can be freed
    for_spool: bytes | None = None  # the request, if its commit may be put off
    size: int = 0  # of its rows


class Receiver:
    def __init__(self, service: Service) -> None:
        self.metrics = Metrics()
        self.budget = Budget()
        self._service = service
        self._writer = service.writer
        self.workers = ProcessPool(worker_count(), set_up_worker)
        self._decoder = ThreadPoolExecutor(max(self.workers.size, 1), "spantrial-decode")
        self._decoding_here = threading.Lock()  # more threads would only queue for the interpreter's lock
        self._queued_seconds = self._queued_since = 0.0
        self._committer = ThreadPoolExecutor(1, "spantrial-commit")
        self._backlog = Backlog(service, self._committer)

    async def store(
        self,
        signal: Signal,
        body: bytes,
        reservation: Reservation,
        *,
        json: bool = False,
        encoding: str = "identity",
    ) -> Any:
        """The export response, once the request is on disk."""
        arguments = signal, body, reservation, json, encoding, time.monotonic()
        try:
            if len(body) <= INLINE_BYTES and encoding == "identity" and not self._service.rewriting.is_set():
                queued = self._enqueue(*arguments)
            else:
                queued = await asyncio.wrap_future(self._decoder.submit(self._enqueue, *arguments))
            await self._until_on_disk(queued)
        except SpantrialError:
            raise
        except Exception as error:  # a sender gives up on a 500, and its batch is lost
            log.exception("A request could not be stored")
            raise Unavailable(f"The collector could not store the request: {error}") from error
        self.metrics.accept(signal.items, queued.accepted, queued.rejections)
        if not (rejected := queued.rejections.rejected):
            return signal.response()
        message = one_line(queued.rejections.reason, 1000)
        return signal.response(
            partial_success={f"rejected_{signal.items}": rejected, "error_message": message}
        )

    def close(self) -> None:
        self._decoder.shutdown()
        self._backlog.close()
        self._committer.shutdown()
        self.workers.close()

    async def _until_on_disk(self, queued: _Queued) -> None:
        receipt = asyncio.wrap_future(queued.receipt)
        receipt.add_done_callback(self._count_duplicates)
        if queued.for_spool:
            if await self._backlog.add(queued.for_spool, queued.accepted, queued.size, queued.receipt):
                return
            self._backlog.commit()
        await receipt

    def _count_duplicates(self, receipt: asyncio.Future[Receipt]) -> None:
        if not (receipt.cancelled() or receipt.exception()):
            self.metrics.add_duplicates(receipt.result().duplicates)

    def _enqueue(
        self, signal: Signal, body: bytes, reservation: Reservation, json: bool, encoding: str, arrived: float
    ) -> _Queued:
        body = decompress(body, encoding)
        reservation.grow_to(len(body))
        if signal is TRACES and self._service.rewriting.is_set():
            batch = decode_traces(body, json=json)
            return _Queued(self._spool(batch), len(batch.spans), replace(batch, spans=[]))
        (prepared, accepted, left_out), by_worker = self._decode(body, signal is LOGS, json, arrived)
        if not accepted:
            return _Queued(self._spool(left_out), 0, left_out)  # which is empty, and waits for no commit
        can_wait = by_worker and signal is TRACES and not json
        receipt = self._writer.enqueue_prepared(prepared, can_wait=can_wait)
        if can_wait:
            size = len(body) if isinstance(prepared.spans, list) else prepared.spans.get_total_buffer_size()
            return _Queued(receipt, accepted, left_out, body, max(size, len(body)))
        self._committer.submit(self._writer.commit_waiting)
        return _Queued(receipt, accepted, left_out)

    def _decode(self, body: bytes, logs: bool, json: bool, arrived: float) -> tuple[Decoded, bool]:
        """Also says whether a worker did it."""
        arguments = body, logs, json, self._writer.own_prices
        if len(body) <= INLINE_BYTES:
            return decode(*arguments), False
        with self.workers.lease_idle() as worker:
            if worker:
                return Decoded(*worker.call(decode, *arguments)), True
        with self._decoding_here:
            if (now := time.monotonic()) > self._queued_since + LATELY_SECONDS:
                self._queued_seconds, self._queued_since = 0.0, now
            self._queued_seconds += now - arrived
            if self._queued_seconds > QUEUED_SECONDS:
                self._queued_seconds = 0.0
                self.workers.warm_up()
            return decode(*arguments), False

    def _spool(self, batch: Batch) -> Future[Receipt]:
        """A rewrite of the store can outlast a sender's timeout, so spans wait on disk instead."""
        if batch.spans:
            path = self._service.spool.append(encode_traces(batch.spans), len(batch.spans))
            sync(path)
            sync(path.parent)
        receipt: Future[Receipt] = Future()
        receipt.set_result(Receipt(len(batch.spans), 0))
        return receipt
