"""How soon a monitor's verdict follows `st.score`, in a new store and in one with a score for every trace."""

import statistics
import time
from functools import partial
from pathlib import Path

import click

import spantrial as st
from benchmarks import ingest_peers as servers
from benchmarks.evaluation import SEED_TRACES, fill
from benchmarks.harness import print_table, seconds
from benchmarks.ingest import scratch
from benchmarks.monitoring import AGENT, IDLE_SECONDS, collector, wait_until
from spantrial import target
from spantrial.cli import cli

SCORES = 15


def settled() -> bool:
    return not st.evals.monitors()[0].waiting


def delays(folder: Path, traces: int) -> list[list[str]]:
    fill(folder, min(traces, SEED_TRACES), traces // SEED_TRACES // 2)
    with collector(folder) as (server, _):
        st.evals.attach(AGENT, rules=[st.rules.Score("thumbs")], idle_seconds=IDLE_SECONDS)
        size = f"{st.evals.backfill(AGENT).seen:,} traces"
        wait_until(settled, 1)
        ids = st.sql("select trace_id from traces order by hash(trace_id)")[0].to_pylist()
        (file := folder / "scores.csv").write_text("trace_id,thumbs\n" + "".join(f"{id},1\n" for id in ids))
        where = target.current()

        def count(passed: bool) -> int:
            sql = f"select count(*) as n from stored_verdicts where passed = {passed}"
            return int(servers.ask(server.port, sql)[0]["n"])

        def take_in() -> None:
            cli(["scores", "import", str(file), "--endpoint", str(where.endpoint)], standalone_mode=False)
            wait_until(lambda: count(True) and settled(), 1)

        rows, found = (
            [[f"Importing a score for each of {size}, until all are judged", f"{seconds(take_in):.1f} s"]],
            [],
        )
        st.init(endpoint=where.endpoint, data_dir=folder / "sender", instrument=False)
        for number, trace_id in enumerate(ids[:SCORES]):
            time.sleep(number * 0.37 % 1)  # at every phase of the sender's and the collector's rounds
            st.score("thumbs", False, trace_id=trace_id)
            found.append(seconds(partial(wait_until, lambda n=number: count(False) > n, 0.1)))
    return [
        *rows,
        [f"`st.score` to verdict, {size}", f"{statistics.median(found):.2f} s, at worst {max(found):.2f} s"],
    ]


@click.command(help=__doc__)
@click.option("--traces", default=100_000, show_default=True, help="The full run has 1000000.")
def main(traces: int) -> None:
    rows = []
    for count in 2_000, traces:
        with scratch() as folder:
            rows += delays(folder, count)
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
