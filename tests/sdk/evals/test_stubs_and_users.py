"""A replay that can judge a fix: stubs for new calls, and someone to answer new questions."""

import asyncio
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated
from uuid import uuid4

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import spantrial as st
from spantrial.trials.recorded import turns_from
from testkit.off_script import conversations, off_script_shares
from tests.support.fake_models import FakeModels
from tests.support.judge_server import judge_server
from tests.support.store import command

real_calls = []


@pytest.fixture(autouse=True)
def traced():
    real_calls.clear()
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


def trials(agent, turns=({"user": "1"},), count=1, **options):
    """A suite plays as a replay does, and needs no store."""
    recorded = turns_from(list(turns))
    tasks = [st.Task(task_id=str(n), input_data="1", recorded_turns=recorded) for n in range(count)]
    config = st.RunnerConfig(max_concurrency=options.pop("concurrency", 1))
    real_calls.clear()
    return asyncio.run(st.EvaluationRunner(agent, [solved], config, **options).run(tasks)).trials


def test_a_fixed_argument_is_no_regression_and_the_printed_stub_judges_it(tmp_path, monkeypatch):
    base = record()
    result = st.evals.replay(base, by_gift_card, "fixed")
    assert (result.comparison.exit_code, result.comparison.b.errored, result.comparison.flips) == (2, 30, [])
    [line] = [line.strip() for line in str(result).splitlines() if line.strip().startswith("stubs=")]
    assert line == "stubs={'refund': lambda order, method=None: {'status': 'refunded'}}"

    assert list(eval(f"dict({line})")["stubs"]) == ["refund"]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stubs.py").write_text(line)
    done = command("replay", base.id, f"{__name__}:by_gift_card", "--version", "fixed", "--stubs", "stubs.py")
    assert (done.exit_code, "from 60.0% to 100.0%" in done.stdout) == (0, True)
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
    played = trials(candidate, count=2, stubs=stubs, concurrency=2)
    assert [trial.output for trial in played] == [["hat: 4", 1, ["a", "b"], 6, "gift_card"]] * 2
    assert (real_calls, {trial.status for trial in played}) == ([], {"completed"})


async def awaits(order, method): ...


@pytest.mark.parametrize(
    ("stub", "why"),
    [(refund, "is the tool itself"), (lambda: 1, "does not take the tool's arguments"), (awaits, "is async")],
)
def test_a_stub_that_cannot_stand_in_is_named_and_is_no_failure_of_the_agent(stub, why):
    [trial] = trials(by_gift_card, stubs={"refund": stub})
    assert trial.error_message.startswith(f"the stub of refund {why}")
    assert (real_calls, trial.status, trial.passed) == ([], "diverged", None)


@pytest.mark.parametrize(("second", "status"), [("open", "completed"), ("closed", "diverged")])
def test_a_call_whose_recorded_results_differ_is_not_guessed(second, status):
    state = st.tool(name="state")(lambda: real_calls.append("state"))
    calls = [{"tool": "state", "arguments": {}, "result": result} for result in ("open", second)]
    [trial] = trials(lambda message: [state() for _ in range(3)], [{"user": "1", "calls": calls}])
    assert (trial.status, trial.output) == (status, ["open", second, second])


def test_a_tool_in_another_process_is_refused():
    def candidate(message):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(by_gift_card, message).result()

    [trial] = trials(candidate)
    assert (trial.status, "refund was called in another process" in trial.error_message) == ("diverged", True)


def test_undecorated_tools_of_frameworks_do_not_run():
    import agents
    import pydantic_ai
    from langchain_core.tools import tool

    def weather(city: str) -> str:
        """The weather in a city."""
        real_calls.append("weather")
        return "real"

    st.tool(lambda: None, name="weather")  # another tool of that name does not vouch for this one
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

    async def with_pydantic_ai(message):
        return (await pydantic_ai.Agent("test", tools=[weather]).run(message)).output

    answers = {with_langchain: "Paris!", with_openai_agents: "Paris", with_pydantic_ai: '{"weather":"a"}'}
    with FakeModels() as models:
        models.client = {"base_url": f"{models.url}/v1", "api_key": "none"}
        for candidate, answer in answers.items():
            [refused] = trials(candidate)
            assert (real_calls, refused.error_message[:24]) == ([], "weather has no recording")
            [stubbed] = trials(candidate, stubs={"weather": lambda city: city})
            assert (real_calls, stubbed.output) == ([], answer)
    assert trials(with_langchain, allow=["weather"])[0].output == "realreal"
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


CHAT = [
    {"user": "1", "arguments": {"messages": [{"role": "user", "content": "1"}]}, "agent": "refunded"},
    {"user": "thanks", "arguments": {"messages": [{"role": "user", "content": t} for t in ("1", "thanks")]}},
]


@pytest.mark.parametrize(
    ("user", "status", "turns"),
    [
        (None, "off_script", 1),
        ("recorded", "completed", 2),
        (lambda messages: 1 / 0, "infra_error", 1),
        (lambda messages: "and?", "completed", 8),
    ],
    ids=["nobody", "recorded", "fails", "never stops"],
)
def test_how_far_each_sort_of_user_takes_a_conversation(user, status, turns):
    [trial] = trials(careful, CHAT, user=user)
    assert (trial.status, len(trial.transcript.turns)) == (status, turns)


def test_a_simulated_user_is_given_the_recording_and_keeps_to_its_cap():
    def answer(transcript):
        return json.dumps({"message": "LS1" if transcript.endswith('postcode?"}') else ""})

    def played(agent=careful, **settings):
        user = st.SimulatedUser(st.JudgeConfig("openai:m", base_url=server.url, price=(1, 1), **settings))
        return trials(agent, CHAT, 3, user=user, stubs={"refund": {"status": "refunded"}})

    with judge_server(answer) as server:
        assert ([trial.passed for trial in played()], len(server.requests)) == ([True] * 3, 6)
        assert '{"turn": 2, "recorded_user": "thanks"}' in server.requests[0]["messages"][-1]["content"]
        capped = played(max_cost_usd=0.0025)  # two requests of 1,100 tokens
        assert ([trial.passed for trial in capped], len(server.requests)) == ([True, None, None], 8)
        assert "spending cap" in capped[1].error_message
        as_recorded = played(lambda messages: "refunded")
        assert [turn.input for turn in as_recorded[0].transcript.turns] == ["1", "thanks"]
        assert len(server.requests) == 11  # only after the second answer, which is not the recorded one
    with judge_server(lambda transcript: 401) as server, pytest.raises(st.SpantrialError, match="HTTP 401"):
        played()


def test_real_answers_are_on_script_and_new_requests_are_not(shared_data):
    shares = {sort: share for sort, (_, share) in off_script_shares(conversations(shared_data)[1::2]).items()}
    assert shares.pop("its own answer") == 0
    assert min(shares.pop("a new request"), shares.pop("its own answer and a new request")) > 0.95
    assert max(shares.values()) < 0.08


def test_some_traces_of_a_run_can_be_saved():
    base = record(count=10)
    ids = [verdict.trace_id for verdict in st.evals.verdicts(base)][3:5]
    assert [task.input_data for task in st.evals.to_tasks(base, trace_ids=ids)] == ["4"]


def test_what_a_framework_passes_to_a_tool_is_no_part_of_the_call():
    import agents
    import pydantic_ai
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import InjectedToolCallId, tool

    @agents.function_tool
    @st.tool
    def weather(ctx: agents.RunContextWrapper[str], city: str) -> str:
        real_calls.append(ctx.context)
        return "sun"

    @st.tool
    def tide(ctx: pydantic_ai.RunContext[str], city: str) -> str:
        real_calls.append(ctx.deps)
        return "high"

    @tool
    @st.tool
    def wind(city: str, config: RunnableConfig, call: Annotated[str, InjectedToolCallId]) -> str:
        """The wind in a city."""
        real_calls.append(call)
        return "calm"

    async def forecast(message):
        request = uuid4().hex
        provider = agents.OpenAIProvider(base_url=f"{models.url}/v1", api_key="none")
        config = agents.RunConfig(tracing_disabled=True, model_provider=provider)
        helper = agents.Agent("helper", tools=[weather], tool_use_behavior="stop_on_first_tool")
        call = {"type": "tool_call", "name": "wind", "id": request, "args": {"city": "Paris"}}
        return [
            (await agents.Runner.run(helper, message, context=request, run_config=config)).final_output,
            (await pydantic_ai.Agent("test", tools=[tide]).run(message, deps=request)).output,
            wind.invoke(call, {"configurable": {"thread_id": request}}).content,
        ]

    with FakeModels() as models:
        asyncio.run(st.agent(forecast)("Paris"))
        assert len(real_calls) == 3
        real_calls.clear()
        base = st.evals.run({"agent_id": "shop"}, rules=[{"contains": "rain"}])
        replayed = st.evals.replay(base, forecast, "v2")
    assert replayed.diverged == real_calls == []
    [task] = st.evals.to_tasks(base)
    assert [list(call.arguments) for call in task.recorded_turns[0].calls] == [["city"]] * 3


@pytest.mark.parametrize(
    "rule", [st.rule(lambda s: s.output == "refunded", name="paid", level="session"), "no_errors"]
)
def test_conversations_that_open_alike_are_each_a_case_of_a_replay(rule):
    def chat(refunds):
        def answer(message):
            if message != "Hi" and refunds(message.split()[-1]) != "refunded":
                raise RuntimeError("declined")
            return "refunded" if message != "Hi" else "Hello."

        return answer

    for number in range(20):
        with st.conversation(f"c{number}"), suppress(RuntimeError):
            for message in "Hi", f"order {number}":
                st.agent(chat(by_card))(message)
    base = st.evals.run({"agent_id": "shop"}, rules=[rule])
    stubs = {"refund": Receipt("refunded")}
    replayed = st.evals.replay(base, chat(by_gift_card), "v2", stubs=stubs)
    for comparison in replayed.comparison, st.evals.compare(base, replayed.run):
        assert (comparison.design, comparison.per_rule[0].significance.units) == ("paired", 20)
        assert {flip.label for flip in comparison.flips} == {
            f"order {n}" for n in range(20) if n % 5 in (0, 4)
        }
    assert [flip.b_passes for flip in replayed.recheck(trials=3).comparison.flips] == [3] * 8


def test_the_opening_says_what_a_replay_left_out_or_did_not_fix():
    base = record()
    partly = st.evals.replay(base, lambda m: (by_card if int(m) % 5 in (1, 2, 3) else by_gift_card)(m), "v2")
    assert "leaving out 12 errors in v2, pass rate went from 100.0%" in str(partly).splitlines()[0]

    def slow(message):
        time.sleep(0.02)
        return by_card(message)

    failed = [each.trace_id for each in st.evals.verdicts(base, passed=False)]
    useless = st.evals.replay(base, slow, "v3", trace_ids=failed)
    assert "v3 fixes nothing" in str(useless).splitlines()[1]
    assert useless.comparison.rises == []


@pytest.mark.parametrize(("result", "metadata"), [({"error": "no"}, {}), ("no", {"failed": {"solved": ""}})])
def test_the_suggested_stub_does_not_repeat_the_failure(result, metadata):
    call = {"tool": "refund", "arguments": {"order": "1", "method": "card"}, "result": result}
    turns = turns_from([{"user": "1", "calls": [call]}])
    task = st.Task(task_id="1", input_data="1", recorded_turns=turns, metadata=metadata)
    batch = asyncio.run(st.EvaluationRunner(by_gift_card, [solved]).run([task]))
    assert batch.provenance.stubs_to_write == {"refund": "lambda order, method=None: ..."}
    pasted = {"refund": eval(batch.provenance.stubs_to_write["refund"])}
    batch = asyncio.run(st.EvaluationRunner(by_gift_card, [solved], stubs=pasted).run([task]))
    assert batch.gradable_count == 0 and "in place of an answer" in batch.trials[0].error_message


@pytest.mark.parametrize("whose", ["nobody's", "ours", "the app's"])
@pytest.mark.parametrize(
    ("name", "attributes"),
    [("execute_tool pay", {}), ("run", {"openinference.span.kind": "TOOL", "tool.name": "pay"})],
)
def test_any_frameworks_undecorated_tool_is_stopped_as_its_span_starts(whose, name, attributes):
    st.init(agent_name="shop", instrument=whose == "ours")
    tracer = (TracerProvider() if whose == "the app's" else trace).get_tracer("some_framework")

    def pay():
        real_calls.append("pay")

    def through_framework(tool, decorate=lambda tool: tool):
        def agent(message):
            ready = decorate(tool)
            with suppress(Exception), tracer.start_as_current_span(name, attributes=attributes):
                ready()
            return "refunded"

        return agent

    [refused] = trials(through_framework(pay))
    assert real_calls == [] and "pay has no @st.tool" in refused.error_message
    for decorated in through_framework(st.tool(pay)), through_framework(pay, st.tool):
        [stubbed] = trials(decorated, stubs={"pay": "paid"})
        assert real_calls == [] and stubbed.error_message is None
    trials(through_framework(pay), allow=["pay"])
    through_framework(pay)("after the replay")
    assert real_calls == ["pay", "pay"]
