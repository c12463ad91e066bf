"""What the collector has accepted and refused since it started, in Prometheus's text format."""

import logging
import time
from collections import Counter
from contextlib import suppress

from spantrial_collector.ingest.records import Batch
from spantrial_collector.server.refusals import OTLP_REFUSALS, http_status
from spantrial_collector.store.service import Service
from spantrial_evalrules.errors import SpantrialError, Unavailable
from spantrial_evalrules.plaintext import one_line

CONTENT_TYPE = "text/plain; version=0.0.4"
WARN_EVERY_SECONDS = 10.0
REST_PER_SECOND_OF_COUNTING = 50

_HELP = {
    "spans_accepted_total": "Spans acknowledged over OTLP, duplicates included.",
    "spans_duplicate_total": "Accepted spans that were stored already.",
    "spans_rejected_total": "Invalid spans in requests that were otherwise accepted.",
    "log_records_accepted_total": "GenAI log records acknowledged over OTLP.",
    "log_records_rejected_total": "Invalid GenAI log records.",
    "scores_accepted_total": "Scores acknowledged at the scores endpoints. The SDK's count as spans.",
    "scores_rejected_total": "Invalid scores in Langfuse's requests that were otherwise accepted.",
    "scores_stored": "Scores in the store, however they came.",
    "scores_unmatched": "Stored scores whose trace, session or user is not stored.",
    "requests_accepted_total": "Requests with OTLP or scores that were accepted.",
    "requests_refused_total": "Such requests that were refused whole, by HTTP status.",
    "commits_total": "Commits of spans; requests that wait together share one.",
    "pending_bytes": "Request bodies that are being received or wait for a commit.",
    "write_ahead_log_bytes": "The size of the store's write-ahead log.",
    "traces_lag_seconds": "For how long acknowledged or spooled spans may have been missing from traces.",
    "monitor_traces_waiting": "Traces of ended sessions that running monitors have yet to score.",
    "spool_unreadable_files": "Files in the spool that cannot be read.",
    "disk_free_bytes": "Free space on the data folder's disk.",
    "archive_lag_seconds": "How long ago the archive last had every span; 0 without an archive.",
}
_GAUGES = """
select count(*) as scores_stored, count(*) - count(trace_id) as scores_unmatched, (
    select count(*)
    from stored_runs join monitor_buckets using (run) join run_traces using (run)
    where traces_done < trace_count and position >= traces_done
        and monitor in (select monitor from stored_monitors where not paused)
) as monitor_traces_waiting
from matched_scores
"""

log = logging.getLogger("spantrial")


class StoreGauges:
    """Counting reads every score, so a large store gives its last counts for a while."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._counts: dict[str, int] = {}
        self._good_until = 0.0

    def read(self) -> dict[str, int]:
        started = time.monotonic()
        if started >= self._good_until and not self._service.rewriting.is_set():
            with suppress(Unavailable):  # the other metrics matter most when the store is in trouble
                [self._counts] = self._service.database.rows(_GAUGES)
            self._good_until = started + (time.monotonic() - started) * REST_PER_SECOND_OF_COUNTING
        return self._counts


class Metrics:
    """Used on the event loop only. Exporters ignore a reply's body, so rejections are logged here."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        # From 0, since Prometheus sees no increase in a series that starts at 1.
        self._refused = Counter(dict.fromkeys(OTLP_REFUSALS, 0))
        self._quiet_until: dict[int, float] = {}

    def accept(self, items: str, accepted: int, rejections: Batch) -> None:
        counts = self._counts
        counts["requests_accepted_total"] += 1
        counts[f"{items}_accepted_total"] += accepted
        if rejections.rejected:
            counts[f"{items}_rejected_total"] += rejections.rejected
            self._warn(200, f"Rejected {rejections.rejected} of a request's {items}: {rejections.reason}")

    def accept_scores(self, accepted: int, rejections: list[str]) -> None:
        self._counts.update(
            requests_accepted_total=1, scores_accepted_total=accepted, scores_rejected_total=len(rejections)
        )
        if rejections:
            self._warn(200, f"Rejected {len(rejections)} of a request's scores: {rejections[0]}")

    def add_duplicates(self, spans: int) -> None:
        self._counts["spans_duplicate_total"] += spans

    def refuse(self, error: SpantrialError) -> None:
        status = http_status(error)
        self._refused[status] += 1
        self._warn(status, f"Refused a request with {status}: {error}")

    def text(self, **current: int) -> str:
        lines = []
        for name, meaning in _HELP.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            lines += [f"# HELP spantrial_{name} {meaning}", f"# TYPE spantrial_{name} {kind}"]
            if name == "requests_refused_total":
                lines += [f'spantrial_{name}{{status="{s}"}} {n}' for s, n in sorted(self._refused.items())]
            else:
                lines.append(f"spantrial_{name} {current.get(name, self._counts[name])}")
        return "\n".join(lines) + "\n"

    def _warn(self, status: int, message: str) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(status, 0):
            self._quiet_until[status] = now + WARN_EVERY_SECONDS
            log.warning("%s", one_line(message, 500))
