import asyncio
import importlib
import json
import queue
import shlex
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

import pytest

import spantrial as st
from testkit.collector import spantrial
from tests.support.otlp import span
from tests.support.store import store_spans

real_calls = []


@pytest.fixture(autouse=True)
def traced(request):
    if "either_way" in request.fixturenames:
        request.getfixturevalue("either_way")
    st.init(agent_name="shop", agent_version="v1", instrument=False)


@dataclass
class Order:
    number: int
    total: float
    placed: date


class OutOfStock(Exception):
    def __init__(self, item, shop):
        self.item, self.shop = item, shop

    def __str__(self):
        return f"no {self.item} in {self.shop}"


@st.tool
def look_up(number: int) -> Order:
    real_calls.append("look_up")
    return Order(number, 10.0 * number, date(2027, 1, 1))


@st.tool
def refund(number, amount):
    real_calls.append("refund")
    return {"refunded": amount}


@st.rule
def refunded(trace):
    return "Refunded" in (trace.output or "")


def good(message):
    order = look_up(int(message.split()[-1]))
    return f"Refunded {refund(order.number, amount=order.total)['refunded']} from {order.placed.year}"


def record(agent, inputs=("refund order 1",), rules=("no_errors",)):
    for text in inputs:
        st.agent(agent)(text)
    real_calls.clear()
    return st.evals.run({"agent_id": "shop"}, rules=list(rules))


def outputs(purpose):
    sql = "select output from traces where purpose = ? and name <> '' order by start_time"
    return st.sql(sql, [purpose])[0].to_pylist()


def test_a_planted_regression_is_found_and_no_tool_runs(either_way, tmp_path):
    def worse(message):
        order = look_up(int(message.split()[-1]))
        return "Please write to us." if order.number % 2 else good(message)

    def candidate(message):
        return worse(message) if int(message.split()[-1]) % 2 else good(message)

    st.evals.attach("shop", rules=["no_errors"])
    base = record(good, [f"refund order {n}" for n in range(1, 25)], [refunded])
    result = st.evals.replay(base, candidate, agent_version="v2")
    comparison = result.comparison
    assert real_calls == result.diverged == []
    assert (comparison.verdict, comparison.design) == ("regression", "paired")
    assert vars(comparison.coverage) == {"both": 24, "a_only": 0, "b_only": 0}
    assert {(f.first_difference.step, f.first_difference.aspect) for f in comparison.flips} == {(2, "step")}
    assert "first differs at step 2: calls refund" in str(result)

    assert st.evals.run({"agent_id": "shop"}, rules=["no_errors"]).matched == 24
    st.evals.pass_rates("shop")
    assert st.evals.monitors()[0].seen == 24

    again = result.recheck(trials=3)
    assert again.comparison.verdict == "regression"
    assert (again.run.trace_count, again.baseline.trace_count) == (36, 12)
    assert {(flip.b_passes, flip.b_trials) for flip in again.comparison.flips} == {(0, 3)}

    st.evals.to_tasks(result, tmp_path / "flips.yaml", flips_from=base)
    tasks = st.EvalSet.load(tmp_path / "flips.yaml")
    assert {task.input_data for task in tasks} == {f"refund order {n}" for n in range(1, 25, 2)}
    assert real_calls == []


@pytest.mark.parametrize("allow", [(), ("refund",), (refund,)])
def test_an_unrecorded_call_runs_only_if_allowed_and_is_counted_even_if_caught(allow):
    def generous(message):
        try:
            return refund(1, 999)
        except Exception:
            return "never mind"

    result = st.evals.replay(record(good), generous, "v2", allow=allow)
    assert real_calls == ["refund"] * len(allow)
    [diverged] = result.diverged
    assert ("ran for real" if allow else "was not run") in diverged.diverged
    marked = "select trace_id from spans where attributes ->> '$.\"spantrial.replay.diverged\"' is not null"
    assert st.sql(marked)[0].to_pylist() == [diverged.trace_id]
    assert "1 of 1 replayed trace diverged" in str(result)


def test_a_recheck_cannot_make_a_verdict_of_its_own():
    def coin(message):
        return "Refunded" if int(message) % 2 else "No."

    base = record(coin, list(map(str, range(24))), [refunded])
    answers = iter([*(coin(n + 1) for n in range(24)), *["No."] * 48])
    result = st.evals.replay(base, lambda message: next(answers), "v2")
    again = result.recheck(trials=2).comparison
    assert again.ci_upper < 0
    assert (result.comparison.delta, again.verdict, again.exit_code) == (0, "inconclusive", 2)


def test_an_allowed_tool_is_still_answered_from_the_recording():
    result = st.evals.replay(
        record(good), lambda message: [good(message), good(message)], "v2", allow=[refund]
    )
    assert real_calls == []
    assert "equal call elsewhere" in result.diverged[0].diverged


def test_threads_coroutines_generators_retrievers_and_errors():
    @st.tool
    async def quote(item):
        real_calls.append("quote")
        return 4.5

    @st.tool
    def pages(item):
        real_calls.append("pages")
        yield from ("one", "two")

    @st.retriever
    async def search(query):
        real_calls.append("search")
        yield {"text": "policy"}

    @st.tool
    def reserve(item):
        real_calls.append("reserve")
        raise OutOfStock(item, "Leeds") if item == "hat" else KeyError(item)

    jobs, answers = queue.Queue(), queue.Queue()
    old_thread = threading.Thread(
        target=lambda: [answers.put(job()) for job in iter(jobs.get, None)], daemon=True
    )
    old_thread.start()

    async def agent(message, ways=False):
        seen = [await quote(message), list(pages(message)), [each async for each in search(message)]]
        for item, kind in ("hat", OutOfStock), ("cap", KeyError):
            try:
                reserve(item)
            except kind as error:
                seen.append(str(error))
        with ThreadPoolExecutor() as pool:
            seen.append(pool.submit(refund, 1, 2).result())
        if ways:
            thread = threading.Thread(target=lambda: seen.append(refund(2, 3)))
            thread.start()
            thread.join()
            jobs.put(lambda: refund(3, 4))
            return [*seen, answers.get(timeout=30)]
        return [*seen, refund(2, 3), refund(3, 4)]

    async def candidate(message):
        return await agent(message, ways=True)

    asyncio.run(st.agent(agent)("hat"))
    real_calls.clear()
    result = st.evals.replay({"agent_id": "shop"}, candidate, "v2", rules=["no_errors"])
    jobs.put(None)
    assert real_calls == result.diverged == []
    assert outputs("replay") == outputs("production")
    assert "no hat in Leeds" in outputs("replay")[0]


def test_a_thread_that_outlives_the_replay_still_runs_no_tool():
    go, threads, refused = threading.Event(), [], []

    def later():
        go.wait()
        try:
            refund(7, 7)
        except st.Diverged as error:
            refused.append(error)

    def candidate(message):
        threads.append(threading.Thread(target=later))
        threads[0].start()

    st.evals.replay(record(good), candidate, "v2")
    st.shutdown()
    go.set()
    threads[0].join()
    assert (real_calls, len(refused)) == ([], 1)
    refund(7, 7)
    assert real_calls == ["refund"]


def test_no_tool_runs_with_tracing_off_or_in_a_span_block():
    def in_a_block(message):
        with st.span("wire_money", kind="tool"):
            real_calls.append("wire_money")

    def turns_it_off(message):
        st.init(enabled=False)
        return refund(5, 5)

    base = record(good)
    assert "wire_money" in st.evals.replay(base, in_a_block, "v2").diverged[0].diverged
    assert "refund" in st.evals.replay(base, turns_it_off, "v3").diverged[0].diverged
    with pytest.raises(st.SpantrialError, match="Tracing is turned off"):
        st.evals.replay(base, good, "v4")
    assert real_calls == []


@pytest.mark.parametrize("result", ["for Ada", "x " * 600_000, object()], ids=["masked", "cut", "object"])
def test_a_result_that_was_not_kept_is_not_passed_off_as_real(result):
    st.init(agent_name="shop", instrument=False, mask=lambda text: text.replace("Ada", "someone"))
    fetch, got = st.tool(name="fetch")(lambda key: result), []
    base = record(lambda message: fetch(message) and "ok")
    replayed = st.evals.replay(base, lambda message: got.append(fetch(message)), "v2")
    assert got == []
    assert "fetch has a recorded result that" in replayed.diverged[0].diverged


def test_a_masked_argument_still_matches():
    fetch = st.tool(name="fetch")(lambda api_key: "found")
    base = record(lambda message: fetch(api_key="hunter2"))
    assert st.evals.replay(base, lambda message: fetch(api_key="hunter2"), "v2").diverged == []


def test_content_that_was_not_captured_cannot_be_replayed():
    st.init(agent_name="shop", instrument=False, capture_content=False)
    with pytest.raises(st.SpantrialError, match="capture_content off"):
        st.evals.replay(record(good), good, "v2")


def test_conversations_pair_turn_by_turn_in_sessions_of_their_own():
    st.init(agent_name="shop", agent_version="v1", instrument=False, hash_key="only in production")
    memory, histories = {}, []
    note = st.tool(name="note")(lambda session_id, count: real_calls.append("note"))

    @st.agent
    def chat(session_id, message):
        with st.conversation(session_id):
            memory.setdefault(session_id, []).append(message)
            note(session_id, len(memory[session_id]))
            return " ".join(memory[session_id])

    def candidate(session_id, message, history):
        histories.append(len(history))
        return chat(session_id, message)

    for n in range(3):
        for message in f"hello {n}", "yes", "yes":
            chat(f"chat-{n}", message)
    st.init(agent_name="shop", instrument=False)
    real_calls.clear()
    base = st.evals.run({"agent_id": "shop"}, rules=[{"equals": "hello 1"}])
    result = st.evals.replay(base, candidate, "v2", concurrency=3)
    assert vars(result.comparison.coverage) == {"both": 9, "a_only": 0, "b_only": 0}
    assert sorted(outputs("replay")) == sorted(outputs("production"))
    assert sorted(histories) == [0] * 3 + [2] * 3 + [4] * 3
    assert real_calls == result.diverged == []
    assert len(memory["chat-0"]) == 3
    said = {tuple(turn.user for turn in task.recorded_turns) for task in st.evals.to_tasks(base)}
    assert said == {(f"hello {n}", "yes", "yes") for n in range(3)}


PAY_AGENT = """
import pay_tools

def send_payment(to): ...
def by_its_own(message): send_payment("Sam")
def by_attribute(message): pay_tools.send_payment("Sam")
def by_name(message): getattr(pay_tools, "send_" + "payment")("Sam")
def by_late_import(message):
    from pay_tools import send_payment
    send_payment("Sam")
"""


def test_a_tool_of_another_library_stops_the_replay_until_it_is_decorated(tmp_path, monkeypatch):
    root = {"openinference.span.kind": "AGENT", "input.value": "pay Sam", "spantrial.agent.id": "shop"}
    tool = {"openinference.span.kind": "TOOL", "tool.name": "send_payment", "input.value": '{"to": "Sam"}'}
    store_spans([span("agent", root), span("send_payment", tool | {"output.value": "paid"}, id=2, parent=1)])
    base = st.evals.run({"agent_id": "shop"}, rules=["no_errors"])
    with pytest.raises(st.SpantrialError, match=r"send_payment without @st\.tool"):
        st.evals.replay(base, lambda message: real_calls.append("send_payment"), "v2")
    real_calls.clear()
    send_payment = st.tool(name="send_payment")(lambda to: real_calls.append("send_payment"))
    with pytest.raises(st.SpantrialError, match=r"send_payment without @st\.tool"):  # not this agent's
        st.evals.replay(base, lambda message: real_calls.append("send_payment"), "v2")
    assert st.evals.replay(base, lambda message: send_payment("Sam"), "v2").diverged == real_calls == []
    assert outputs("replay") == ["paid"]

    (tmp_path / "pay_tools.py").write_text("import spantrial as st\n@st.tool\ndef send_payment(to): ...\n")
    (tmp_path / "pay_agent.py").write_text(PAY_AGENT)
    monkeypatch.syspath_prepend(tmp_path)
    agent = importlib.import_module("pay_agent")
    for candidate in agent.by_attribute, agent.by_name, agent.by_late_import:
        assert st.evals.replay(base, candidate, "v3").diverged == []
    with pytest.raises(st.SpantrialError, match=r"send_payment without @st\.tool"):
        st.evals.replay(base, agent.by_its_own, "v3")


def with_untraced_tool(tool, result="sent"):
    """An agent's own loop, in which only the model calls show the tool."""

    def agent(message):
        call = {"id": "c1", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        messages = [{"role": "user", "content": message}, {"role": "assistant", "tool_calls": [call]}]
        with st.span("ask", kind="llm", input=messages[:1]) as asking:
            asking.set_attribute("gen_ai.output.messages", json.dumps(messages[1:]))
        real_calls.append(tool)
        messages.append({"role": "tool", "tool_call_id": "c1", "content": result})
        with st.span("ask", kind="llm", input=messages if result else None) as asking:
            if not result:  # as OpenInference records Haystack
                for number, each in enumerate(messages):
                    asking.set_attribute(f"llm.input_messages.{number}.message.role", each["role"])
            return "Done"

    return agent


def test_a_recorded_tool_that_left_no_span_stops_the_replay_before_it_starts():
    agent = with_untraced_tool("send_sms")
    base = record(agent, rules=[{"equals": "Sent"}])
    with pytest.raises(st.SpantrialError, match=r"calls send_sms without @st\.tool"):
        st.evals.replay(base, agent, "v2")
    with pytest.raises(st.SpantrialError, match=r"calls send_sms without @st\.tool"):
        asyncio.run(st.EvaluationRunner(agent, ["no_errors"]).run(st.evals.to_tasks(base)))
    assert real_calls == []
    st.evals.replay(base, agent, "v2", allow=["send_sms"])
    assert real_calls == ["send_sms"]


@pytest.mark.parametrize("result", ["sent", None])
def test_a_new_tool_that_leaves_no_span_runs_only_once(result):
    base = record(lambda message: "Done", [f"text me {number}" for number in range(5)])
    with pytest.raises(st.SpantrialError, match="ran send_sms for real"):
        st.evals.replay(base, with_untraced_tool("send_sms", result), "v2")
    assert real_calls == ["send_sms"]


@pytest.mark.parametrize("result", ["Tool 'to_billing' not found", '{"assistant": "Billing"}'])
def test_a_made_up_tool_or_a_hand_off_does_not_stop_a_replay(result):
    agent = with_untraced_tool("to_billing", result)
    assert st.evals.replay(record(agent), agent, "v2").comparison.coverage.both == 1


@pytest.mark.parametrize("only_flips", [False, True])
def test_the_task_of_a_failed_conversation_is_its_opening_request(only_flips):
    agent = st.agent(lambda message: f"re: {message}", name="shop")
    for version in ("v1", "v2"):
        for n, greeting in enumerate([[], ["¡Hola!"], ["Hi there!"]]):
            with st.using(agent_version=version), st.conversation(f"{version}-{n}"), st.case(f"c{n}"):
                for message in [*greeting, f"refund voucher {n}", "thanks"]:
                    agent(message)
    solved = st.rule(lambda session: session.traces[0].agent_version == "v1", name="solved", level="session")
    a, b = (st.evals.run({"agent_id": "shop"}, agent_version=v, rules=[solved]) for v in ("v1", "v2"))
    tasks = sorted(st.evals.to_tasks(b, flips_from=a if only_flips else None), key=lambda task: task.task_id)
    assert [task.input_data for task in tasks] == [f"refund voucher {n}" for n in range(3)]
    assert [turn.user for turn in tasks[2].recorded_turns] == ["Hi there!", "refund voucher 2", "thanks"]
    assert (tasks[0].task_id[:3], tasks[0].tags) == ("c0-", ["solved"])
    assert tasks[0].metadata.get("baseline_output") == ("re: refund voucher 0" if only_flips else None)


def test_a_replay_takes_the_options_of_a_comparison():
    assert st.evals.replay(record(good), good, "v2", unmatched_tasks="exclude").comparison.flips == []


def test_replays_can_be_ranked():
    base = record(good, [f"refund order {n}" for n in range(1, 13)], [refunded])
    replays = [st.evals.replay(base, good, "same"), st.evals.replay(base, lambda message: "No.", "refuses")]
    ranking = st.evals.rank(base, replays)
    assert (set(ranking.contenders), ranking.standings[-1].verdict) == ({"v1", "same"}, "regression")


def test_a_guard_on_duration_counts_the_time_that_recorded_tools_took():
    slow = st.tool(name="slow")(lambda: time.sleep(0.02))
    base = record(lambda message: slow(), [f"order {n}" for n in range(8)])
    thrice = st.evals.replay(base, lambda message: [slow() for _ in range(3)], "v2", guards=["mean<=1s"])
    assert thrice.comparison.guards[0].b_value >= 60


def test_an_unknown_keyword_is_refused_before_any_turn():
    with pytest.raises(st.errors.InvalidInput, match=r"^There is no option 'treshold'; .* threshold, .*$"):
        st.evals.replay(record(good), good, "v2", treshold=0.1)
    assert outputs("replay") == []


def test_a_candidate_that_cannot_be_called_is_refused_before_any_turn():
    with pytest.raises(st.SpantrialError, match="missing a required argument: 'database'"):
        st.evals.replay(record(good), lambda message, database: None, "v2")
    assert outputs("replay") == []


def test_the_command_and_its_recheck(tmp_path):
    record(good, [f"refund order {n}" for n in range(1, 9)], [{"contains": "Refunded"}])
    (tmp_path / "candidate.py").write_text("def answer(message):\n    print('thinking')\n    return 'No.'\n")
    base = st.evals.list()[0].id
    command = ["replay", base, "candidate.py:answer", "--agent-version", "v2", "--format", "json"]
    done = spantrial(*command, "--guard", "error_rate<=50%", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["flips"][0]["first_difference"]["step"]) == (1, 1)
    again = json.loads(spantrial(*shlex.split(report["next_command"])[1:], cwd=tmp_path).stdout)
    assert [guard["guard"] for guard in again["guards"]] == ["error_rate<=50%"]
    assert again["b"]["sampled"] == 8 * 8
