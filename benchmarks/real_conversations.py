"""Ingest of real conversations beside MLflow and ClickHouse, and the default rules on what was stored.

Requests are encoded beforehand and sent over 4 connections. The clock includes the start of workers, and
stops when every span can be queried. ClickHouse gets rows that are already decoded, four requests to an
insert, and makes no traces of them. MLflow has no keyless rules of these kinds, so it judges by three scorers
of one line each, which is less work.
"""

import itertools
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import click
import pyarrow as pa

from benchmarks import conversations
from benchmarks import ingest_peers as servers
from benchmarks.evaluation import mlflow_rate
from benchmarks.harness import peer_python, print_table
from benchmarks.ingest import IDLE_SECONDS, disk_bytes, scratch, timed_ingest
from spantrial_collector.server.decoding import decode
from spantrial_collector.store.rows import SPAN_SCHEMA, joined
from testkit.load import over_http

CONNECTIONS = 4
MLFLOW_SETTLES_SECONDS = 40  # its job workers start after it answers
EVALUATE = """
import json, os, time, spantrial as st
st.evals.run({"sample_pct": 1})
before, started = os.times(), time.perf_counter()
run = st.evals.run()
print(json.dumps([run.trace_count, time.perf_counter() - started, sum(os.times()[:4]) - sum(before[:4])]))
"""


def ingest(
    server: servers.Server, folder: Path, bodies: list[bytes], spans: int, settle: float
) -> list[float]:
    """Spans a second, CPU seconds, bytes on disk and bytes of memory."""
    with servers.running(server, folder) as (process, _):
        time.sleep(settle)
        connect = partial(over_http, server.port, server.headers)
        timed_ingest(server, connect, conversations.requests(10, seed=1), 10)  # a first request loads code
        before = servers.cpu_seconds(process)
        rate, _ = timed_ingest(server, connect, bodies, spans, CONNECTIONS)
        cpu, memory = servers.cpu_seconds(process) - before, servers.memory(process)
    return [rate, cpu / spans, disk_bytes(folder) / spans, memory]


def clickhouse(folder: Path, bodies: list[bytes]) -> list[float]:
    files = []
    for start in range(0, len(bodies), CONNECTIONS):
        parts = [
            decode(body, False, False, ()).prepared.spans for body in bodies[start : start + CONNECTIONS]
        ]
        files.append(folder / f"{start}.arrow")
        with pa.ipc.new_stream(files[-1], SPAN_SCHEMA) as writer:
            writer.write_table(joined(parts, SPAN_SCHEMA))
    script = Path(__file__).with_name("ingest_chdb.py")
    spans, seconds, cpu, size = _result(
        [peer_python("chdb", "chdb"), script, folder / "clickhouse", *files], folder
    )
    return [spans / seconds, cpu / spans, size / spans, 0]


def _result(command: list[object], folder: Path) -> list[float]:
    return json.loads(subprocess.check_output(command, cwd=folder).splitlines()[-1])


@click.command(help=__doc__)
@click.option("--spans", default=102_400, show_default=True)
@click.option("--peer-spans", default=2_560, show_default=True, help="For MLflow.")
@click.option("--peers", default="MLflow,chdb", show_default=True, help="Empty for none.")
@click.option("--python", "others", multiple=True, help="The interpreter of another version of spantrial.")
def main(spans: int, peer_spans: int, peers: str, others: tuple[str, ...]) -> None:
    bodies = conversations.requests(spans)
    results, judged = {}, []
    for name, python in itertools.chain([("spantrial", sys.executable)], zip(others, others, strict=True)):
        with scratch() as folder:
            server = servers.spantrial(folder / ".spantrial")
            server.command[0] = python
            results[name] = ingest(server, folder, bodies, spans, IDLE_SECONDS)
            traces, seconds, cpu = _result([python, "-c", EVALUATE], folder)
            judged.append([name, f"{traces:,}", f"{traces / seconds:,.0f}", f"{cpu / traces * 1e6:,.0f}"])
    if "mlflow" in peers.lower():
        with scratch() as folder:
            some = conversations.requests(peer_spans)
            results["MLflow"] = ingest(
                servers.mlflow(folder), folder, some, peer_spans, MLFLOW_SETTLES_SECONDS
            )
        with scratch() as folder:
            judged.append(["MLflow, three trivial scorers", "", f"{mlflow_rate(folder, some):,.0f}", ""])
    if "chdb" in peers.lower():
        with scratch() as folder:
            results["ClickHouse, rows alone"] = clickhouse(folder, bodies)
    print(f"{spans:,} spans of {sum(map(len, bodies)) / spans / 1000:.1f} kB each.\n")
    rows = (
        [
            name,
            f"{rate:,.0f}",
            f"{cpu * 1e6:,.0f}",
            f"{disk:,.0f} B",
            f"{memory / 1e6:,.0f} MB" if memory else "",
        ]
        for name, (rate, cpu, disk, memory) in results.items()
    )
    print_table(["", "Spans/s", "CPU µs a span", "Disk a span", "Memory at the end"], rows)
    print_table(["The default rules", "Traces", "Traces/s", "CPU µs a trace"], judged)


if __name__ == "__main__":
    main()
