"""`spantrial scores import`, from the command's start to its end, into a store that has the sessions.

python -m benchmarks.score_import [--scores 1000000] [--sessions 100000]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from contextlib import closing, nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from shutil import copytree

from benchmarks.harness import print_table, seconds
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.importers.spans import new_span
from spantrial_collector.ingest.records import Batch
from spantrial_collector.store.folder import Folder
from spantrial_collector.store.service import Service
from testkit.collector import COMMAND, Collector

START = datetime(2026, 3, 1, tzinfo=UTC)
NAMES = ("thumbs", "reopened", "outcome", "escalated")


def fill(folder, trace_ids):
    Folder(folder)
    times = (int(START.timestamp()) * 10**9,) * 2
    with closing(Service(folder)) as service:
        for first in range(0, len(trace_ids), 20_000):
            given = {attr.KIND: "agent", attr.AGENT_ID: "support", attr.INPUT: "hi"}
            spans = [
                new_span(
                    (trace_id, "1" * 16, None), "support", times, given | {attr.CONVERSATION_ID: f"c-{n}"}
                )
                for n, trace_id in enumerate(trace_ids[first : first + 20_000], first)
            ]
            service.writer.ingest(Batch(spans))


def lines(form, count, trace_ids):
    """Every row has a time of its own, and a tenth name nothing that is stored."""
    draws = random.Random(0)
    if form == "long CSV, by session":
        yield "session_id,name,value,time"
    elif form == "wide CSV, by session":
        yield f"Session ID,{','.join(NAMES)},Time"
    for row in range(count // len(NAMES) if form.startswith("wide") else count):
        number, when = draws.randrange(len(trace_ids) * 10 // 9), START + timedelta(seconds=row + 1)
        name, answer = draws.choice(NAMES), draws.random() < 0.8
        if form.startswith("long"):
            yield f"c-{number},{name},{answer},{when.isoformat()}"
        elif form.startswith("wide"):
            answers = ",".join(draws.choices(["yes", "no"], k=len(NAMES)))
            yield f"c-{number},{answers},{when:%d.%m.%Y %H:%M:%S}"
        else:
            trace_id = trace_ids[number] if number < len(trace_ids) else f"{draws.getrandbits(128):032x}"
            yield json.dumps(
                {"id": row, "trace_id": trace_id, "name": name, "value": answer, "time": str(when)}
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=int, default=1_000_000)
    parser.add_argument("--sessions", type=int, default=100_000)
    arguments = parser.parse_args()
    draws = random.Random(1)
    trace_ids = [f"{draws.getrandbits(128):032x}" for _ in range(arguments.sessions)]

    def measure(scratch):
        fill(scratch / "filled", trace_ids)
        for number, form in enumerate(
            ["long CSV, by session", "wide CSV, by session", "JSON Lines, by trace"]
        ):
            (file := scratch / "scores").write_text("\n".join(lines(form, arguments.scores, trace_ids)))
            for served in False, True:
                folder = copytree(scratch / "filled", scratch / f"{number}-{served}")
                with Collector(folder) if served else nullcontext() as collector:
                    place = ["--endpoint", collector.url] if collector else ["--data-dir", folder]
                    command = [*COMMAND, "scores", "import", file, *place]
                    before = os.times()
                    took = seconds(partial(subprocess.run, command, check=True, stdout=sys.stderr))
                yield form, "a collector" if served else "a folder", f"{took:.1f} s", cpu_since(before)

    with tempfile.TemporaryDirectory() as scratch:
        print_table(["File", "Into", "Time", "CPU, of both"], list(measure(Path(scratch))))


def cpu_since(before):
    now = os.times()
    return f"{now.children_user + now.children_system - before.children_user - before.children_system:.1f} s"


if __name__ == "__main__":
    main()
