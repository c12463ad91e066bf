"""Ingest, a monitor, SQL, drift and pruning together. Memory, open files and disk should level off."""

import itertools
import random
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import click
import psutil

import spantrial as st
from benchmarks.harness import print_table
from benchmarks.ingest import GROUP_BY, scratch
from benchmarks.ingest_peers import memory as memory_of
from benchmarks.workload import Workload
from spantrial import target
from spantrial.errors import NotFound
from testkit.collector import Collector, spantrial
from testkit.load import over_http, send_all

AGENT = "support-agent"
KEPT = timedelta(minutes=2)
REPORTS = 10
SPANS_PER_REQUEST = 500  # not a multiple of a trace's six, so that some traces are split


def size_of(folder) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # the write-ahead log comes and goes
            total += path.stat().st_size
    return total


@click.command(help=__doc__)
@click.option("--minutes", default=20.0, show_default=True)
@click.option("--rate", default=3_000, show_default=True, help="Spans a second.")
def main(minutes: float, rate: int) -> None:
    over, seeds, sent = threading.Event(), itertools.count(), [0]

    def every(seconds: float, work: Callable[[], object]) -> None:
        try:
            for turn in itertools.count(1):
                work()
                if over.wait(max(0, started + turn * seconds - time.monotonic())):
                    return
        finally:
            over.set()  # a failure ends the soak

    def send() -> None:
        seed = next(seeds)
        workload = Workload(seed=seed, version=f"v{seed % 2}", start=datetime.now(UTC), failure_rate=0.1)
        bodies = list(workload.requests(rate, SPANS_PER_REQUEST))
        send_all(partial(over_http, collector.port), bodies, len(bodies))  # all at once, which starts workers
        sent[0] += rate

    def query() -> None:
        st.sql(GROUP_BY)
        recent = st.sql("select trace_id from traces order by start_time desc limit 1000")[0].to_pylist()
        st.sql("from spans where trace_id = ?", [random.choice(recent or [""])])

    def drift() -> None:
        with suppress(NotFound):  # until two versions have been scored
            st.evals.drift(AGENT)

    def prune() -> None:
        pruned = spantrial("prune", "--older-than", f"{KEPT.seconds // 60}m", "--endpoint", collector.url)
        assert pruned.returncode == 0, pruned.stderr

    with scratch() as folder, Collector(folder, "--workers", 2) as collector, ThreadPoolExecutor(4) as pool:
        target.choose(target.resolve(collector.url))
        st.evals.attach(AGENT, sample_pct=10, idle_seconds=5)
        process, started, rows = psutil.Process(collector.process.pid), time.monotonic(), []
        jobs = [pool.submit(every, *job) for job in ((1, send), (1, query), (10, drift), (30, prune))]
        for report in range(1, REPORTS + 1):
            samples = []
            while time.monotonic() < started + report * minutes * 60 / REPORTS and not over.wait(0.5):
                used = memory_of(process) / 1e6, len(process.children()), process.num_fds()
                samples.append((*used, size_of(folder) / 1e6))
            if samples:
                memory, workers, files, disk = zip(*samples, strict=True)
                figures = sent[0], statistics.median(memory), max(memory), max(workers), max(files), max(disk)
                rows.append([f"{report * minutes / REPORTS:g}", *(f"{figure:,.0f}" for figure in figures)])
        over.set()
        print_table(
            ["Minute", "Spans sent", "Memory, MB", "Its peak", "Workers", "Open files", "Disk, MB"], rows
        )
        for job in jobs:
            job.result()
        [monitor] = st.evals.monitors()
        assert monitor.scored, monitor


if __name__ == "__main__":
    main()
