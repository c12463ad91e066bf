"""How long each page of the dashboard takes over HTTP, on a large store that has two runs and a monitor.

A page whose answer is slow says at once that it is working, and fills in when it is ready. So each page has
four times: its first answer, its result or verdict, the explanation that completes it, and later visits.
"""

import argparse
import html
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import urllib3

import spantrial as st
from benchmarks.evaluation import SEED_TRACES, SQL_RULES, fill
from benchmarks.harness import apart, print_table, seconds
from spantrial import target
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.records import Batch, Origin, RawSpan
from spantrial_collector.store.service import Service
from testkit.collector import Collector

LARGE_TRACE = 5_000
WAITING = re.compile("Working on it|Checking…|Comparing the versions…")
LABELLER = "benchmark"
COPIES_A_COMMIT = 10
FORTNIGHT_NS = 14 * 86_400 * 10**9
# Each copy of the ingested traces has ids, inputs and a time of its own. Both versions get the same inputs.
COPY = """
create or replace temp table copies as
select
    copy, $version || copy as salt, $first_batch + copy as new_batch, $start_ns + copy * $gap_ns as shift_ns
from range($first, $last) numbers(copy)
"""
COPY_TRACES = """
insert into stored_traces
select t.* replace (
    md5(trace_id || salt) as trace_id, id_tail(md5(trace_id || salt)) as id_tail, salt[1] as agent_version,
    session_id || copy as session_id, md5(case_id || copy) as case_id, input || copy as input,
    duration_ms + hash(trace_id, salt) % 400 as duration_ms, new_batch as first_batch, new_batch as batch,
    start_ns + shift_ns as start_ns, make_timestamptz((start_ns + shift_ns) // 1000) as start_time
)
from copies, stored_traces t where agent_version = 'v1' order by copy
"""
# Only the root span is copied, so that filling takes seconds. Spans are found by batch, not by a scan.
COPY_ROOTS = """
insert into stored_spans
select s.* replace (md5(trace_id || salt) as trace_id, new_batch as batch, null as agent_version)
from copies, stored_spans s where agent_version = 'v1' and parent_span_id is null order by copy
"""
LARGE_TRACE_ID = f"{1:032x}"


def large_trace() -> list[RawSpan]:
    origin, now = Origin({}, {}), time.time_ns()

    def span(number: int, parent: str | None, seconds: int, attributes: dict[str, str]) -> RawSpan:
        start = now - (LARGE_TRACE - number) * 10**9
        head = LARGE_TRACE_ID, f"{number:016x}", parent, f"step {number}", start, start + seconds * 10**9
        return RawSpan(*head, 1, 0, None, attributes, None, None, 0, None, origin)

    call = {attr.KIND: "tool", attr.INPUT: '{"query": "orders"}', attr.OUTPUT: "a result " * 100}
    steps = [span(n, f"{n // 8 + 1:016x}", 1, call) for n in range(2, LARGE_TRACE + 1)]
    return [span(1, None, LARGE_TRACE, {attr.KIND: "agent", attr.AGENT_ID: "long"}), *steps]


def fill_store(folder: Path, traces: int) -> None:
    fill(folder, SEED_TRACES)
    copies = max(traces // SEED_TRACES // 2, 1)
    with closing(Service(folder)) as service:
        [seed] = service.database.rows("select max(start_ns) as ns, max(batch) as batch from stored_traces")
        for at, version in enumerate("ab"):
            given = {"version": version, "first_batch": seed["batch"] + 1 + at * copies}
            given |= {"start_ns": time.time_ns() - (2 - at) * FORTNIGHT_NS - seed["ns"]}
            for first in range(0, copies, COPIES_A_COMMIT):
                part = {"first": first, "last": min(first + COPIES_A_COMMIT, copies)}
                with service.database.transaction() as cursor:
                    cursor.execute(COPY, given | part | {"gap_ns": FORTNIGHT_NS // copies})
                    cursor.execute(COPY_TRACES)
                    cursor.execute(COPY_ROOTS)
    with closing(Service(folder)) as service:
        service.writer.ingest(Batch(large_trace()))
    target.choose(target.resolve(data_dir=folder)._replace(endpoint=None))
    for version in "ab":
        run = st.evals.run(agent_version=version, name=version, rules=SQL_RULES)
    st.evals.backfill(st.evals.attach(run.agent_id, rules=SQL_RULES, trigger_mode="on_trace_end"))


class Browser:
    def __init__(self, url: str) -> None:
        self._url, self.page = url, ""

    def ask(self, path: str, form: dict[str, str] | None = None) -> bool:
        """Whether the page is complete."""
        headers = {"referer": f"{self._url}/sql", "content-type": "application/x-www-form-urlencoded"}
        headers["cookie"] = f"spantrial_labeller={LABELLER}"
        method, body = ("POST", urlencode(form)) if form else ("GET", None)
        response = urllib3.request(method, self._url + path, body=body, headers=headers, timeout=120)
        self.page, self.path = response.data.decode(), response.url
        assert response.status in (200, 202), (path, self.page)
        return "data-live" not in self.page

    def link(self, path: str) -> str:
        return html.unescape(re.findall(f'href="({path}\\?[^"#]+)', self.page)[-1])


def pages(browser: Browser) -> Iterator[tuple[str, str]]:
    yield "Agents", "/"
    yield "An agent, with drift", "/agent?" + urlencode({"id": st.evals.get("a").agent_id})
    yield "Runs", "/runs"
    yield "A run", "/run?id=b"
    yield "Compare", "/compare?a=a&b=b"
    yield "Compare, fixed flips", "/compare?a=a&b=b&way=fixed&page=3"
    yield "A flip", browser.link("/flip")
    yield "A trace", browser.link("/trace")
    yield "Traces", "/traces"
    yield "Traces, slowest first", "/traces?order=slowest&version=a"
    yield "Traces, searched for a word", "/traces?q=nowhere"
    yield "Traces, searched for three words", "/traces?q=the+days+nowhere"
    yield "Conversations, searched for three words", "/sessions?q=the+days+nowhere"
    yield "Conversations", "/sessions"
    yield "A conversation", browser.link("/session")
    yield "Labels", "/label"
    browser.ask("/label/draw", {"of": "b fast", "labeller": LABELLER})
    yield "Labelling", (first := browser.path)
    browser.ask("/label/answer", dict(parse_qsl(urlsplit(first).query), answer="pass", labeller=LABELLER))
    yield "A rule's agreement", first + "&n=11"
    yield "SQL", "/sql?" + urlencode({"q": "select agent_version, count(*) from traces group by all"})
    yield f"A trace of {LARGE_TRACE:,} spans", f"/trace?id={LARGE_TRACE_ID}"
    yield "One of those spans", f"/span?id={LARGE_TRACE_ID}&span={LARGE_TRACE:016x}"


def measure(browser: Browser, path: str) -> list[float]:
    started = time.perf_counter()
    complete = browser.ask(path)
    first = answered = time.perf_counter() - started
    while not complete:
        was_waiting = bool(WAITING.search(browser.page))
        time.sleep(0.2)
        complete = browser.ask(path)
        answered = time.perf_counter() - started if was_waiting else answered
    return [first, answered, time.perf_counter() - started, seconds(lambda: browser.ask(path), repeats=5)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=1_000_000, help="half in each version")
    parser.add_argument("--data-dir", type=Path, help="keep the store here, and use it again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.data_dir or Path(scratch, "store")
        if not folder.exists():
            apart(fill_store, folder, options.traces)
        with Collector(folder) as collector:
            target.choose(target.resolve(data_dir=folder)._replace(endpoint=None))
            browser = Browser(collector.url)
            loading = seconds(lambda: browser.ask("/icon.svg"))
            times = [(name, measure(browser, path)) for name, path in pages(browser)]
            drawing = seconds(lambda: browser.ask("/label/draw", {"of": "a fast", "labeller": LABELLER}))
            count = st.sql("select count(*) from traces")[0][0].as_py()
    print(f"Drawing a round of traces to label took {drawing * 1000:,.0f} ms.")
    print(f"{count:,} traces. Loading the dashboard, once a process, took {loading * 1000:,.0f} ms.\n")
    print_table(
        ["Page", "First answer, ms", "Result, ms", "Complete, ms", "Again, ms"],
        ([name, *(f"{each * 1000:,.0f}" for each in took)] for name, took in times),
    )


if __name__ == "__main__":
    main()
