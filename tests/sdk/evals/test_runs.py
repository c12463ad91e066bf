import gc
import math
import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

import spantrial as st
from spantrial.client import service
from spantrial_collector.evaluation.runs import creation, engine, pages
from spantrial_collector.evaluation.runs.lifecycle import end_run, get_run
from spantrial_collector.ingest.records import Batch
from spantrial_collector.store.service import Service
from testkit.collector import Collector
from tests.support.judge_server import judge_server
from tests.support.otlp import agent_trace, span, trace_id
from tests.support.store import store_spans, store_traces

AGENT = {"agent_id": "support-agent"}


@st.rule
def even(trace):
    return int(trace.trace_id, 16) % 2 == 0


def test_a_run_keeps_one_verdict_for_each_trace_and_rule(either_way):
    store_traces(20)
    run = st.evals.run(AGENT, rules=[even, "no_errors"], name="first", agent_version="v1")

    assert (run.status, run.trace_count, run.agent_version) == ("completed", 20, "v1")
    assert st.evals.get(run.id) == st.evals.get("first") == st.evals.list()[0] == run
    first, second = st.evals.summary(run.id).per_rule
    assert (first.rule_name, first.passed, first.failed, first.pass_rate) == ("even", 10, 10, 0.5)
    assert (second.rule_name, second.passed) == ("no_errors", 20)
    failed = st.evals.verdicts(run.id, passed=False)
    assert {verdict.trace_id for verdict in failed} == {trace_id(n) for n in range(1, 20, 2)}
    assert {(v.rule_name, v.runtime, v.status, v.score) for v in failed} == {("even", "python", "scored", 0)}
    assert len(st.evals.verdicts(run.id, limit=3)) == 3
    assert st.sql("select count(*) as n from verdicts").to_pylist() == [{"n": 40}]


def test_a_rule_sees_columns_spans_and_earlier_turns(either_way):
    store_spans([s for n in (1, 2, 3) for s in agent_trace(n, input=f"turn {n}", session="c")])
    seen = {}

    @st.rule
    def look(trace):
        earlier = [(turn.input, len(turn.spans)) for turn in trace.history]
        seen[trace.input] = trace.tools, trace.input_tokens, [s.kind for s in trace.spans], earlier

    st.evals.run({"trace_id": trace_id(3)}, rules=[look])
    assert seen == {
        "turn 3": (["lookup_order"], 100, ["agent", "tool", "llm"], [("turn 1", 3), ("turn 2", 3)])
    }


def test_an_outcome_counts_once_a_conversation_even_when_the_scope_cuts_it():
    store_spans([s for n in (1, 2, 3) for s in agent_trace(n, session="c", outcome=n == 3 or None)])
    whole = st.evals.run(AGENT, zero_configs=["task_completion_rate"])
    part = st.evals.run({"trace_id": [trace_id(1), trace_id(2)]}, compare_with=whole.id)

    assert [(v.trace_id, v.passed) for v in st.evals.verdicts(whole.id)] == [(trace_id(3), True)]
    assert [(v.trace_id, v.passed) for v in st.evals.verdicts(part.id)] == [(trace_id(2), True)]


def test_compare_with_reuses_the_method_of_the_baseline():
    store_traces(10, outcome=True)
    store_traces(10, first=11, version="v2")
    rules = {"zero_configs": ["task_completion_rate"]}
    a = st.evals.run(AGENT, agent_version="v1", **rules)
    alone = st.evals.run(AGENT, agent_version="v2", **rules)
    b = st.evals.run(AGENT, agent_version="v2", compare_with=a.id, **rules)

    assert b.rules == a.rules != alone.rules
    assert "at most 100.0%" in str(st.evals.summary(alone.id))
    assert math.isnan(st.evals.summary(b.id).per_rule[0].pass_rate)


def test_pages_never_split_a_conversation(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_TRACES", 4)
    store_spans([s for n in range(1, 31) for s in agent_trace(n, session=f"c{n % 6}")])

    @st.rule(level="session")
    def five_turns(session):
        return len(session.traces) == 5

    run = st.evals.run(AGENT, rules=[five_turns, even])
    assert [(rule.passed, rule.total) for rule in st.evals.summary(run.id).per_rule] == [(6, 6), (15, 30)]


def test_health_checks_and_replays_stay_out_of_a_run():
    store_traces(3)
    store_spans([span("GET /healthz", trace=50)])
    store_spans(
        [s._replace(attributes=s.attributes | {"spantrial.purpose": "replay"}) for s in agent_trace(60)]
    )
    assert st.evals.run(rules=[even]).trace_count == 3
    assert st.evals.run({"purpose": "replay"}, rules=[even]).trace_count == 1


def test_a_rule_can_query_the_store_while_its_run_goes_on():
    store_traces(2)

    @st.rule
    def asks(trace):
        return len(st.sql("from spans where trace_id = ?", [trace.trace_id])) == 3

    assert st.evals.summary(st.evals.run(AGENT, rules=[asks])).per_rule[0].passed == 2


def test_sql_rules(either_way):
    store_spans(
        [
            s
            for n in range(1, 7)
            for s in agent_trace(n, output=str(n) if n > 1 else "x", session=f"c{n // 2}")
        ]
    )
    rules = [
        st.rules.Sql("output::integer > 3 -- {not a placeholder}", name="big"),
        st.rules.Sql("try_cast(output as integer) / 5", name="score"),
        st.rules.Sql("turns = 2", name="pairs", level="session"),
    ]
    summary = st.evals.summary(st.evals.run(AGENT, rules=rules))
    counts = [(rule.passed, rule.failed, rule.unscored, rule.errors) for rule in summary.per_rule]
    assert counts == [(3, 2, 0, 1), (3, 1, 1, 1), (2, 2, 0, 0)]


def test_to_a_sql_rule_a_trace_outside_any_session_is_a_session_of_one_turn():
    store_traces(3)
    run = st.evals.run(AGENT, rules=[st.rules.Sql("turns = 1", name="single", level="session")])
    assert [verdict.passed for verdict in st.evals.verdicts(run.id)] == [True] * 3
    assert len(st.sql("from sessions")) == 0


@pytest.mark.parametrize(
    "expression",
    ["nope > 1", "output", "true; drop table stored_spans", "true) from traces --", "count(*) > 0",
     "(select count(*) from read_text('x')) > 0"],
)  # fmt: skip
def test_a_bad_sql_rule_is_refused_before_the_run_exists(expression):
    store_traces(1)
    with pytest.raises(st.SpantrialError, match="SQL rule 'bad'"):
        st.evals.run(AGENT, rules=[st.rules.Sql(expression, name="bad")])
    assert st.evals.list() == []


def test_a_cancelled_run_stops_and_can_be_resumed(either_way):
    store_traces(40)
    slow = threading.Event()
    slow.set()

    @st.rule
    def waits(trace):
        time.sleep(0.2 * slow.is_set())
        return True

    worker = threading.Thread(target=lambda: st.evals.run(AGENT, rules=[waits], name="slow"))
    worker.start()
    while not st.evals.list():
        time.sleep(0.05)
    with pytest.raises(TimeoutError):
        st.evals.wait("slow", timeout=0.1)
    assert st.evals.cancel("slow").status == "cancelled"
    worker.join()
    assert 0 < len(st.evals.verdicts("slow")) < 40

    slow.clear()
    assert st.evals.resume("slow", rules=[waits]).status == "completed"
    assert sorted(v.trace_id for v in st.evals.verdicts("slow")) == [trace_id(n) for n in range(1, 41)]


CRASHES = """
import os, sys, spantrial as st
from spantrial_collector.evaluation.runs import engine, pages
pages.PAGE_TRACES, engine.SAVE_EVERY_SECONDS = 10, 0

@st.rule
def flaky(trace):
    number = int(trace.trace_id, 16)
    if number == 25 and sys.argv[1] == "crash":
        os._exit(9)
    print(number)
    return float("nan") if number == 7 else True

st.evals.run(rules=[flaky], name="job") if sys.argv[1] == "crash" else st.evals.resume("job", rules=[flaky])
"""


def test_a_run_resumes_after_a_crash_without_repeating_stored_verdicts():
    store_traces(50)
    assert subprocess.run([sys.executable, "-c", CRASHES, "crash"], capture_output=True).returncode == 9
    resumed = subprocess.run([sys.executable, "-c", CRASHES, "resume"], capture_output=True, check=True)

    assert sorted(map(int, resumed.stdout.split())) == list(range(21, 51))
    [rule] = st.evals.summary("job").per_rule
    assert (rule.total, rule.errors, rule.avg_score) == (49, 1, 1.0)


def test_a_collector_applies_the_rules_that_it_was_started_with(tmp_path, data_dir):
    (tmp_path / "rules.py").write_text(
        "import os, spantrial as st\n@st.rule\n"
        "def where(trace): return st.Verdict(True, reason=str(os.getpid()))"
    )
    store_traces(3)
    with Collector(data_dir, "--rules", tmp_path / "rules.py") as collector:
        run = st.evals.run(AGENT, rules=["where"])
        assert run.in_collector
        [worker] = {verdict.reason for verdict in st.evals.verdicts(run.id)}
        assert psutil.Process(int(worker)).ppid() == collector.process.pid


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: st.evals.run(AGENT, zero_configs=["halucination"]), "task_completion_rate, hallucination"),
        (lambda: st.evals.run(AGENT, rules=["polite"]), "no_errors"),
        (lambda: st.evals.run(AGENT, agent_version="v9"), "agent_version 'v9'; the latest that exist: v1"),
        (lambda: st.evals.run({"agent_id": "nobody"}), "exist: support-agent"),
        (lambda: st.evals.run({"agent": "support-agent"}), "its keys are agent_id"),
        (lambda: st.evals.run({"time_range": {"start": "2040-01-01"}}), "run from 2026-09-21"),
        (lambda: st.evals.run({"time_range": {"start": "01/02/2027"}}), "like 2027-01-31"),
        (lambda: st.evals.run({"sample_pct": 0}), "above 0 and at most 100"),
        (lambda: st.evals.run({"sample_pct": 101}), "above 0 and at most 100"),
        (lambda: st.evals.run({"sample_pct": "ten"}), "above 0 and at most 100"),
        (lambda: st.evals.run({"sample_pct": 1e-6}), "none of the 3 traces"),
        (lambda: st.evals.run(AGENT, compare_with="run_0"), "(only)"),
        (lambda: st.evals.get("run_0"), "(only)"),
        (lambda: st.evals.compare("only", "run_0"), "(only)"),
        (lambda: st.evals.verdicts("only", rule="odd"), "its rules are even"),
    ],
)
def test_mistakes_get_one_line_that_says_what_is_valid(call, says):
    store_traces(3)
    st.evals.run(AGENT, rules=[even], name="only")
    with pytest.raises(st.SpantrialError) as raised:
        call()
    assert says in str(raised.value)
    assert "\n" not in str(raised.value)
    assert len(st.evals.list()) == 1


def test_errors_come_through_a_collector_unchanged(collector):
    with pytest.raises(LookupError, match="holds no agent traces"):
        st.evals.run(AGENT)


def test_a_scope_takes_any_collection_of_values():
    store_traces(3)
    for kind in tuple, set:
        assert st.evals.run({"trace_id": kind(map(trace_id, [1, 2]))}, rules=[even]).trace_count == 2


def test_traces_that_come_while_a_run_is_made_are_counted_in_its_scope(monkeypatch):
    def resolve_meanwhile(held, *arguments, resolve_method=creation.resolve_methods):
        held.writer.ingest(Batch(agent_trace(9)))
        return resolve_method(held, *arguments)

    monkeypatch.setattr(creation, "resolve_methods", resolve_meanwhile)
    store_traces(3)
    run = st.evals.run(AGENT, rules=[even])
    assert run.matched == run.trace_count == 4


def test_a_run_that_lacks_verdicts_cannot_be_completed():
    store_traces(3)
    run = service().call(creation.create_run, AGENT, ["no_errors"])
    assert service().call(end_run, run.id, "completed").status == "running"


def test_a_collectors_own_run_is_not_taken_for_dead_during_a_long_step(tmp_path):
    go_on = threading.Event()
    rule = st.rule(lambda trace: go_on.wait(20), name="slow")
    with closing(Service(tmp_path, resident=True, rules={"slow": rule})) as held:
        held.writer.ingest(Batch(agent_trace()))
        run = creation.create_run(held, AGENT, ["slow"])
        with held.database.write_lock:  # as a rewrite or a long SQL rule keeps the worker from reporting
            with held.database.transaction() as cursor:
                cursor.execute("update stored_runs set heartbeat_at = now() - interval 1 minute")
            status = get_run(held, run.id).status
        go_on.set()
    assert status == "running"


def test_a_sql_rule_that_passes_the_time_limit_is_named_and_not_tried_twice(monkeypatch):
    monkeypatch.setenv("SPANTRIAL_QUERY_SECONDS", "1")
    store_traces(1)
    endless = st.rules.Sql("span_count < (select sum(range) from range(1000000000000))", name="endless")
    with pytest.raises(st.SpantrialError, match="SQL rule 'endless': The query passed its time limit"):
        st.evals.run(AGENT, rules=[endless])


def test_deleting_a_run_leaves_its_traces_and_the_other_runs():
    store_traces(3)
    first = st.evals.run(rules=["no_errors"], name="first")
    second = st.evals.run(compare_with=first)
    st.evals.delete("first")
    assert [(run.id, run.compare_with) for run in st.evals.list()] == [(second.id, None)]
    counts = "select (select count(*) from traces), (select count(*) from verdicts)"
    assert [column[0].as_py() for column in st.sql(counts).columns] == [3, 3]


def test_sql_rules_give_together_what_they_give_alone():
    store_spans([s for n in range(1, 7) for s in agent_trace(n, output=str(n), session=f"c{n // 2}")])
    rules = [
        st.rules.Sql("output::integer > 3", name="big"),
        st.rules.Sql("nullif(output::integer, 2) / 5", name="score", threshold=0.9),
        st.rules.Sql("turns = 2", name="pairs", level="session"),
        st.rules.Sql("turns / 2", name="length", level="session", threshold=0.6),
    ]

    def verdicts(rules):
        return sorted(map(repr, st.evals.verdicts(st.evals.run(AGENT, rules=rules))))

    assert len(together := verdicts(rules)) == 20
    assert together == sorted(verdict for rule in rules for verdict in verdicts([rule]))


def test_a_run_leaves_the_garbage_collector_as_it_was():
    store_traces(1)
    before = gc.get_threshold()
    st.evals.run(rules=["no_errors"])
    assert gc.get_threshold() == before


def test_a_judge_is_not_asked_again_what_an_unsaved_page_has_asked(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_TRACES", 2)
    monkeypatch.setattr(engine, "SAVE_EVERY_SECONDS", math.inf)
    store_spans([s for n in range(1, 7) for s in agent_trace(n, input="Where is my order?")])
    with judge_server() as server:
        judge = st.JudgeConfig("openai:gpt-4o", base_url=server.url)
        run = st.evals.run(rules=[st.rules.Sentiment(judge=judge)])
    assert (len(st.evals.verdicts(run)), len(server.requests)) == (6, 1)
