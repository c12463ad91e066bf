"""Under load, a request is answered once it is in the spool, so that many share one commit.

A commit costs milliseconds however little it holds, and senders that wait for it send little meanwhile.
"""

import asyncio
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress

from spantrial_collector.store.file import sync
from spantrial_collector.store.service import Service
from spantrial_collector.store.write.waiting import BYTES_PER_COMMIT, Receipt, commit_bytes

SPARE_BYTES = 3 * BYTES_PER_COMMIT  # may arrive during a commit; past that, senders wait for theirs


class Backlog:
    """Requests that are both in the spool and in the writer's queue. Used on the event loop only.

    Less than a commit's worth is left to `Service.catch_up`, which runs in the background and before reads.
    """

    def __init__(self, service: Service, committer: Executor) -> None:
        self._service, self._committer = service, committer
        self._writers = ThreadPoolExecutor(2, "spantrial-spool")
        self._bytes = self._spans = 0
        self._is_storing = True  # else senders should hear of it

    async def add(self, body: bytes, spans: int, size: int, receipt: Future[Receipt]) -> bool:
        """Whether the request is now on disk. `size` is what it takes in memory until `receipt` is done."""
        self._bytes += size
        self._spans += spans
        asyncio.wrap_future(receipt).add_done_callback(lambda done: self._remove(size, spans, done))
        if not self._is_storing or self._bytes > commit_bytes(self._bytes, self._spans) + SPARE_BYTES:
            return False
        self._committer.submit(self._service.writer.commit_due)
        return await asyncio.wrap_future(self._writers.submit(self._write, body, spans, receipt))

    def commit(self) -> None:
        self._committer.submit(self._service.writer.commit_waiting)

    def close(self) -> None:
        self._writers.shutdown()
        self.commit()

    def _remove(self, size: int, spans: int, receipt: asyncio.Future[Receipt]) -> None:
        self._bytes -= size
        self._spans -= spans
        self._is_storing = not receipt.exception()

    def _write(self, body: bytes, spans: int, receipt: Future[Receipt]) -> bool:
        spool, queued = self._service.spool, self._service.queued
        path = spool.folder / spool.new_name(spans)

        def release(_: object) -> None:
            if not receipt.exception():  # else it is read from the spool like any other file
                with suppress(OSError):
                    path.unlink()
            del queued[path]

        queued[path] = receipt
        try:
            sync(spool.write(path.name, body))
            sync(spool.folder)
        except OSError:
            return False
        finally:
            receipt.add_done_callback(release)
        return True
