import hashlib
import random
from contextlib import closing

import pytest

import spantrial as st
from spantrial.client import service
from spantrial_collector.evaluation.monitors.operations import monitor_backlog
from spantrial_collector.evaluation.runs.engine import Worker
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.store.pruning.operations import prune
from testkit.collector import wait_until
from tests.support.monitors import (
    AGENT,
    OUTCOME,
    caught_up,
    counts,
    ended,
    monitor,
    now,
    traffic,
    verdicts,
)
from tests.support.otlp import agent_trace, span
from tests.support.store import command, store_spans

DAY = 86_400


def late_tool_error(trace, **more):
    return span(
        "refund", {attr.KIND: "tool", **more}, trace=trace, id=99, parent=1, start=now(), error="down"
    )


def test_a_session_waits_for_its_end_and_leaving_the_block_is_not_one():
    st.init(agent_name=AGENT, agent_version="v1", instrument=False)
    st.evals.attach(AGENT, rules=["no_errors"])
    answer = st.agent(lambda message: "done")
    for message in "ab":
        with st.conversation("c-1"):
            answer(message)
    answer("outside any session")
    assert counts(shown := caught_up()) == (3, 3, 1, 2, 0)
    assert "2 traces waiting: the conversation ends with st.end_conversation" in str(shown)
    st.end_conversation("c-1")
    assert counts(caught_up()) == (3, 3, 3, 0, 0)


def test_idleness_goes_by_the_collectors_clock(collector):
    st.evals.attach(AGENT, rules=["no_errors"])
    store_spans(agent_trace(1, session="behind", start=now() - DAY))
    store_spans(agent_trace(2, session="ahead", start=now() + DAY))
    assert counts(caught_up()) == (2, 2, 0, 2, 0)
    st.evals.attach(AGENT, rules=["no_errors"], idle_seconds=0.3)
    wait_until(lambda: monitor().scored == 2)


def test_spans_that_sat_in_the_spool_do_not_wait_again():
    st.evals.attach(AGENT, rules=["no_errors"])
    store_spans(
        agent_trace(1, session="old", start=now() - 7200) + agent_trace(2, session="live", start=now())
    )
    assert counts(caught_up()) == (2, 2, 1, 1, 0)


def test_a_slow_trace_waits_for_its_root_even_after_the_end_signal():
    calls = []

    def whole(trace):
        calls.append(len(trace.spans))
        return True

    st.evals.attach(AGENT, rules=[whole])
    *children, root = agent_trace(1, session="s", start=now())
    store_spans([*children, ended("s", now() + 1)])
    assert "some spans are missing" in str(caught_up())
    store_spans([root])
    assert counts(caught_up()) == (1, 1, 1, 0, 0)
    assert calls == [3]


def test_a_trace_whose_root_never_comes_is_scored_after_the_idle_time():
    st.evals.attach(AGENT, rules=["no_tool_errors"], idle_seconds=0.01)
    store_spans(agent_trace(1, start=now() + DAY)[:-1])
    wait_until(lambda: caught_up().scored == 1)


def test_a_late_span_replaces_the_verdict(either_way):
    st.evals.attach(AGENT, rules=["no_tool_errors"])
    store_spans([*agent_trace(1, session="s", start=now()), ended("s", now() + 5)])
    caught_up()
    assert verdicts() == [(1, "no_tool_errors", True)]
    store_spans([late_tool_error(1)])
    shown = caught_up()
    assert counts(shown) == (1, 1, 1, 0, 0)
    assert verdicts() == [(1, "no_tool_errors", False)]
    run = st.evals.get(shown.buckets[0].run_id)
    assert (run.matched, run.trace_count, run.traces_done) == (1, 1, 1)


@pytest.mark.parametrize("mode", ["on_session_end", "on_trace_end"])
def test_a_resumed_session_has_one_verdict_and_its_old_turns_are_not_judged_again(mode):
    judged = []

    def each_turn(trace):
        judged.append((trace.input, len(trace.history)))
        return True

    st.evals.attach(AGENT, rules=[each_turn, {"task_completion_rate": None}], trigger_mode=mode)
    start = now()
    store_spans([*agent_trace(1, input="a", session="s", outcome=False, start=start), ended("s", start + 5)])
    caught_up()
    store_spans(agent_trace(2, input="b", session="s", outcome=True, start=start + 10))
    if mode == "on_session_end":
        assert counts(caught_up()) == (2, 2, 1, 1, 0)
        store_spans([ended("s", start + 20)])
    assert counts(caught_up()) == (2, 2, 2, 0, 0)
    assert verdicts() == [(1, "each_turn", True), (2, "each_turn", True), (2, "task_completion_rate", True)]
    assert judged == [("a", 0), ("b", 1)]


def test_a_root_that_names_another_version_moves_the_trace():
    st.evals.attach(AGENT, rules=["no_errors"])
    store_spans(agent_trace(1, version=None)[:-1])
    assert "no agent_version" in str(caught_up())
    store_spans(agent_trace(1, version="v2")[-1:])
    assert [(b.agent_version, b.seen, b.scored) for b in caught_up().buckets if b.seen] == [("v2", 1, 1)]
    assert len(verdicts()) == 1


@pytest.mark.parametrize("seed", range(2))
def test_any_order_and_batching_gives_the_verdicts_of_a_plain_run(seed):
    chance = random.Random(seed)
    rules = ["no_tool_errors", {"sql": "turns < 3", "level": "session", "name": "short"}]
    st.evals.attach(AGENT, zero_configs=OUTCOME, rules=rules, sample_pct=100)
    spans = []
    for n in range(1, 40):
        session = chance.choice([None, *"abcdefgh"])
        spans += agent_trace(n, session=session, version=chance.choice("12"), outcome=chance.random() < 0.7)
        spans += [late_tool_error(n)] * (n % 5 == 0)
    spans += chance.sample(spans, 20)
    chance.shuffle(spans)
    st.evals.attach(AGENT, zero_configs=OUTCOME, rules=rules, idle_seconds=0.001)
    for start in range(0, len(spans), 40):
        store_spans(spans[start : start + 40])
        caught_up()
    wait_until(lambda: counts(caught_up()) == (39, 39, 39, 0, 0))
    watched = verdicts()
    st.evals.run({"agent_id": AGENT}, zero_configs=OUTCOME, rules=rules)
    assert verdicts() == sorted(watched * 2, key=lambda row: row[:2])


def test_sampling_hashes_the_session_id():
    st.evals.attach(AGENT, rules=["no_errors"], sample_pct=30)
    store_spans(each for n in range(1, 201) for each in agent_trace(n, session=f"s{n // 2}"))
    drawn = [
        n
        for n in range(1, 201)
        if int(hashlib.sha256(f"s{n // 2}".encode()).hexdigest()[:8], 16) < 0.3 * 2**32
    ]
    assert counts(shown := caught_up()) == (200, len(drawn), len(drawn), 0, 200 - len(drawn))
    assert [number for number, *_ in verdicts()] == drawn
    assert "outside the sample" in str(shown)


def test_pause_backfill_and_detach(either_way):
    traffic("v1", range(1, 6))
    attached = st.evals.attach(AGENT, zero_configs=OUTCOME)
    assert "a backfill takes in the 5 from before" in str(attached)
    traffic("v1", range(6, 9))
    st.evals.pause(attached)
    traffic("v1", range(9, 11))
    st.evals.unpause(AGENT)
    shown = caught_up()
    assert counts(shown) == (5, 3, 3, 0, 2)
    assert "2 traces skipped: the monitor was paused" in str(shown)
    assert counts(st.evals.backfill(AGENT, until="2020-01-01")) == (5, 3, 3, 0, 2)
    for _ in range(2):
        assert counts(st.evals.backfill(AGENT)) == (10, 10, 10, 0, 0)
    bucket = shown.buckets[0].run_id
    with pytest.raises(ValueError, match="belongs to a monitor"):
        st.evals.cancel(bucket)
    st.evals.detach(AGENT)
    assert st.evals.monitors() == []
    summary = st.evals.summary(bucket)
    assert (summary.run.status, summary.run.matched, summary.per_rule[0].passed) == ("completed", 10, 10)


def test_an_agent_that_turns_out_to_record_outcomes_is_judged_by_them_in_every_version():
    assert "No trace of support-agent has come" in str(st.evals.attach(AGENT, zero_configs=OUTCOME))
    traffic("v1", [1], passes=lambda n: None)
    assert caught_up().rules[0].runtime == "finished"
    traffic("v2", range(2, 10), passes=lambda n: False)
    assert caught_up().rules[0].runtime == "outcome"
    assert st.sql("select distinct runtime from verdicts")[0].to_pylist() == ["outcome"]
    assert [passed for *_, passed in verdicts()] == [None] + [False] * 8


def test_a_monitor_that_scores_nothing_says_why(collector):
    def never(trace):
        return None

    st.evals.attach(AGENT, rules=[never])
    traffic("v1", range(1, 4))
    wait_until(lambda: "never can run only in a collector started with --rules" in str(monitor()))
    assert "never gave no pass or fail in its latest 3 verdicts" in str(caught_up())


def test_only_its_agents_production_traffic_counts():
    st.evals.attach(AGENT, rules=["no_errors"], environment="prod")
    for environment in "prod", "staging":
        st.init(agent_name=AGENT, environment=environment, instrument=False)
        st.agent(lambda message: "done")("hello")
        st.agent(name="another")(lambda message: "done")("hello")
        with st.using(purpose="replay"):
            st.agent(lambda message: "done")("hello")
    assert counts(caught_up()) == (1, 1, 1, 0, 0)


def test_pruning_leaves_the_counts_consistent():
    st.evals.attach(AGENT, rules=["no_errors"])
    traffic("v1", [1, 2], user="gone")
    traffic("v1", [3])
    caught_up()
    service().call(prune, user="gone")
    traffic("v1", [4])
    assert counts(caught_up()) == (2, 2, 2, 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trigger_mode": "hourly"}, "on_session_end, on_trace_end"),
        ({"sample_pct": 0}, "above 0"),
        ({"idle_seconds": -1}, "idle_seconds"),
        ({"threshold": 3}, "0.03"),
        ({"webhook": "hooks/alert"}, "http://"),
        ({"rules": ["no_loops"]}, "other rules"),
        ({"rules": [{"sql": "no_such_column"}], "name": "second"}, "no_such_column"),
    ],
)
def test_bad_settings_are_refused(options, message):
    st.evals.attach(AGENT, rules=["no_errors"])
    with pytest.raises(st.SpantrialError, match=message):
        st.evals.attach(AGENT, **{"rules": ["no_errors"]} | options)
    assert len(st.evals.monitors()) == 1


def test_a_bucket_that_was_detached_unfinished_can_be_resumed():
    st.evals.attach(AGENT, rules=["no_errors"])
    traffic("v1", range(1, 4))
    [bucket] = monitor().buckets
    st.evals.detach(AGENT)
    assert st.evals.get(bucket.run_id).status == "cancelled"
    assert st.evals.resume(bucket.run_id).status == "completed"
    assert len(verdicts()) == 3


def test_a_failure_in_a_collector_that_has_gone_does_not_stop_scoring():
    st.evals.attach(AGENT, rules=["no_errors"])
    traffic("v1", [1])
    with service().hold() as held, held.database.transaction() as cursor:
        cursor.execute("update stored_monitors set problem = 'the disk was full'")
    assert "Scoring failed, and will be tried again: the disk was full" in str(monitor())
    assert counts(shown := caught_up()) == (1, 1, 1, 0, 0)
    assert shown.why == []


def test_a_worker_that_began_before_the_method_changed_saves_nothing():
    st.evals.attach(AGENT, zero_configs=OUTCOME)
    traffic("v1", [1], passes=lambda n: None)
    [before] = service().call(monitor_backlog, AGENT).buckets
    traffic("v1", range(2, 10), passes=lambda n: False)
    assert monitor().rules[0].runtime == "outcome"
    with closing(Worker(service(), before.rules, {})) as worker:
        worker.fill(before)
    caught_up()
    assert [passed for *_, passed in verdicts()] == [None] + [False] * 8


def test_drift_passes_over_a_version_that_was_pruned():
    st.evals.attach(AGENT, rules=["no_errors"])
    traffic("v1", range(1, 4))
    traffic("v2", range(4, 7))
    traffic("typo", [7], user="tester")
    assert st.evals.drift(AGENT).b.agent_version == "typo"
    service().call(prune, user="tester")
    result = st.evals.drift(AGENT)
    assert (result.a.agent_version, result.b.agent_version) == ("v1", "v2")


def test_editing_the_rules_scores_every_version_by_the_new_ones_and_keeps_the_rest():
    judged = []

    @st.rule
    def seen(trace):
        judged.append(trace.trace_id)
        return True

    never, always = ({"name": name, "sql": sql} for name, sql in (("never", "false"), ("always", "true")))
    st.evals.attach(AGENT, rules=[never, always, seen], trigger_mode="on_trace_end", threshold=0.1)
    for number, version in enumerate(("v1", "v1", "v2"), 1):
        store_spans(agent_trace(number, version=version))
    caught_up()
    edited = st.evals.edit_monitor(AGENT, rules=[seen, never, always | {"sql": "1 = 2"}], sample_pct=50)
    assert (edited.sample_pct, edited.threshold, edited.trigger_mode) == (50, 0.1, "on_trace_end")
    rates = [(rule.rule_name, rule.a_passed, rule.a_total) for rule in st.evals.drift(AGENT).per_rule]
    assert rates == [("seen", 2, 2), ("never", 0, 2), ("always", 0, 2)]
    assert len(judged) == 3
    assert command("monitors", "edit", AGENT, "--guard", "p95<=2s").exit_code == 0
    assert (len(monitor().rules), monitor().guards) == (3, ["p95<=2s"])
    assert "0 seen" in command("monitors", "edit", AGENT, "--tag", "plan=pro").output
    command("monitors", "edit", AGENT, "--no-tags")
    assert (monitor().tags, monitor().seen, monitor().guards) == (None, 3, ["p95<=2s"])
    with pytest.raises(ValueError, match="at least one rule"):
        st.evals.edit_monitor(AGENT, rules=[])
    with pytest.raises(ValueError, match="belongs to a monitor"):
        command("runs", monitor().buckets[0].run_id, "--delete")
