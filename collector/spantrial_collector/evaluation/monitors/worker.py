"""One monitor's work inside a collector."""

import logging
import time

from spantrial_collector.evaluation.monitors.alerts import deliver_alerts, raise_alerts
from spantrial_collector.evaluation.monitors.catch_up import catch_up, unscored_buckets
from spantrial_collector.evaluation.monitors.lookup import update
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.monitors.rescoring import rescoring_due
from spantrial_collector.evaluation.monitors.status import scores_here, who_scores
from spantrial_collector.evaluation.runs.engine import Stopping, Worker
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import SpantrialError
from spantrial_evalrules.plaintext import one_line
from spantrial_evalrules.verdict import RuleSpec

WORKER_SECONDS = 86_400  # so a judge's spending cap is a day's
LOOK_AGAIN_SECONDS = 30

log = logging.getLogger("spantrial")


class MonitorWorker:
    """`score` and `alert` are each called again and again, on threads of their own."""

    def __init__(self, service: Service, monitor: Stored) -> None:
        self.monitor = monitor  # kept current by the loop
        self.detached = False
        self._service = service
        self._worker: Worker | None = None
        self._worker_rules: list[RuleSpec] = []
        self._worker_ends = 0.0
        self._has_caught_up = False
        self._warned_of: list[RuleSpec] = []
        self._judged: object = None  # the state of the buckets when they were last compared

    def score(self) -> None:
        service, monitor = self._service, self.monitor
        params = {key: getattr(monitor, key) for key in ("next_due", "paused", "looked_at")}
        sql = sql_file(__file__, "has_work").format(batch=monitor.batch, rescoring_due=rescoring_due(monitor))
        [row] = service.database.rows(sql, params)
        if row["has_work"] or not self._has_caught_up:  # the first time brings its rules up to date
            catch_up(service, monitor)
            self._has_caught_up = True
        if monitor.paused or not (buckets := unscored_buckets(service, monitor)):
            return
        if not scores_here(service, monitor):
            if self._warned_of != monitor.rules:
                self._warned_of = monitor.rules
                log.warning("Monitor %r is not scoring: %s.", monitor.name, who_scores(service, monitor))
            return
        try:
            for bucket in buckets:
                self._worker_for(bucket.rules).fill(bucket, self._stop_if_asked)
        except Stopping:
            return
        except SpantrialError as error:
            self._note(one_line(error))
            raise
        self._note(None)

    def alert(self) -> None:
        service, monitor = self._service, self.monitor
        if not monitor.webhook:
            return
        done = service.database.rows(
            "select run, traces_done from stored_runs join monitor_buckets using (run) "
            f"where monitor = {monitor.monitor} order by run"
        )
        # Sessions grow old enough to count, though nothing new comes.
        age = any(spec.reads_scores for spec in monitor.rules) and time.monotonic() // LOOK_AGAIN_SECONDS
        if self._judged != (state := (done, monitor.options(), age)):
            raise_alerts(service, monitor)
            self._judged = state
        deliver_alerts(service, monitor)

    def close_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def _worker_for(self, rules: list[RuleSpec]) -> Worker:
        if self._worker is None or rules != self._worker_rules or time.monotonic() > self._worker_ends:
            self.close_worker()
            self._worker = Worker(self._service, rules, self._service.rules)
            self._worker_rules, self._worker_ends = rules, time.monotonic() + WORKER_SECONDS
        return self._worker

    def _stop_if_asked(self, _: float) -> None:
        if self._service.stopping.is_set() or self.monitor.paused or self.detached:
            raise Stopping

    def _note(self, problem: str | None) -> None:
        if problem != self.monitor.problem:
            with self._service.database.transaction() as cursor:
                update(cursor, self.monitor, problem=problem)
