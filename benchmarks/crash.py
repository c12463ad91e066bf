"""Kills a collector under load, again and again, and then looks for every span that it acknowledged.

Requests split traces between them. Those that were under way at a kill are sent again after the restart, as
an exporter would; the others are never sent again, so a loss cannot be hidden. In every other round the kill
waits until workers decode, when requests are acknowledged from the spool.
"""

import http.client
import itertools
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import psutil
import pyarrow as pa

from benchmarks.harness import print_table
from benchmarks.ingest_peers import memory
from benchmarks.workload import Workload
from spantrial_collector.ingest.otlp.decode import decode_traces
from spantrial_collector.store.service import Service
from spantrial_collector.store.spool import Spool
from testkit.collector import Collector, wait_until
from testkit.load import over_http, send_all

SPANS_PER_REQUEST = 250
MOST_SPANS_A_ROUND = 1_000_000
BURST_REQUESTS = 200  # made beforehand, so that they queue
CONNECTIONS = 8
CHECKS = """
select
    (select count(*) from acknowledged anti join spans using (trace_id, span_id)) as missing,
    (select count(*) - count(distinct (trace_id, span_id)) from spans) as repeated,
    (
        select count(*)
        from (select trace_id, count(*) as n from spans group by 1) full join traces using (trace_id)
        where n is distinct from span_count
    ) as miscounted,
    (select count(*) - count(distinct trace_id) from traces) as listed_twice
"""


class Outcome(NamedTuple):
    acknowledged: int
    missing: int
    repeated: int
    miscounted: int  # traces whose row disagrees with their spans
    slowest_start: float
    memory: int  # the most at any kill, workers included


def crash_rounds(data_dir: Path, rounds: int, longest_seconds: float, seed: int = 0) -> Outcome:
    rng = random.Random(seed)
    unanswered: set[bytes] = set()
    ids: list[pa.Table] = []
    slowest_start, most_memory = 0.0, 0
    for number in range(rounds):
        fresh = Workload(seed=seed * 1000 + number).requests(MOST_SPANS_A_ROUND, SPANS_PER_REQUEST)
        burst = list(itertools.islice(fresh, BURST_REQUESTS * (number % 2)))
        started = time.monotonic()
        with Collector(data_dir, "--workers", 2) as collector:
            slowest_start = max(slowest_start, time.monotonic() - started)
            bodies = itertools.chain(unanswered, burst, fresh)
            sent, answered, used = _load(collector, bodies, rng.random() * longest_seconds, bool(burst))
        most_memory = max(most_memory, used)
        unanswered = (unanswered | sent) - answered
        spans = [span for body in answered for span in decode_traces(body).spans]
        ids.append(pa.table({key: [getattr(span, key) for span in spans] for key in ("trace_id", "span_id")}))
    acknowledged = pa.concat_tables(ids)
    with closing(Service(data_dir)) as service:
        service.catch_up()
        [found] = service.database.rows(CHECKS, acknowledged=acknowledged)
    miscounted = found["miscounted"] + found["listed_twice"]
    return Outcome(
        len(acknowledged), found["missing"], found["repeated"], miscounted, slowest_start, most_memory
    )


def _load(collector: Collector, bodies, seconds: float, workers: bool) -> tuple[set[bytes], set[bytes], int]:
    """What was sent and what was acknowledged up to a kill, and the memory then in use."""
    sent, answered, storing = set(), set(), threading.Event()
    spool = Spool(collector.data_dir)
    left_over = set(spool.names())  # by the last kill

    def noted():
        for body in bodies:
            sent.add(body)
            yield body

    def acknowledge(body: bytes) -> None:
        answered.add(body)
        storing.set()

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send_all, partial(over_http, collector.port), noted(), CONNECTIONS, acknowledge)
        storing.wait(60)
        if workers:
            wait_until(lambda: set(spool.names()) - left_over)
        time.sleep(seconds)
        used = memory(psutil.Process(collector.process.pid))
        collector.kill()
        with suppress(OSError, http.client.HTTPException):
            sending.result()
    return sent, answered, used


@click.command()
@click.option("--rounds", default=50, show_default=True)
@click.option("--longest", default=1.0, show_default=True, help="The most seconds of load before a kill.")
@click.option("--seed", default=0, show_default=True)
def main(rounds: int, longest: float, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        outcome = crash_rounds(Path(folder), rounds, longest, seed)
    header = ["Kills", "Spans acknowledged", "Missing", "Stored twice", "Traces miscounted", "Slowest start"]
    costs = f"{outcome.slowest_start:.1f} s", f"{outcome.memory / 1e6:,.0f} MB"
    print_table([*header, "Most memory"], [[rounds, *(f"{count:,}" for count in outcome[:4]), *costs]])
    raise SystemExit(any(outcome[1:4]))


if __name__ == "__main__":
    main()
