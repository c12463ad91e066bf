"""A replay that can judge a fix: stubs for new calls, and someone to answer new questions."""

import asyncio
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import spantrial as st
from testkit.off_script import conversations, off_script_shares
from tests.support.fake_models import FakeModels
from tests.support.judge_server import judge_server
from tests.support.store import command

real_calls = []


@pytest.fixture(autouse=True)
def traced():
    st.init(agent_name="shop", agent_version="v1", instrument=False)


@dataclass
class Receipt:
    status: str


@st.tool
def refund(order, method="card") -> Receipt:
    real_calls.append("refund")
    return Receipt("refunded" if method == "gift_card" or int(order) % 5 in (1, 2, 3) else "declined")


def by_card(message):
    return refund(message).status


def by_gift_card(message):
    return refund(message, "gift_card").status


def record(agent=by_card, count=30, rules=({"contains": "refunded"},)):
    for number in range(count):
        st.agent(agent)(str(number))
    real_calls.clear()
    return st.evals.run({"agent_id": "shop"}, rules=rules)


def outputs():
    return st.sql("select output from traces where purpose = 'replay' order by start_time")[0].to_pylist()


def test_a_fixed_argument_is_no_regression_and_the_printed_stub_judges_it(tmp_path, monkeypatch):
    base = record()
    result = st.evals.replay(base, by_gift_card, "fixed")
    assert (result.comparison.exit_code, result.comparison.b.errored, result.comparison.flips) == (2, 30, [])
    [line] = [line.strip() for line in str(result).splitlines() if line.strip().startswith("stubs=")]
    assert line == "stubs={'refund': lambda order, method=None: {'status': 'refunded'}}"

    pasted = eval(f"st.evals.replay(base, by_gift_card, 'fixed', {line})")
    assert (pasted.comparison.verdict, pasted.comparison.delta) == ("improvement", pytest.approx(0.4))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stubs.py").write_text(line)
    done = command("replay", base.id, f"{__name__}:by_gift_card", "--version", "fixed", "--stubs", "stubs.py")
    assert "Verdict: improvement" in done.stdout.replace("IMPROVEMENT", "improvement")
    assert real_calls == []


@pytest.mark.parametrize(("diverging", "broken", "exit_code"), [(1, 30, 1), (14, 0, 2)])
def test_divergence_undoes_only_a_verdict_that_it_could_decide(diverging, broken, exit_code):
    def candidate(message):
        number = int(message)
        return (
            by_card(message)
            if number < diverging
            else "no"
            if number >= 40 - broken
            else by_gift_card(message)
        )

    assert st.evals.replay(record(by_gift_card, 40), candidate, "v2").comparison.exit_code == exit_code


def test_stubs_answer_every_sort_of_tool_wherever_it_is_called():
    class Bank:
        @st.tool(name="wire-money")
        def wire(self, amount):
            real_calls.append("wire")

    @st.tool
    async def quote(item):
        real_calls.append("quote")

    @st.tool
    async def tax(item):
        real_calls.append("tax")

    @st.retriever
    async def search(query):
        real_calls.append("search")
        yield

    @st.tool
    def reserve(item):
        real_calls.append("reserve")

    @st.agent
    def specialist(item):
        with pytest.raises(KeyError):
            reserve(item)
        return Bank().wire(5)

    async def async_stub(item):
        return f"{item}: 4"

    async def candidate(message):
        with ThreadPoolExecutor() as pool:
            in_thread = pool.submit(by_gift_card, message).result()
        found = [chunk async for chunk in search("policy")]
        return [
            await quote("hat"),
            await tax("hat"),
            found,
            await asyncio.to_thread(specialist, "hat"),
            in_thread,
        ]

    stubs = {
        quote: async_stub,
        "tax": lambda item: 1,
        "search": ["a", "b"],
        "reserve": KeyError("hat"),
        Bank.wire: lambda amount: amount + 1,
        "refund": lambda order, method: Receipt(method),
    }
    result = st.evals.replay(record(count=2), candidate, "v2", stubs=stubs, concurrency=2)
    assert list(map(json.loads, outputs())) == [["hat: 4", 1, ["a", "b"], 6, "gift_card"]] * 2
    assert (real_calls, result.comparison.b.errored) == ([], 0)


async def awaits(order, method): ...


@pytest.mark.parametrize(
    ("stub", "why"),
    [(refund, "is the tool itself"), (lambda: 1, "does not take the tool's arguments"), (awaits, "is async")],
)
def test_a_stub_that_cannot_stand_in_is_named_and_is_no_failure_of_the_agent(stub, why):
    result = st.evals.replay(record(count=1), by_gift_card, "v2", stubs={"refund": stub})
    assert f"the stub of refund {why}" in str(result)
    assert (real_calls, result.comparison.b.errored, result.comparison.b.crashed) == ([], 1, 0)


def test_a_call_whose_recorded_results_differ_is_not_guessed():
    states = iter(["open", "closed"])
    status = st.tool(name="status")(lambda order: next(states))
    base = record(lambda message: status(message) + status(message), 1)
    thrice = st.evals.replay(base, lambda message: [status(message) for _ in range(3)], "v2")
    assert (thrice.comparison.b.errored, outputs()) == (1, ['["open","closed","closed"]'])


def test_a_tool_in_another_process_is_refused():
    def candidate(message):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(by_gift_card, message).result()

    result = st.evals.replay(record(count=1), candidate, "v2")
    assert "refund was called in another process" in result.diverged[0].diverged
    assert result.comparison.b.errored == 1


def test_undecorated_tools_of_frameworks_do_not_run(monkeypatch):
    import agents
    from langchain_core.tools import tool

    def weather(city: str) -> str:
        """The weather in a city."""
        real_calls.append("weather")
        return "real"

    chained = tool(weather)
    helper = agents.Agent(
        "helper", tools=[agents.function_tool(weather)], tool_use_behavior="stop_on_first_tool"
    )

    async def with_langchain(message):
        return chained.invoke({"city": "Paris"}) + await chained.ainvoke({"city": "!"})

    async def with_openai_agents(message):
        config = agents.RunConfig(
            tracing_disabled=True, model_provider=agents.OpenAIProvider(**models.client)
        )
        return (await agents.Runner.run(helper, message, run_config=config)).final_output

    base = record(count=1)
    with FakeModels() as models:
        models.client = {"base_url": f"{models.url}/v1", "api_key": "none"}
        for candidate in with_langchain, with_openai_agents:
            refused = st.evals.replay(base, candidate, "v2")
            assert "weather has no recording" in refused.diverged[0].diverged
            st.evals.replay(base, candidate, "v3", stubs={"weather": lambda city: city})
    assert (real_calls, outputs()[1::2]) == ([], ["Paris!", "Paris"])
    assert chained.invoke({"city": "Paris"}) == "real"


@st.rule(level="session")
def solved(session):
    return "refund" in session.tools


def record_chats(count=30):
    @st.agent
    def chat(messages):
        said = messages[-1]["content"]
        return by_card(said) if said.isdigit() else "You are welcome. Is there anything else?"

    for number in range(count):
        with st.conversation(f"c{number}"):
            chat([first := {"role": "user", "content": str(number)}])
            chat([first, {"role": "assistant", "content": "refunded"}, {"role": "user", "content": "thanks"}])
    real_calls.clear()
    return st.evals.run({"agent_id": "shop"}, rules=[solved])


def careful(messages):
    said = [message["content"] for message in messages]
    if len(said) == 1:
        return "What is your postcode?"
    return by_card(said[0]) if said[-1] == "LS1" else "Goodbye."


def test_a_new_question_is_missing_evidence_until_someone_answers_it():
    base = record_chats()
    unanswered = st.evals.replay(base, careful, "v2")
    assert (unanswered.comparison.exit_code, len(unanswered.off_script)) == (2, 30)
    assert unanswered.comparison.per_rule[0].b_errors == 30
    assert '30 conversations the recorded user never answers "What is your postcode?"' in str(unanswered)
    assert st.evals.replay(base, careful, "v2", user="recorded").comparison.verdict == "regression"

    def user(messages, recorded):
        assert recorded[2] == {"role": "user", "content": "thanks"}
        return {2: "LS1", 4: "thanks"}.get(len(messages))

    answered = st.evals.replay(base, careful, "v2", user=user)
    [rule] = answered.comparison.per_rule
    assert (rule.b_passed, rule.b_total, answered.run.trace_count, rule.significance.design) == (
        30,
        30,
        90,
        "paired",
    )
    assert answered.off_script == answered.diverged == real_calls == []


def test_a_user_who_fails_is_missing_evidence_and_one_who_never_stops_is_stopped():
    base = record_chats(2)
    failing = st.evals.replay(base, careful, "v2", user=lambda messages: 1 / 0)
    assert (failing.comparison.b.errored, "ZeroDivisionError" in str(failing)) == (2, True)
    endless = st.evals.replay(base, careful, "v2", user=lambda messages: "and?")
    assert (endless.run.trace_count, "2 conversations reached the most turns" in str(endless)) == (16, True)


def test_a_simulated_user_is_given_the_recording_and_keeps_to_its_cap():
    def answer(transcript):
        return json.dumps({"message": "LS1" if transcript.endswith('postcode?"}') else ""})

    def simulated(**settings):
        return st.SimulatedUser(st.JudgeConfig("openai:m", base_url=server.url, price=(1, 1), **settings))

    base = record_chats(3)
    with judge_server(answer) as server:
        result = st.evals.replay(base, careful, "v2", user=simulated())
        assert (result.comparison.per_rule[0].b_passed, len(server.requests)) == (3, 6)
        assert '{"turn": 2, "recorded_user": "thanks"}' in server.requests[0]["messages"][-1]["content"]
        assert st.sql("select sum(llm_calls) from traces")[0].to_pylist() == [0]

        capped = simulated(max_cost_usd=0.0025)  # two requests of 1,100 tokens
        for _ in range(2):
            result = st.evals.replay(base, careful, "v2", user=capped)
            assert (result.comparison.per_rule[0].b_errors, "spending cap" in str(result)) == (2, True)
        assert len(server.requests) == 10
    with judge_server(lambda transcript: 401) as server, pytest.raises(st.SpantrialError, match="HTTP 401"):
        st.evals.replay(base, careful, "v2", user=simulated())


def test_real_answers_are_on_script_and_new_requests_are_not(shared_data):
    shares = {sort: share for sort, (_, share) in off_script_shares(conversations(shared_data)[1::2]).items()}
    assert shares.pop("its own answer") == 0
    assert min(shares.pop("a new request"), shares.pop("its own answer and a new request")) > 0.95
    assert max(shares.values()) < 0.08


def test_some_traces_of_a_run_can_be_replayed_or_saved():
    base = record(count=10)
    ids = [verdict.trace_id for verdict in st.evals.verdicts(base)][3:5]
    assert st.evals.replay(base, by_card, "v2", trace_ids=ids).run.trace_count == 2
    assert [task.input_data for task in st.evals.to_tasks(base, trace_ids=ids)] == ["4"]
    assert len(st.evals.to_tasks({"trace_id": ids}, rules=[{"contains": "nothing"}])) == 2
