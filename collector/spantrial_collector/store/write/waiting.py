"""Requests that wait for a commit, and when one is worth making.

DuckDB compresses a whole row group straight into the file. Anything shorter is copied to the write-ahead log
first, at more than twice the cost, and a few rows too many make a short row group that is later rewritten.
"""

import time
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

from spantrial_collector.store.file import ROW_GROUP_SIZE
from spantrial_collector.store.large_spans import LARGE_SPAN_BYTES
from spantrial_collector.store.resources import memory_limit
from spantrial_collector.store.write.prepare import Prepared

BYTES_PER_COMMIT = 16 << 20  # of spans that are too large to gather a row group of
PATIENCE_SECONDS = 2.0
PAUSE_SECONDS = 0.2  # with no request for this long, no row group is filling


class Receipt(NamedTuple):
    accepted: int  # duplicates included
    duplicates: int


class Request(NamedTuple):
    prepared: Prepared
    receipt: Future[Receipt]
    due: float  # when it must be committed, by the monotonic clock


def commit_bytes(size: int, spans: int) -> int:
    """How much to gather for one commit, where `spans` spans take `size` bytes."""
    row_group = size * ROW_GROUP_SIZE // max(spans, 1)
    fits = row_group <= min(memory_limit() // 10, LARGE_SPAN_BYTES * ROW_GROUP_SIZE)
    return max(row_group * fits, BYTES_PER_COMMIT)


class Waiting:
    """Any thread may add. Only the holder of the write lock takes."""

    def __init__(self) -> None:
        self._requests: deque[Request] = deque()

    def __bool__(self) -> bool:
        return bool(self._requests)

    def add(self, prepared: Prepared, can_wait: bool) -> Future[Receipt]:
        receipt = _new_receipt()
        self._requests.append(Request(prepared, receipt, can_wait * (time.monotonic() + PATIENCE_SECONDS)))
        return receipt

    def take_all(self) -> list[Request]:
        return [self._requests.popleft() for _ in range(len(self._requests))]

    def take_due(self) -> list[Request]:
        """Whole row groups if there are any, and else everything or nothing."""
        if not (requests := self._requests.copy()):
            return []
        spans = sum(len(request.prepared.sizes) for request in requests)
        if not (first_due := min(request.due for request in requests)):
            return self.take_all()
        if spans >= ROW_GROUP_SIZE:
            return self._take_spans(spans - spans % ROW_GROUP_SIZE)
        size = sum(sum(request.prepared.sizes) for request in requests)
        due = min(first_due, requests[-1].due - PATIENCE_SECONDS + PAUSE_SECONDS)
        return self.take_all() if time.monotonic() > due or size >= commit_bytes(size, spans) else []

    def _take_spans(self, count: int) -> list[Request]:
        taken = []
        while count and count >= len(self._requests[0].prepared.sizes):
            taken.append(self._requests.popleft())
            count -= len(taken[-1].prepared.sizes)
        return [*taken, self._cut_first(count)] if count else taken

    def _cut_first(self, count: int) -> Request:
        """Its first spans, as a request of their own. The rest waits on, unless those cannot be stored."""
        whole, receipt = self._requests[0], _new_receipt()
        head, rest = whole.prepared.cut(count)
        self._requests[0] = whole._replace(prepared=rest)

        def hand_on(done: Future[Receipt]) -> None:
            if error := done.exception():
                self._requests.popleft().receipt.set_exception(error)
            else:
                rest.duplicates += done.result().duplicates

        receipt.add_done_callback(hand_on)
        return Request(head, receipt, whole.due)


def _new_receipt() -> Future[Receipt]:
    receipt: Future[Receipt] = Future()
    receipt.set_running_or_notify_cancel()
    return receipt
