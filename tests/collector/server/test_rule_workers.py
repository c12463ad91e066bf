"""A collector's Python rules run in worker processes."""

import psutil
import pytest

import spantrial as st
from spantrial.client import service
from spantrial_collector.evaluation.monitors import admission
from spantrial_collector.evaluation.runs import engine, pages
from spantrial_collector.evaluation.runs.rule_processes import RuleProcesses
from spantrial_collector.evaluation.runs.rule_tasks import judge_turns
from spantrial_collector.store.processes import WorkerProcess
from spantrial_collector.store.pruning.operations import prune
from testkit.collector import Collector
from tests.support.monitors import AGENT, traffic
from tests.support.otlp import agent_trace
from tests.support.sending import column, get, metric, value, wait_until
from tests.support.store import store_spans, store_traces

RULES = """
import ctypes, os, re, threading
import spantrial as st
from limits import LONGEST

unsendable = threading.Lock()

@st.rule(timeout=0.2)
def fragile(trace):
    print("a rule may print")
    if trace.input == "crash":
        ctypes.string_at(0)
    if trace.input == "exit":
        os._exit(3)
    if trace.input == "runaway":
        re.fullmatch(r"(\\w+\\s?)+", "a" * 60 + "!")
    return True

@st.rule
async def short(trace):
    return st.Verdict(len(trace.spans) <= LONGEST, reason=str(os.getpid()))

@st.rule(timeout=600)
def stuck(trace):
    open(os.environ["STUCK"], "w").write(str(os.getpid()))
    re.fullmatch(r"(\\w+\\s?)+", "a" * 60 + "!")
"""


@pytest.fixture
def served(tmp_path, data_dir, monkeypatch):
    (tmp_path / "limits.py").write_text("LONGEST = 3\n")
    (tmp_path / "rules.py").write_text(RULES)
    monkeypatch.setenv("STUCK", str(tmp_path / "stuck"))
    with (
        (tmp_path / "log").open("w") as log,
        Collector(data_dir, "--rules", tmp_path / "rules.py", "--workers", 1, stderr=log) as collector,
    ):
        monkeypatch.setenv("SPANTRIAL_ENDPOINT", collector.url)
        yield collector


def test_a_crash_or_a_runaway_pattern_costs_one_verdict_once(served, tmp_path):
    (tmp_path / "limits.py").write_text("LONGEST = 0\n")  # workers still get the code that was loaded
    (tmp_path / "rules.py").write_text("half a deployment")
    st.evals.attach(AGENT, rules=["fragile", "short", "no_errors"])
    inputs = ["fine", "crash", "fine", "runaway", "exit", "fine"]
    store_spans(span for n, text in enumerate(inputs, 1) for span in agent_trace(n, input=text))
    wait_until(lambda: get(served, "/healthz").status == 200 and value("select count(*) from verdicts") == 18)
    errors = "from verdicts join traces using (trace_id) where passed is not true"
    assert sorted(column(f"select [input, rule_name, reason] {errors}")) == [
        ["crash", "fragile", "the rule ended its process (killed by SIGSEGV)"],
        ["exit", "fragile", "the rule ended its process (exit code 3)"],
        ["runaway", "fragile", "TimeoutError: timed out after 0.2 s"],
    ]
    assert (tmp_path / "log").read_text().count("Rule 'fragile' cost a worker, and one verdict") == 3
    assert str(served.process.pid) not in column("select reason from verdicts")
    wait_until(lambda: st.evals.monitors()[0].waiting == 0)


def test_a_stuck_rule_holds_up_no_other_run_and_ends_with_its_run_or_its_collector(served, tmp_path):
    def start_stuck():
        (tmp_path / "stuck").write_text("")
        run = st.evals.run(rules=["stuck"])
        wait_until((tmp_path / "stuck").read_text)
        return run, psutil.Process(int((tmp_path / "stuck").read_text()))

    store_traces(3)
    run, worker = start_stuck()
    assert st.evals.summary(st.evals.run(rules=["short"])).per_rule[0].passed == 3
    st.evals.cancel(run)
    wait_until(lambda: not worker.is_running())
    assert not st.evals.verdicts(run)

    _, worker = start_stuck()
    served.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_monitor_whose_rule_was_edited_says_what_to_do(served, tmp_path):
    def short(trace):  # as it was before the collector's restart
        return True

    st.evals.attach(AGENT, rules=[short])
    store_spans(span for n in (1, 2, 3) for span in agent_trace(n, user=f"u{n}"))
    wait_until(lambda: metric(served, "monitor_traces_waiting") == 3)
    service().call(prune, user="u2")
    why = "the collector's short is not what the monitor was attached with"
    assert f"2 traces waiting: {why}" in str(st.evals.monitors()[0])
    wait_until(lambda: f"Monitor '{AGENT}' is not scoring: {why}" in (tmp_path / "log").read_text())

    st.evals.edit_monitor(AGENT, rules=["short"])
    wait_until(lambda: metric(served, "monitor_traces_waiting") == 0)
    assert st.evals.monitors()[0].scored == 2


def test_a_version_for_each_trace_is_taken_in_by_short_steps(monkeypatch):
    steps, move = [], admission.move_due

    def counted(cursor, monitor, standing):
        steps.append(cursor.execute("select count(distinct run) from due").fetchone()[0])
        move(cursor, monitor, standing)

    monkeypatch.setattr(admission, "move_due", counted)
    st.evals.attach(AGENT, rules=["no_errors"])
    for number in range(1, 26):
        traffic(f"build-{number}", [number])
    st.evals.pass_rates(AGENT)
    [monitor] = st.evals.monitors()
    assert (monitor.scored, len(monitor.buckets)) == (25, 25)
    assert steps == [8, 8, 8, 1]


def test_built_in_rules_give_the_same_verdicts_in_workers_and_a_small_run_starts_none(monkeypatch):
    def judged(workers):
        monkeypatch.setenv("SPANTRIAL_WORKERS", workers)
        run = st.evals.run(rules=["hallucination", "sentiment", "task_completion_rate", in_the_caller])
        assert run.status == "completed"
        return st.sql("select * exclude (run_id) from verdicts where run_id = ? order by all", [run.id])

    def in_the_caller(trace):
        seen.add(trace.trace_id)
        return True

    def counted(process, function, *arguments, **options):
        calls.append(function)
        return stream(process, function, *arguments, **options)

    def once_started(processes, _):
        processes._pool.warm_up()
        wait_until(lambda: processes._pool.has_idle)
        return True

    seen, calls, stream = set(), [], WorkerProcess.stream
    monkeypatch.setattr(WorkerProcess, "stream", counted)
    store_spans(
        s for n in range(1, 601) for s in agent_trace(n, session=f"c{n // 4}", output=f"It costs ${n}.")
    )
    monkeypatch.setenv("SPANTRIAL_WORKERS", "2")
    assert st.evals.run({"sample_pct": 20}).status == "completed" and not calls

    monkeypatch.setattr(pages, "PAGE_TRACES", 100)
    expected = judged("0")
    monkeypatch.setattr(RuleProcesses, "_is_worth_it", once_started)
    seen.clear()
    assert judged("2").equals(expected) and len(seen) == 600
    assert calls.count(judge_turns) > 5


def test_a_run_that_is_cancelled_while_workers_judge_keeps_its_verdicts_and_resumes(monkeypatch):
    def once_started(processes, _):
        processes._pool.warm_up()
        wait_until(lambda: processes._pool.has_idle)
        return True

    def cancel_at_the_fourth_page(service, run, start):
        if start == 300:
            with service.database.transaction() as cursor:
                cursor.execute("update stored_runs set status = 'cancelled'")
        return pages.read_page(service, run, start)

    store_spans(s for n in range(1, 901) for s in agent_trace(n))
    monkeypatch.setenv("SPANTRIAL_WORKERS", "2")
    monkeypatch.setattr(pages, "PAGE_TRACES", 100)
    monkeypatch.setattr(RuleProcesses, "_is_worth_it", once_started)
    with monkeypatch.context() as patch:
        patch.setattr(engine, "read_page", cancel_at_the_fourth_page)
        run = st.evals.run(rules=["sentiment"])
    assert run.status == "cancelled" and 200 <= value("select count(*) from verdicts") <= 400
    assert st.evals.resume(run.id).status == "completed"
    assert (
        value("select count(distinct trace_id) from verdicts")
        == value("select count(*) from verdicts")
        == 900
    )
