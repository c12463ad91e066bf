"""Kill the collector under steady traffic, start it again, and count what arrives."""

import argparse
import tempfile
import time
from pathlib import Path

import spantrial as st
from benchmarks.harness import print_table
from testkit.collector import Collector

CATCH_UP_SECONDS = 60


@st.agent
def answer(question: str) -> str:
    return st.tool(name="look_up")(str.upper)(question)


def traffic(seconds: float, rate: float) -> list[float]:
    waits, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        started = time.perf_counter()
        answer("Where is my order?")
        waits.append(time.perf_counter() - started)
        time.sleep(1 / rate)
    return waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outage", type=float, default=60, help="seconds")
    parser.add_argument("--rate", type=float, default=200, help="traces a second")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Collector(Path(folder, "collector"), "--workers", 2) as collector,
    ):
        app_data = Path(folder, "app")
        st.init(agent_name="bench", endpoint=collector.url, data_dir=app_data)
        waits = traffic(2, options.rate)
        collector.kill()
        waits += traffic(options.outage, options.rate)
        collector.start()
        restarted = time.monotonic()
        while any(app_data.glob("spool/*.otlp")) and time.monotonic() < restarted + CATCH_UP_SECONDS:
            waits += traffic(0.1, options.rate)
        caught_up = time.monotonic() - restarted
        st.shutdown()
        (counts,) = st.sql("select count(*) as stored, count(distinct span_id) as ids from spans").to_pylist()
    print_table(
        ["Outage, s", "Spans traced", "Stored", "Distinct", "Caught up in, s", "Slowest call, ms"],
        [[options.outage, 2 * len(waits), *counts.values(), f"{caught_up:.1f}", f"{max(waits) * 1e3:.1f}"]],
    )
    raise SystemExit(set(counts.values()) != {2 * len(waits)})


if __name__ == "__main__":
    main()
