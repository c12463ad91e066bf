import json
import time

import pytest

import spantrial as st
from tests.support.judge_server import judge_server, verdict


def traffic(version, count, turns=1, outcome=None):
    st.init(agent_name="shop", agent_version=version)

    @st.tool
    def find_order(number):
        return {"order": f"A-{number}", "total": 25}

    @st.agent
    def answer(message, number):
        order = find_order(number)
        if outcome and number % turns == turns - 1:
            st.outcome(outcome(number))
        return f"Order {order['order']} comes to $25."

    for number in range(count):
        with st.conversation(f"c{number // turns}"):
            answer(f"What is the total of order {number}?", number)


def rates(run):
    return {rule.rule_name: (rule.runtime, rule.pass_rate) for rule in st.evals.summary(run.id).per_rule}


def test_every_kind_of_rule_in_one_run(either_way, tmp_path):
    traffic("v1", 8, turns=2, outcome=lambda number: number == 1)
    (tmp_path / "r.yaml").write_text("- task_completion_rate\n- {name: two, sql: turns = 2, level: session}")

    @st.rule(level="session")
    async def looked_up(session):
        return all(trace.spans[-1].tool_arguments for trace in session.traces)

    def first(trace):
        return not trace.history

    rules = [looked_up, first, tmp_path / "r.yaml", "no_loops", st.rules.ToolCalled("find_order")]
    found = rates(st.evals.run(zero_configs=["hallucination", "sentiment"], rules=rules))
    assert found.pop("task_completion_rate") == ("outcome", 0.25)
    assert found.pop("first") == ("python", 0.5)
    assert [rate for _, rate in found.values()] == [1] * 6


def test_an_outcome_on_every_single_turn_trace_and_the_baselines_method(either_way):
    traffic("v1", 4, outcome=lambda number: number > 0)
    traffic("v2", 4)
    baseline = st.evals.run(agent_version="v1", zero_configs=["task_completion_rate"])
    assert rates(baseline) == {"task_completion_rate": ("outcome", 0.75)}
    alone = st.evals.run(agent_version="v2", zero_configs=["task_completion_rate"])
    assert rates(alone) == {"task_completion_rate": ("finished", 1)}
    assert "at most" in str(st.evals.summary(alone.id))
    after = st.evals.run(agent_version="v2", zero_configs=["task_completion_rate"], compare_with=baseline.id)
    assert {(v.runtime, v.status) for v in st.evals.verdicts(after.id)} == {("outcome", "unscored")}


def test_a_rule_that_misbehaves_costs_only_those_verdicts(either_way):
    traffic("v1", 50)

    @st.rule(timeout=0.3)
    def shaky(trace):
        if "A-7 " in trace.output:
            time.sleep(30)
        return float("nan") if "A-8 " in trace.output else 0.8

    run = st.evals.run(rules=[shaky])
    [summary] = st.evals.summary(run.id).per_rule
    assert (summary.errors, summary.avg_score) == (2, pytest.approx(0.8))


def test_a_judged_run_keeps_its_key_to_itself_and_a_rerun_is_free(either_way):
    pytest.importorskip("pydantic_ai")
    traffic("v1", 4)
    with judge_server(lambda transcript: verdict("order 3" not in transcript)) as server:
        judge = st.JudgeConfig("openai:small", base_url=server.url, api_key="sk-mine")
        options = {"zero_configs": ["task_completion_rate"], "rules": [{"rubric": "Polite."}], "judge": judge}
        first = st.evals.run(**options)
        assert set(rates(first).values()) == {("judge openai:small", 0.75)}
        assert rates(st.evals.run(**options, compare_with=first.id)) == rates(first)
    assert [headers["authorization"] for headers in server.headers] == ["Bearer sk-mine"] * 8
    assert "sk-mine" not in json.dumps(st.sql("from run_rules").to_pylist())
    assert len(st.sql("from traces")) == 4


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"tool_not_called": "send_smss"}, "did you mean send_sms?"),
        ({"tool_not_called": "SendSMS"}, "did you mean send_sms?"),
        ({"tool_not_called": "sned_sms", "level": "session"}, "did you mean send_sms?"),
        ({"tool_called": "get_usr"}, "did you mean get_user?"),
        ({"tool_called": "look_up"}, "they call get_user, search_v2, send_sms"),
        ({"tool_order": ["get_user", "send_message"]}, "a tool named send_message"),
        ({"tool_not_called": "set_user"}, None),
        ({"tool_not_called": "search_v1"}, None),
        ({"tool_not_called": "delete_user"}, None),
        ({"tool_called": "get_user"}, None),
    ],
)
def test_a_misspelt_tool_lets_nothing_pass(rule, said):
    @st.agent
    def answer(question):
        return [st.tool(name=name)(len)(question) for name in ("get_user", "search_v2", "send_sms")]

    for version in "v1", "v2":
        st.init(agent_name="shop", agent_version=version, instrument=False)
        for number in range(40):
            answer(f"{version} {number}")
    runs = [st.evals.run({"agent_id": "shop"}, agent_version=each, rules=[rule]) for each in ("v1", "v2")]
    comparison = st.evals.compare(*runs, threshold=0.2)
    assert comparison.exit_code == (2 if said else 0)
    assert (said or "") in comparison.per_rule[0].significance.reason
