"""The service, which holds the open store, and its operations.

An operation is a function whose first argument is the service. It is called in process or over HTTP.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar

from spantrial_collector.store.database import Database, reading_only
from spantrial_collector.store.reserve import DiskReserve
from spantrial_collector.store.spool import Spool
from spantrial_collector.store.write.score_matcher import ScoreMatcher
from spantrial_evalrules.errors import Unavailable

if TYPE_CHECKING:
    from spantrial_collector.store.processes import ProcessPool
    from spantrial_collector.store.write.waiting import Receipt
    from spantrial_collector.store.write.writer import Writer
    from spantrial_evalrules.rules import Rule

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

API_PREFIX = "/api/v1/"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
OPTIONS = "options"  # a dataclass under this name travels as its fields, beside the other arguments
OPERATIONS: dict[str, Callable[..., Any]] = {}
READ_OPERATIONS: set[str] = set()

log = logging.getLogger("spantrial")


def operation(function: F) -> F:
    """Serve `function` at API_PREFIX + its name.

    Its annotations are its wire format: JSON, or Arrow for a result that is a Table or a RecordBatchReader.
    A read key is refused it.
    """
    OPERATIONS[function.__name__] = function
    return function


def read_operation(function: F) -> F:
    """An operation that a read key may call too: it changes nothing, and gives away no secret."""
    READ_OPERATIONS.add(function.__name__)
    return operation(function)


class Client(Protocol):
    """Calls operations, wherever the service is."""

    def call(self, op: Callable[Concatenate["Service", P], R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def hold(self) -> AbstractContextManager["Client"]:
        """Keep the store open across several calls, or while a streamed result is read."""
        ...


class Service:
    """Open while the caller holds the data folder's lock: for one call, or for a collector's life."""

    def __init__(
        self,
        data_dir: Path,
        *,
        resident: bool = False,
        rules: Mapping[str, "Rule"] = {},
        rule_processes: "ProcessPool | None" = None,
    ) -> None:
        self.data_dir = data_dir
        self.resident = resident  # only a collector can work in the background
        self.rules = rules  # users' rules that the collector was started with
        self.rule_processes = rule_processes  # workers that have those rules
        self.database = Database(data_dir)
        self.spool = Spool(data_dir)
        self.reserve: DiskReserve | None = DiskReserve(data_dir) if resident else None
        self.unreadable: dict[Path, str] = {}  # spool files that could not be read at the last try, and why
        self.queued: dict[Path, Future[Receipt]] = {}  # spool files whose rows the writer has been given
        self.caught_up_at = time.monotonic()  # every table has all that had come by this time
        self.stopping = threading.Event()
        self.rewriting = threading.Event()  # while it is set, the store takes no writes for a long time
        self.archived_at: float | None = None  # the archive has all that was stored by this time
        self.runs_at_work: set[int] = set()  # runs that this collector's own threads are evaluating
        self._spool_lock = threading.Lock()
        self._writer: Writer | None = None
        self._score_matcher = ScoreMatcher(self.database, lambda: self.writer.next_batch())
        self._maybe_stale = True
        self._threads: list[threading.Thread] = []
        self._threads_lock = threading.Lock()

    @property
    def writer(self) -> "Writer":
        """Made on first use, so that a call that only reads does not load the dialects."""
        if self._writer is None:
            from spantrial_collector.store.write.writer import Writer

            with self.database.write_lock:
                self._writer = self._writer or Writer(self.database)
        return self._writer

    def call(self, op: Callable[Concatenate["Service", P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            with reading_only(False):  # taking in what has arrived is not the caller's change
                self.catch_up()
        except Unavailable as error:  # a full disk must not keep anyone from looking, or from pruning
            log.warning("The latest spans may be missing from this answer. %s", error)
        return op(self, *args, **kwargs)

    def hold(self) -> AbstractContextManager["Service"]:
        return nullcontext(self)

    def catch_up(self, *, patient: bool = False) -> None:
        """Make every span and score that was spooled or acknowledged so far visible in every table.

        If `patient`, spans that are filling a row group are left for a second or two.
        """
        started = time.monotonic()
        if patient and self.queued:
            self.writer.commit_due()
        elif queued := self.queued.copy():
            self.writer.commit_waiting()
            wait(queued.values())
        if waiting := [path for path in self.spool.waiting() if not self._is_in_hand(path)]:
            from spantrial_collector.store.write.from_spool import ingest_spool

            with self._spool_lock:
                self.unreadable = ingest_spool(waiting, self.writer, self.unreadable)
        else:
            self.unreadable = {}
        if self._writer is None and self._maybe_stale:
            self._maybe_stale = bool(self.database.rows("select 1 from stale_traces limit 1"))
        if self._writer or self._maybe_stale:
            self.writer.refresh_traces()
        self._score_matcher.catch_up()
        self.caught_up_at = max(self.caught_up_at, started)

    def _is_in_hand(self, path: Path) -> bool:
        receipt = self.queued.get(path)
        return receipt is not None and not (receipt.done() and receipt.exception())

    def traces_lag_seconds(self) -> int:
        """For how long spans may have been waiting to show in `traces`."""
        waiting = self.writer.is_behind or len(self.spool.waiting()) > len(self.unreadable)
        return int(time.monotonic() - self.caught_up_at) if waiting else 0

    @contextmanager
    def spooling(self) -> Iterator[None]:
        """Hold the write lock for long. A collector keeps new spans in the spool meanwhile."""
        with self.database.write_lock:
            self.rewriting.set()
            try:
                yield
            finally:
                self.rewriting.clear()

    def archive_lag_seconds(self) -> int:
        return int(time.time() - self.archived_at) if self.archived_at else 0

    def in_background(self, work: Callable[[], object]) -> None:
        """Run `work` on a thread that `close` waits for. It must return soon after `stopping` is set."""
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        with self._threads_lock:
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def close(self) -> None:
        self.stopping.set()
        self.database.stop_queries("the store was closed")
        while running := next(filter(threading.Thread.is_alive, self._threads), None):
            running.join()
        self.database.close()
        if self.reserve:
            self.reserve.close()
