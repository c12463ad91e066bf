"""Evaluation and comparison through the public calls, stored verdicts included, beside MLflow.

Each measurement runs in a new process, so that its peak memory is its own. Imports are not timed.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

import spantrial as st
from benchmarks.harness import apart, peer_python, print_table, seconds
from benchmarks.workload import SPANS_PER_TRACE, Workload
from spantrial import target
from spantrial_collector.ingest.otlp.decode import decode_traces
from spantrial_collector.store.service import Service
from spantrial_collector.store.spool import prepare_data_dir
from spantrial_evalrules.judge import open_judge
from testkit.local_server import LocalServer

JUDGE_LATENCY = 0.2
JUDGE_CONCURRENCY = 16
SEED_TRACES = 5_000
SQL_RULES = [
    {"name": "answered", "sql": "length(output) > 0"},
    {"name": "cheap", "sql": "input_tokens + output_tokens < 900"},
    {"name": "fast", "sql": "duration_ms < 2500"},
]
# SQL rules and comparisons read no spans, so the large runs use copies of ingested trace rows. Each copy
# has ids and an input of its own, and a short answer. Both versions get the same inputs.
COPY_TRACES = """
insert into stored_traces
select * replace (
    md5(trace_id || $batch) as trace_id, $version as agent_version, session_id || $copy as session_id,
    md5(case_id || $copy) as case_id, md5(case_id || $copy) as input_hash,
    left(input, 60) || $copy as input, left(output, 120) || $copy as output,
    duration_ms + hash(trace_id, $batch) % 200 as duration_ms, $batch as first_batch, $batch as batch,
    id_tail(md5(trace_id || $batch)) as id_tail
)
from seed
"""


class SlowJudge(LocalServer):
    """Passes every trace after JUDGE_LATENCY, in OpenAI's protocol."""

    keep_alive = True

    def __init__(self):
        self.requests = []
        super().__init__()

    def answer(self, path, headers, body):
        self.requests.append(path)
        time.sleep(JUDGE_LATENCY)
        message = {"role": "assistant", "content": json.dumps({"reason": "ok", "passed": True, "score": 1})}
        reply = {"id": "1", "object": "chat.completion", "created": 1, "model": json.loads(body)["model"]}
        reply["choices"] = [{"index": 0, "finish_reason": "stop", "message": message}]
        reply["usage"] = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
        return 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()


def answered(trace: st.Trace) -> bool:
    return bool(trace.output)


def brief(trace: st.Trace) -> bool:
    return len(trace.output or "") < 600


def fast(trace: st.Trace) -> bool:
    return trace.duration_ms < 2_500


def fill(folder: Path, traces: int, copies: int = 0) -> None:
    prepare_data_dir(folder)
    with closing(Service(folder)) as service:
        for body in Workload().requests(traces * SPANS_PER_TRACE, 6_000):
            service.writer.ingest(decode_traces(body))
        service.catch_up()
        if copies:
            seed = service.database.read("from stored_traces")
            for batch, (version, copy) in enumerate(product("ab", range(copies)), SEED_TRACES):
                with service.database.transaction(seed=seed) as cursor:
                    cursor.execute(COPY_TRACES, {"version": version, "copy": copy, "batch": batch})


def evaluate(options: dict[str, Any]) -> None:
    run = st.evals.run(**options)
    assert run.status == "completed", run


def compare(_: object) -> None:
    assert st.evals.compare("a", "b").flips[0]


def measure(folder: Path, work: Callable[[Any], None], argument: object) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    target.choose(target.resolve(data_dir=folder)._replace(endpoint=None))
    _ = st.evals.run, st.evals.compare
    if isinstance(argument, dict) and "judge" in argument:
        open_judge(argument["judge"])  # imports the client library
    elapsed = seconds(lambda: work(argument))
    assert not st.sql("from verdicts where status = 'error' limit 1")
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def mlflow_rate(folder: Path, bodies: Iterable[bytes]) -> float:
    """Traces a second, by three scorers of one line each."""
    (folder / "traces.otlp").write_bytes(b"".join(bodies))  # protobuf reads them as one request
    command = [
        peer_python("mlflow", "mlflow"),
        "-P",
        Path(__file__).with_name("evaluation_mlflow.py"),
        folder,
    ]
    quiet = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    done = subprocess.run(command, cwd=folder, env=quiet, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=15_000, help="for Python and zero-config rules")
    parser.add_argument(
        "--large", type=int, default=1_000_000, help="traces a version, for SQL rules; 0 skips"
    )
    parser.add_argument("--judged", type=int, default=1_200, help="traces for the judge; 0 skips")
    parser.add_argument("--mlflow", type=int, default=200, help="traces for MLflow; 0 skips")
    sizes = parser.parse_args()
    rows: list[list[str]] = []

    def row(what: str, traces: int, folder: Path, work: Callable[[Any], None], argument: object) -> float:
        elapsed, memory = apart(measure, folder, work, argument)
        rows.append([what, f"{traces:,}", f"{elapsed:.2f}", f"{traces / elapsed:,.0f}", f"{memory:,.0f}", ""])
        return float(traces / elapsed)

    with tempfile.TemporaryDirectory() as scratch:
        full, large, judged = (Path(scratch, name) for name in ("full", "large", "judged"))
        python_rules = {"rules": [answered, brief, fast]}
        apart(fill, full, sizes.traces)
        ours = row("Three Python rules", sizes.traces, full, evaluate, python_rules)
        if sizes.mlflow:
            theirs = mlflow_rate(Path(scratch), Workload().requests(sizes.mlflow * SPANS_PER_TRACE))
            rows[-1][-1] = f"{ours / theirs:,.0f} times MLflow"
            rows.append(
                [
                    "The same in MLflow",
                    f"{sizes.mlflow:,}",
                    f"{sizes.mlflow / theirs:.2f}",
                    f"{theirs:.1f}",
                    "",
                    "",
                ]
            )
        row("Three zero-config rules", sizes.traces, full, evaluate, {})
        if copies := sizes.large // SEED_TRACES:
            count = copies * SEED_TRACES
            apart(fill, large, SEED_TRACES, copies)
            for version in "ab":
                options = {"agent_version": version, "name": version, "rules": SQL_RULES}
                row(f"Three SQL rules, version {version}", count, large, evaluate, options)
            row("Comparing those two runs", 2 * count, large, compare, None)
            row("Three Python rules", count, large, evaluate, python_rules | {"agent_version": "a"})
        if sizes.judged:
            apart(fill, judged, sizes.judged)
            with SlowJudge() as server:
                config = st.JudgeConfig(
                    "openai:stand-in", base_url=server.url, concurrency=JUDGE_CONCURRENCY, price=(0, 0)
                )
                options = {"rules": [{"rubric": "The agent is polite."}], "judge": config}
                rate = row(f"A judge that takes {JUDGE_LATENCY:g} s", sizes.judged, judged, evaluate, options)
            assert len(server.requests) == sizes.judged + 2  # two more find out if the server cuts text
            rows[-1][-1] = (
                f"{rate * JUDGE_LATENCY / JUDGE_CONCURRENCY:.0%} of what {JUDGE_CONCURRENCY} at once allow"
            )
    print_table(["Work", "Traces", "Seconds", "Traces/s", "Peak MB", ""], rows)


if __name__ == "__main__":
    main()
