import json

import pytest

import spantrial as st
from spantrial_collector.ingest import attributes as attr
from testkit.collector import Collector, spantrial, wait_until
from tests.support.judge_server import judge_server, verdict
from tests.support.monitors import AGENT, OUTCOME, Webhook, counts, ended, monitor, traffic
from tests.support.otlp import agent_trace, span
from tests.support.store import store_spans

RULES = """
import spantrial as st

@st.rule
def resolved(trace):
    return trace.outcome
"""


def sessions(version, numbers, fails_every):
    for n in numbers:
        fields = {"version": version, "session": f"s{n}", "input": f"private words {n}"}
        yield from agent_trace(n, outcome=n % fails_every > 0, **fields)
        yield ended(f"s{n}", 10 * n + 5)


def test_a_worse_release_calls_the_webhook_once_and_a_restart_changes_no_count(tmp_path, monkeypatch):
    (tmp_path / "rules.py").write_text(RULES)
    with Collector(tmp_path / "served", "--rules", tmp_path / "rules.py") as collector, Webhook(500) as hook:
        monkeypatch.setenv("SPANTRIAL_ENDPOINT", collector.url)
        attached = st.evals.attach(AGENT, rules=["resolved"], webhook=f"{hook.url}/secret-path")
        assert attached.in_collector
        assert "secret-path" not in str(vars(attached))
        store_spans(sessions("v1", range(1, 401), 20))
        wait_until(lambda: monitor().scored == 400)
        store_spans(sessions("v2", range(401, 411), 2))
        assert st.evals.drift(AGENT).drift == "wait"
        store_spans(sessions("v2", range(411, 601), 2))
        collector.kill()
        collector.start()
        store_spans(sessions("v2", range(550, 801), 2))  # some are sent twice
        wait_until(lambda: hook.accepted)

        result = st.evals.drift(AGENT)
        assert (result.drift, result.exit_code) == ("worse", 1)
        assert (result.a.received, result.b.received, result.b.sessions) == (400, 400, 400)
        assert (result.per_rule[0].a_passed, result.per_rule[0].b_passed) == (380, 200)
        assert {measure.name for measure in result.measures} == {"duration", "tokens", "cost", "error_rate"}
        collector.stop()
        collector.start()
        assert counts(monitor()) == (800, 800, 800, 0, 0)
        store_spans(sessions("v2", range(801, 821), 2))
        wait_until(lambda: monitor().scored == 820)
        collector.stop()

    [alert] = hook.accepted
    assert (alert["a"]["agent_version"], alert["b"]["agent_version"]) == ("v1", "v2")
    assert alert["rules"][0]["ci_upper"] < 0
    assert {key for key, _ in hook.received} == {alert["id"]}
    assert "private words" not in str(hook.received)


def test_a_judge_in_the_collector_has_one_spending_cap_for_all_its_rounds(tmp_path, monkeypatch):
    pytest.importorskip("pydantic_ai")
    with judge_server(lambda transcript: verdict()) as server:
        judge = (
            f"st.JudgeConfig('openai:gpt-4o', base_url={server.url!r}, api_key='sk-test', max_cost_usd=0.002)"
        )
        (tmp_path / "rules.py").write_text(
            f"import spantrial as st\npolite = st.rules.Rubric('Polite.', name='polite', judge={judge})"
        )
        with Collector(tmp_path / "served", "--rules", tmp_path / "rules.py") as collector:
            monkeypatch.setenv("SPANTRIAL_ENDPOINT", collector.url)
            assert st.evals.attach(AGENT, rules=["polite"]).in_collector
            traffic("v1", range(1, 30))
            wait_until(lambda: monitor().scored == 29)
            asked = len(server.requests)
            traffic("v1", range(30, 40))
            wait_until(lambda: monitor().scored == 39)
            assert 0 < asked == len(server.requests) < 29
            assert "spending cap" in str(monitor())


def test_embedded_the_webhook_is_called_when_drift_is_asked_for():
    with Webhook(503) as hook:
        st.evals.attach(AGENT, zero_configs=OUTCOME, webhook=hook.url)
        traffic("v1", range(1, 300))
        traffic("v2", range(300, 600), passes=lambda n: n % 2 == 0)
        assert "The webhook failed (status 503); it will be tried again." in st.evals.drift(AGENT).notes
        wait_until(lambda: st.evals.drift(AGENT) and hook.accepted)
        assert "webhook" not in str(st.evals.drift(AGENT))
    assert len(hook.received) == 2


@pytest.mark.parametrize(
    ("serving", "pair"),
    [
        (["v1"] * 30 + ["v2", "v1"] * 20, ("v1", "v2")),
        (["v2", "v1"] * 20, ("v1", "v2")),
        (["v1"] * 30 + ["v2"] * 30 + ["v1"] * 30, ("v1", "v2")),
        (["v1"] * 30 + ["v2"] * 90 + ["v1"] * 30 + ["v3"] * 5, ("v1", "v3")),
        (["v1"] * 30 + ["v2"] * 30 + ["v1", "v3", "v1", "v3"], ("v2", "v3")),
        (["zeta"] * 3 + ["alpha"] * 3 + [None], ("zeta", "alpha")),
    ],
    ids=["canary", "split from the start", "rollback", "release after a rollback", "straggler", "names"],
)
def test_the_two_latest_versions(serving, pair):
    st.evals.attach(AGENT, rules=["no_errors"])
    store_spans(each for n, version in enumerate(serving, 1) for each in agent_trace(n, version=version))
    result = st.evals.drift(AGENT)
    assert (result.a.agent_version, result.b.agent_version) == pair


def test_drift_says_what_it_lacks():
    with pytest.raises(LookupError, match="attach one"):
        st.evals.drift(AGENT)
    st.evals.attach(AGENT, rules=["no_errors"])
    traffic("v1", [1])
    with pytest.raises(LookupError, match="needs two versions, and support-agent has seen: v1"):
        st.evals.drift(AGENT)
    with pytest.raises(LookupError, match="has not seen version 'v9'"):
        st.evals.drift(AGENT, "v1", "v9")


def test_evidence_and_a_shift_in_the_mix():
    st.evals.attach(AGENT, zero_configs=OUTCOME, sample_pct=90)
    for version, first, hard in ("v1", 1, 200), ("v2", 1001, 700):
        traffic(version, range(first, first + hard), passes=lambda n: n % 2 == 0, user="hard")
        traffic(version, range(first + hard, first + 1000), passes=lambda n: n % 20 > 0, user="easy")
    dropped = {attr.SIGNAL: attr.SPANS_DROPPED, attr.AGENT_ID: AGENT, attr.AGENT_VERSION: "v2"}
    store_spans([span("dropped", dropped | {attr.SIGNAL_COUNT: 3}, trace=9999)])
    result = st.evals.drift(AGENT, by="user_id")
    [rule] = result.per_rule
    assert rule.significance.ci_upper < 0
    assert rule.adjusted.ci_lower < 0 < rule.adjusted.ci_upper
    assert (result.b.received, result.a.dropped_spans, result.b.dropped_spans) == (1000, 0, 3)
    assert result.b.sampled == monitor().buckets[1].scored < 1000
    assert any("ran at different times" in note for note in result.notes)


def test_a_day_without_traffic_is_a_gap():
    st.evals.attach(AGENT, zero_configs=OUTCOME)
    traffic("v1", [1, 2], passes=lambda n: n == 1, start=0)
    traffic("v1", [3], start=2 * 86_400)
    traffic("v1", [4], passes=lambda n: None, start=2 * 86_400, error="crashed")
    rates = st.evals.pass_rates(AGENT)
    assert rates["pass_rate"].to_pylist() == [0.5, None, 0.5]
    assert rates["scored"].to_pylist() == [2, 0, 2]
    assert st.evals.pass_rates(AGENT, periods=1).num_rows == 1


def test_the_commands(tmp_path):
    (rules := tmp_path / "rules.py").write_text(RULES)
    traffic("v1", range(1, 300))
    assert "299 scored" in spantrial("monitors", "attach", AGENT, "--rules", rules, "--backfill").stdout
    traffic("v2", range(300, 600), passes=lambda n: n % 2 == 0)
    rules = rules.rename(tmp_path / "moved.py")
    without = spantrial("drift", AGENT)
    assert (without.returncode, "does not have" in without.stdout) == (2, True)
    drifted = spantrial("drift", AGENT, "--rules", rules, "--format", "json")
    assert (drifted.returncode, json.loads(drifted.stdout)["drift"]) == (1, "worse")
    assert json.loads(spantrial("monitors", "list", "--format", "json").stdout)[0]["scored"] == 599


def test_a_webhook_that_no_collector_would_call_is_pointed_out(caplog):
    assert "No alert will come" not in str(st.evals.attach(AGENT))
    with Webhook() as hook:
        assert "No alert will come" in str(st.evals.attach(AGENT, webhook=hook.url))
    assert "start `spantrial serve`" in caplog.text
