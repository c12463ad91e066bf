"""Each feature through each interface, on stores of several shapes.

Python and the command line open the store themselves. HTTP and the dashboard go through a collector, and are
timed until the work is complete. Python's imports are not timed; the command's are.
"""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import click
import urllib3

import spantrial as st
from benchmarks.dashboard import Browser
from benchmarks.harness import print_table, seconds
from benchmarks.ingest import GROUP_BY, scratch
from benchmarks.workload import SPANS_PER_TRACE, Workload
from spantrial import target
from spantrial_collector.ingest.otlp.decode import decode_traces
from spantrial_collector.ingest.otlp.encode import encode_traces
from spantrial_collector.store.service import Service
from spantrial_collector.store.spool import prepare_data_dir
from testkit.collector import Collector, spantrial

AGENT = "support-agent"
VERSIONS = ("v1", "v2")
SAMPLE_PCT = 10
SCORES = 10_000
ANY_RULE = [{"name": "answered", "sql": "output is not null"}]


def two_versions(traces: int, **shape: int) -> Iterator[bytes]:
    for version in VERSIONS:
        workload = Workload(version=version, failure_rate=0.1, **shape)
        yield from workload.requests(traces // 2 * SPANS_PER_TRACE, 6_000)


def large_spans() -> Iterator[bytes]:
    text = "".join(
        span.attributes.get("output.value", "") for span in decode_traces(next(two_versions(2_000))).spans
    )
    for version in VERSIONS:
        for body in Workload(version=version, inputs=150).requests(150 * SPANS_PER_TRACE, SPANS_PER_TRACE):
            spans = decode_traces(body).spans
            tool = next(span for span in spans if "tool.name" in span.attributes)
            tool.attributes["output.value"] = f"{tool.span_id} {text[:1_000_000]}"
            yield encode_traces(spans)


def many_agents() -> Iterator[bytes]:
    yield from two_versions(1_000)
    for number in range(2_000):
        yield from Workload(agent=f"agent-{number}").requests(6 * SPANS_PER_TRACE)


SHAPES: dict[str, tuple[Callable[[], Iterable[bytes]], int]] = {  # its requests, and runs made beforehand
    "1,000 traces": (partial(two_versions, 1_000), 0),
    "150,000 traces": (partial(two_versions, 150_000), 0),
    "1,500,000 traces": (partial(two_versions, 1_500_000), 0),
    "60 chats of 500 turns": (partial(two_versions, 30_000, turns=500), 0),
    "300 spans of 1 MB": (large_spans, 0),
    "2,000 agents": (many_agents, 0),
    "300 runs": (partial(two_versions, 1_000), 300),
}


def scope(version: str) -> dict[str, object]:
    return {"agent_id": AGENT, "agent_version": version, "sample_pct": SAMPLE_PCT}


def fill(folder: Path, bodies: Iterable[bytes], runs: int) -> None:
    prepare_data_dir(folder)
    with closing(Service(folder)) as service:
        for body in bodies:
            service.writer.ingest(decode_traces(body))
    for _ in range(runs):
        st.evals.run(scope("v1"), rules=ANY_RULE)
    for version in VERSIONS:
        st.evals.run(scope(version), name=version)
    st.evals.run(scope("v2") | {"sample_pct": SAMPLE_PCT / 2}, name="v3")  # a second candidate to rank
    st.evals.backfill(st.evals.attach(AGENT, rules=ANY_RULE, idle_seconds=1))
    st.evals.compare(*VERSIONS)
    st.evals.drift(AGENT)


def command(*arguments: object) -> None:
    done = spantrial(*arguments)
    assert "Error" not in done.stderr, done.stderr  # a verdict, too, may exit 1 or 2


def api(url: str, name: str, **arguments: object) -> urllib3.BaseHTTPResponse:
    response = urllib3.request("POST", f"{url}/api/v1/{name}", json=arguments, timeout=600)
    assert response.status == 200, response.data
    return response


def run_over_http(url: str) -> None:
    run = api(url, "create_run", scope=scope("v1")).json()
    while api(url, "get_run", run_id=run["id"]).json()["status"] == "running":
        time.sleep(0.02)


def visit(browser: Browser, path: str) -> None:
    while not browser.ask(path):
        time.sleep(0.05)


class Feature(NamedTuple):
    python: Callable[[], object] | None
    command: list[object] | None
    http: Callable[[str], object] | None  # is given the collector's address
    page: str | None


def features(folder: Path) -> dict[str, Feature]:
    def operation(name: str, **arguments: object) -> Callable[[str], object]:
        return partial(api, name=name, **arguments)

    def query(sql: str, page: str) -> Feature:
        return Feature(partial(st.sql, sql), ["sql", sql], operation("query", sql=sql), page)

    trace = st.evals.verdicts("v1", limit=1)[0].trace_id
    sessions = st.sql(f"select distinct session_id from traces limit {SCORES}")[0].to_pylist()
    (votes := folder / "votes.csv").write_text("session_id,by_file\n" + "".join(f"{s},1\n" for s in sessions))
    guards = ["cost<=+10%", "p95<=+15%"]
    rule = "task_completion_rate"
    failed = st.evals.verdicts("v2", passed=False, limit=1, rule=rule)  # a few long chats may all end well
    return {
        "Group-by": query(GROUP_BY, "/sql?" + urlencode({"q": GROUP_BY})),
        "One trace": query(f"from spans where trace_id = '{trace}'", f"/trace?id={trace}"),
        f"Evaluate {SAMPLE_PCT}% of v1": Feature(
            partial(st.evals.run, scope("v1")),
            ["eval", "--agent", AGENT, "--agent-version", "v1", "--sample-pct", SAMPLE_PCT],
            run_over_http,
            None,
        ),
        "List runs": Feature(st.evals.list, ["runs"], operation("list_runs"), "/runs"),
        "Compare, with two guards": Feature(
            partial(st.evals.compare, *VERSIONS, guards=guards),
            ["compare", *VERSIONS, *(f"--guard={guard}" for guard in guards)],
            operation("compare", a="v1", b="v2", guards=guards),
            "/compare?" + urlencode({"a": "v1", "b": "v2", "guards": guards}, doseq=True),
        ),
        "Rank two candidates": Feature(
            partial(st.evals.rank, "v1", ["v2", "v3"]),
            ["compare", "v1", "v2", "v3"],
            operation("rank", baseline="v1", candidates=["v2", "v3"]),
            "/rank?a=v1&b=v2&b=v3",
        ),
        "Explain a run": Feature(
            partial(st.evals.explain, "v2"), ["explain", "v2"], operation("explain", a="v2"), "/explain?id=v2"
        ),
        "Failures to tasks": Feature(
            partial(st.evals.to_tasks, "v2", folder / "a.jsonl", rule=rule) if failed else None,
            ["tasks", "v2", folder / "b.jsonl", "--rule", rule] if failed else None,
            None,
            None,
        ),
        "Drift": Feature(
            partial(st.evals.drift, AGENT),
            ["drift", AGENT],
            operation("drift", monitor=AGENT),
            f"/agent?id={AGENT}",
        ),
        "List agents": Feature(None, None, None, "/"),
        f"Up to {SCORES:,} scores": Feature(
            partial(score_in_python, sessions),
            ["scores", "import", votes],
            partial(post_scores, sessions),
            None,
        ),
    }


def score_in_python(sessions: list[str]) -> None:
    st.init(instrument=False)
    for session in sessions:
        st.score("by_python", True, session_id=session)
    st.shutdown()
    st.sql("select count(*) from scores")


def post_scores(sessions: list[str], url: str) -> None:
    scores = [{"name": "by_http", "value": True, "session_id": session} for session in sessions]
    assert urllib3.request("POST", f"{url}/api/v1/scores", json=scores, timeout=600).status == 200
    api(url, "count_scores")


def measure(folder: Path) -> dict[str, list[float | None]]:
    chosen = features(folder)
    times = {
        name: [
            each.python and seconds(each.python),
            each.command and seconds(partial(command, *each.command)),
        ]
        for name, each in chosen.items()
    }
    with Collector(folder) as collector:
        browser = Browser(collector.url)
        # A collector loads its statistics and its pages on first use.
        api(collector.url, "compare", a="v2", b="v1")
        visit(browser, "/sql")
        for name, each in chosen.items():
            times[name].append(each.http and seconds(partial(each.http, collector.url)))
            times[name].append(each.page and seconds(partial(visit, browser, each.page)))
    return times


def start_up() -> None:
    with scratch() as folder:
        exported = folder / "traces.pb"
        commands = {
            "--help": ["--help"],
            "demo": ["demo", "--data-dir", folder / "a"],
            "sql": ["sql", "select count(*) from traces", "--data-dir", folder / "a"],
            "export": ["export", exported, "--data-dir", folder / "a"],
            "import": ["import", exported, "--data-dir", folder / "b"],
            "prune --user": ["prune", "--user", "user-1", "--data-dir", folder / "b"],
        }
        once = {"demo", "export", "import", "prune --user"}
        rows = [
            [name, milliseconds(seconds(partial(command, *words), 1 if name in once else 5))]
            for name, words in commands.items()
        ]
    print_table(["Command, on the demo's store", "ms"], rows)


def milliseconds(took: float | None) -> str:
    return "" if took is None else f"{took * 1000:,.0f}"


@click.command(help=__doc__)
@click.option("--only", default="", help="The shapes whose names start with this text.")
def main(only: str) -> None:
    start_up()
    rows = []
    for shape, (bodies, runs) in SHAPES.items():
        if shape.startswith(only):
            with scratch() as folder:
                os.environ["SPANTRIAL_DATA_DIR"] = str(folder)
                target.choose(target.resolve()._replace(endpoint=None))
                fill(folder, bodies(), runs)
                labels = itertools.chain([shape], itertools.repeat(""))
                rows += [
                    [next(labels), name, *map(milliseconds, row)] for name, row in measure(folder).items()
                ]
    print_table(["Store", "Feature", "Python", "CLI", "HTTP", "Dashboard"], rows)


if __name__ == "__main__":
    main()
