"""A first 1% evaluation of one agent among 20 in an archive: read in place, and with every span ingested.

The second is how an archive of format 1 is read, and how release 0.1.0 read any. Each evaluation runs in a
new process, and loading the code is timed too. The full run is `--spans 10000000`, which needs about 20 GB of
temporary disk.
"""

import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import click
import pyarrow.parquet as pq

from benchmarks.harness import print_table
from benchmarks.ingest import disk_bytes, scratch
from benchmarks.workload import Workload
from spantrial_collector.ingest.otlp.decode import decode_traces
from spantrial_collector.store.archive.archiver import Archiver
from spantrial_collector.store.archive.location import FORMAT_KEY
from spantrial_collector.store.folder import Folder
from spantrial_collector.store.service import Service

AGENTS = 20
BATCHES_AT_ONCE = 200
BATCHES = "select (select min(batch) from stored_spans) as first, max(batch) as last from stored_traces"
COPY = """
insert into stored_spans
select * replace (
    md5(trace_id || {copy}) as trace_id, replace(attributes, '"session-', '"session{copy}-') as attributes,
    batch + {shift} as batch
)
from stored_spans where batch between {start} and {end};

insert into stored_traces
select * replace (
    md5(trace_id || {copy}) as trace_id, id_tail(md5(trace_id || {copy})) as id_tail,
    replace(session_id, 'session-', 'session{copy}-') as session_id,
    first_batch + {shift} as first_batch, batch + {shift} as batch
)
from stored_traces where batch between {start} and {end}
"""
EVALUATE = """
import json, spantrial as st
verdicts = st.evals.verdicts(st.evals.run({"agent_id": "agent-7", "sample_pct": 1}))
print(json.dumps(sorted((v.trace_id, v.rule_name, v.passed, v.score, v.reason) for v in verdicts)))
"""


class Result(NamedTuple):
    seconds: float
    cpu_seconds: float
    folder_bytes: int
    verdicts: list[list]


def ingest(store: Path, spans: int) -> None:
    """The agents' requests take turns, so every file of the archive holds some of each."""
    senders = [Workload(agent=f"agent-{n}").requests(spans // AGENTS) for n in range(AGENTS)]
    Folder(store)
    with closing(Service(store)) as service:
        for body in itertools.chain.from_iterable(zip(*senders, strict=True)):
            service.writer.ingest(decode_traces(body))
        service.catch_up()


def multiply(store: Path, times: int) -> None:
    """Add copies of its rows, with traces and sessions of their own, which is quicker than ingest."""
    with closing(Service(store)) as service:
        [(first, last)] = (row.values() for row in service.database.rows(BATCHES))
        for copy, start in itertools.product(range(1, times), range(first, last + 1, BATCHES_AT_ONCE)):
            end = min(start + BATCHES_AT_ONCE - 1, last)
            with service.database.transaction() as cursor:
                cursor.execute(COPY.format(copy=copy, shift=copy * (last - first + 1), start=start, end=end))


def write_archive(store: Path, archive: Path) -> None:
    with closing(Service(store)) as service:
        Archiver(service, str(archive)).round()


def make_format_1(archive: Path) -> None:
    for kind in "traces", "index":
        shutil.rmtree(archive / kind)
    for file in archive.glob("spans/*/*.parquet"):
        spans = pq.ParquetFile(file).read().replace_schema_metadata({FORMAT_KEY: b"1"})
        pq.write_table(spans, file, compression="zstd", row_group_size=16_384)


def evaluate(data_dir: Path, archive: Path | str = "", python: str = sys.executable) -> Result:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    env = os.environ | {"SPANTRIAL_DATA_DIR": str(data_dir), "SPANTRIAL_ARCHIVE": str(archive)}
    before, started = cpu(), time.perf_counter()
    printed = subprocess.check_output([python, "-c", EVALUATE], env=env, cwd=data_dir.parent)
    return Result(
        time.perf_counter() - started,
        cpu() - before,
        disk_bytes(data_dir),
        json.loads(printed.splitlines()[-1]),
    )


@click.command(help=__doc__)
@click.option("--spans", default=1_000_000, show_default=True)
@click.option("--copies", default=1, show_default=True, help="One part is ingested, and the rest are copies.")
@click.option(
    "--python", default=sys.executable, help="The interpreter of the spantrial that reads format 1."
)
def main(spans: int, copies: int, python: str) -> None:
    with scratch() as folder:
        ingest(store := folder / "collector", spans // copies)
        multiply(store, copies)
        write_archive(store, archive := folder / "archive")
        size = disk_bytes(archive) / spans
        results = {"In the collector's own store": (local := evaluate(store))}
        shutil.rmtree(store)
        for name in "In place, the first time", "In place, again":
            results[name] = evaluate(folder / "in-place", archive)
            assert local.verdicts and results[name].verdicts == local.verdicts
        make_format_1(archive)
        results["With every span ingested"] = whole = evaluate(folder / "whole", archive, python)
    rows = [
        [name, f"{wall:.1f}", f"{cpu:.1f}", f"{used / 1e6:,.0f} MB", f"{len(verdicts):,}"]
        for name, (wall, cpu, used, verdicts) in results.items()
    ]
    print(f"{spans:,} spans, at {size:,.0f} B each.\n")
    print_table(["", "Seconds", "CPU seconds", "Data folder", "Verdicts"], rows)
    fields = (
        None if python == sys.executable else 1
    )  # another version's rules differ, and its sample must not
    assert [each[:fields] for each in whole.verdicts] == [each[:fields] for each in local.verdicts]


if __name__ == "__main__":
    main()
