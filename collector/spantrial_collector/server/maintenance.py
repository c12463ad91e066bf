"""A collector's background jobs, each on its own thread."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa

from spantrial_collector.evaluation.monitors.loop import ROUND_SECONDS, MonitorLoop
from spantrial_collector.server.receiver import Receiver
from spantrial_collector.server.settings import Settings
from spantrial_collector.store.reserve import free_bytes
from spantrial_collector.store.service import Service
from spantrial_evalrules.errors import SpantrialError

CATCH_UP_SECONDS = 0.25
KEEP_ROOM_SECONDS = 1.0
END_IDLE_SECONDS = 10.0
RETURN_MEMORY_SECONDS = 5.0
# A growing trace is rolled up again each round, so slow rounds are spaced out. Reads refresh first anyway.
REST_PER_SECOND_OF_WORK = 4
LONGEST_REST_SECONDS = 30.0
REST_AFTER_FAILURE_SECONDS = 5.0
RETENTION_ROUND = timedelta(minutes=10)

log = logging.getLogger("spantrial")


def start_maintenance(service: Service, receiver: Receiver, settings: Settings) -> None:
    repeat(service, partial(service.catch_up, patient=True), CATCH_UP_SECONDS)
    repeat(service, partial(_keep_room, service), KEEP_ROOM_SECONDS)
    for pool in filter(None, [receiver.workers, service.rule_processes]):
        repeat(service, pool.end_idle, END_IDLE_SECONDS)
    repeat(service, _return_memory, RETURN_MEMORY_SECONDS)
    repeat(service, MonitorLoop(service).round, ROUND_SECONDS)
    service.in_background(partial(_resume_runs, service))
    if settings.retention:
        seconds = min(RETENTION_ROUND, settings.retention).total_seconds()
        repeat(service, partial(_expire, service, settings.retention), seconds)


@contextmanager
def archiving(service: Service, settings: Settings) -> Iterator[None]:
    """Archive within the block, and once more at its end."""
    if not settings.archive:
        if service.database.rows("from archives where active"):
            log.warning("This store was archived until now; without --archive, retention no longer waits.")
            with service.database.transaction() as cursor:
                cursor.execute("update archives set active = false")
        yield
        return
    from spantrial_collector.store.archive.archiver import Archiver

    with closing(Archiver(service, settings.archive)) as archiver:
        repeat(service, archiver.round, settings.archive_every.total_seconds())
        yield


def repeat(service: Service, work: Callable[[], object], seconds: float) -> None:
    """Do `work` now, and again after each rest until the collector stops. Slow work rests longer."""

    def loop() -> None:
        rest = 0.0
        while not service.stopping.wait(rest):
            started = time.monotonic()
            try:
                work()
            except Exception as error:
                log.warning(
                    "A background job failed: %s", error, exc_info=not isinstance(error, SpantrialError)
                )
                rest = max(seconds, REST_AFTER_FAILURE_SECONDS)
            else:
                earned = (time.monotonic() - started) * REST_PER_SECOND_OF_WORK
                rest = max(seconds, min(earned, LONGEST_REST_SECONDS))

    service.in_background(loop)


def _keep_room(service: Service) -> None:
    if service.reserve:
        service.reserve.top_up()
    # The log needs room on the disk, while the space that a prune has freed lies within the file.
    database = service.database
    if free_bytes(service.data_dir) < database.log_bytes() < database.unused_bytes():
        database.checkpoint()


def _return_memory() -> None:
    """An allocator keeps what each thread has freed, which after a burst is a lot."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()


def _resume_runs(service: Service) -> None:
    # The engine is slow to import, and most starts find nothing for it to do.
    if service.database.rows(
        "select 1 from stored_runs where in_collector and status in ('running', 'interrupted') limit 1"
    ):
        from spantrial_collector.evaluation.runs.engine import resume_collector_runs

        resume_collector_runs(service)


def _expire(service: Service, retention: timedelta) -> None:
    from spantrial_collector.store.pruning.operations import prune

    prune(service, before=datetime.now(UTC) - retention)
