"""Monitors in a real collector: how soon a verdict comes, what they cost ingest, and a large store.

The monitors have the three keyless zero-config rules, but for the large store's, whose rules are SQL.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

import spantrial as st
from benchmarks import ingest_peers as servers
from benchmarks.evaluation import SEED_TRACES, fill
from benchmarks.harness import print_table, seconds
from benchmarks.ingest import scratch, timed_ingest
from benchmarks.workload import Workload
from spantrial import target
from spantrial.client import service
from spantrial_collector.evaluation.monitors import drift
from spantrial_evalrules.compare.options import Options
from testkit.load import over_http

AGENT = Workload().agent
SESSIONS = 15
WARM_UP_SPANS = 3_000
IDLE_SECONDS = 0.5  # short, so that sessions are scored while the load lasts
REST_SECONDS = 5
SQL_RULES = [
    {"sql": expression, "name": name}
    for name, expression in (
        ("ok", "status = 'ok'"),
        ("fast", "duration_ms < 2500"),
        ("calls", "llm_calls < 9"),
    )
]


@contextmanager
def collector(folder: Path) -> Iterator[tuple[servers.Server, Callable[[], float]]]:
    """And a clock of its CPU time."""
    server = servers.spantrial(folder)
    with servers.running(server, folder) as (process, _):
        target.choose(target.resolve(f"http://127.0.0.1:{server.port}", folder / "sender"))
        yield server, partial(servers.cpu_seconds, process)
        st.shutdown()


def wait_until(condition: Callable[[], object], every: float) -> None:
    while not condition():
        time.sleep(every)


def verdict_delays() -> list[float]:
    """From `st.end_conversation` until the verdicts can be queried. The SDK sends at its own pace."""
    where = target.current()
    st.init(AGENT, "live", endpoint=where.endpoint, data_dir=where.data_dir, instrument=False)
    port, delays = int(str(where.endpoint).rpartition(":")[2]), []
    scored = "select coalesce(sum(traces_done), 0)::bigint as n from eval_runs where agent_version = 'live'"
    for number in range(SESSIONS + 1):
        time.sleep(number * 0.37 % 1)  # at every phase of the sender's and the collector's rounds
        with st.conversation(f"live-{number}"):
            st.agent(lambda message: "It arrives on Friday.")("Where is my order?")
            st.end_conversation()
        delays.append(
            seconds(partial(wait_until, lambda n=number: servers.ask(port, scored)[0]["n"] > n, 0.05))
        )
    return delays[1:]  # the first loads the rules


def delay_row(where: str) -> list[str]:
    delays = verdict_delays()
    return [
        f"Session's end to verdict, {where}",
        f"{statistics.median(delays):.2f} s, at worst {max(delays):.2f} s",
    ]


def ingest(bodies: list[bytes], spans: int, monitored: bool) -> tuple[float, float, float]:
    """Spans a second, the seconds after that until the whole sample was scored, and CPU seconds for both."""
    with scratch() as folder, collector(folder) as (server, cpu_seconds):
        connect = partial(over_http, server.port, server.headers)

        def drain() -> None:
            wait_until(lambda: all(m.seen and not m.waiting for m in st.evals.monitors()), 0.1)

        if monitored:
            st.evals.attach(AGENT, sample_pct=10, idle_seconds=IDLE_SECONDS)
        timed_ingest(server, connect, Workload(seed=1).requests(WARM_UP_SPANS), WARM_UP_SPANS)
        time.sleep(1)
        drain()
        before = cpu_seconds()
        rate, _ = timed_ingest(server, connect, bodies, spans)
        return rate, seconds(drain), cpu_seconds() - before


def large_store(traces: int, sample_pct: float) -> Iterator[list[str]]:
    copies = max(traces // SEED_TRACES // 2, 1)
    with scratch() as folder:
        fill(folder, SEED_TRACES, copies)
        with collector(folder) as (_, cpu_seconds):
            st.evals.attach(AGENT, rules=SQL_RULES, sample_pct=sample_pct, idle_seconds=IDLE_SECONDS)
            started = time.perf_counter()
            st.evals.backfill(AGENT)
            wait_until(lambda: not st.evals.monitors()[0].waiting, 1)
            size = f"{st.evals.monitors()[0].seen:,} traces at {sample_pct:g}%"
            yield [f"Backfill, {size}", f"{time.perf_counter() - started:.1f} s"]
            for name, call in (
                ("Drift", partial(service().call, drift.drift, AGENT, Options(), "a", "b")),
                ("Drift between the latest versions", partial(service().call, drift.drift, AGENT, Options())),
                ("Pass rates over time", partial(service().call, drift.pass_rates, AGENT)),
                ("The monitor's counts", st.evals.monitors),
            ):
                yield [f"{name}, {size}", f"{seconds(call, 5) * 1000:.0f} ms"]
            before = cpu_seconds()
            time.sleep(REST_SECONDS)
            yield [
                f"Collector's CPU at rest, {size}",
                f"{(cpu_seconds() - before) / REST_SECONDS:.1%} of a core",
            ]
            st.evals.attach(AGENT, rules=SQL_RULES, sample_pct=100)
            yield delay_row(size.partition(" at")[0] + " stored")


@click.command(help=__doc__)
@click.option("--spans", default=150_000, show_default=True, help="For each ingest.")
@click.option("--repeats", default=2, show_default=True, help="Of each ingest.")
@click.option(
    "--traces", default=100_000, show_default=True, help="In the large store; the full run has 1000000."
)
@click.option("--sample-pct", default=10.0, show_default=True, help="Of the large store.")
def main(spans: int, repeats: int, traces: int, sample_pct: float) -> None:
    rows = []
    if repeats:
        with scratch() as folder, collector(folder):
            st.evals.attach(AGENT)
            rows.append(delay_row("new store"))
        bodies = list(Workload().requests(spans))
        results = [(*ingest(bodies, spans, False), *ingest(bodies, spans, True)) for _ in range(repeats)]
        plain, _, plain_cpu, monitored, lag, cpu = map(statistics.median, zip(*results, strict=True))
        rows += [
            ["Ingest with no monitor", f"{plain:,.0f} spans/s"],
            ["Ingest with a keyless monitor at 10%", f"{monitored:,.0f} spans/s ({monitored / plain:.0%})"],
            ["Then until the whole sample is scored", f"{lag:.1f} s"],
            ["Collector's CPU time, without and with", f"{plain_cpu:.1f} s, {cpu:.1f} s"],
        ]
    if traces:
        rows += large_store(traces, sample_pct)
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
