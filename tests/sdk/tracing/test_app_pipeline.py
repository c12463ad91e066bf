"""Beside an app's own OpenTelemetry. A process has one global provider, so each app gets a process."""

import json
import textwrap

import pytest

from tests.support.tracing import parents, rows, run_app, spooled_bytes, traces

OTEL = """
import json
from opentelemetry import context, propagate, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

exporter, span = InMemorySpanExporter(), trace.get_tracer("app").start_as_current_span

def set_up(ratio):
    provider = TracerProvider(ParentBasedTraceIdRatio(ratio))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)

@st.agent
def agent(question):
    with span("database"):
        return st.tool(name="tool")(str.upper)(question)
"""
EXPORTED = "\nprint(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))"


def exported_by(app, **environment):
    return json.loads(run_app(OTEL + textwrap.dedent(app) + EXPORTED, **environment).stdout)


def test_both_pipelines_work_and_prompts_reach_only_us(sink):
    app = """
        set_up(0.01)
        st.init(agent_name="support", agent_version="v1")
        for number in range(1000):
            agent("private")
            with span("GET /ask"):
                agent("private")
    """
    theirs = exported_by(app, OTEL_EXPORTER_OTLP_ENDPOINT=sink.url)
    assert 0 < len(theirs) < 150 and "private" not in str(theirs) and "v1" not in str(theirs)
    assert {span["parent_id"] for span in theirs} <= {None, *(span["context"]["span_id"] for span in theirs)}
    assert rows("select count(*) as n from traces where complete and tools = ['tool']") == [{"n": 2000}]
    assert not sink.spans


def test_health_checks_are_no_traces_and_runs_in_one_request_are_two():
    theirs = exported_by("""
        st.init(agent_name="support")
        set_up(1)
        with span("GET /healthz"), span("ping"):
            pass
        with span("POST /batch"):
            agent("first")
            agent("second")
    """)
    assert [(t["input"], t["span_count"], t["complete"]) for t in traces()] == [
        ("first", 3, True),
        ("second", 3, True),
    ]
    assert parents() == {"agent": None, "database": "agent", "tool": "database"}
    assert len(theirs) == 5 and theirs[-1]["context"]["trace_id"] == f"0x{traces()[0]['trace_id']}"


def test_w3c_headers_join_another_service_to_the_trace():
    headers = run_app(
        OTEL
        + textwrap.dedent("""
        st.init(agent_name="front")
        with st.span("front", kind="agent", input="hi"):
            propagate.inject(headers := {})
        print(json.dumps(headers))
    """)
    ).stdout
    exported_by(f"""
        set_up(1)
        st.init(agent_name="back")
        for _ in range(2):
            with span("POST /ask", propagate.extract({headers.strip()})):
                agent("sub-task")
    """)
    assert [(t["agent_id"], t["span_count"], t["complete"]) for t in traces()] == [("front", 7, True)]
    assert parents()["agent"] == "front"


def test_another_librarys_spans_are_labelled_and_masked(data_dir):
    theirs = exported_by("""
        set_up(1)
        st.init(agent_name="support", agent_version="v1", mask_pii=True)
        with st.conversation("c"), span("GET /"), span("mail zoe@example.com") as call:
            call.set_attributes({"openinference.span.kind": "LLM", "input.value": "I am zoe@example.com"})
            call.add_event("retry", {"header": "Bearer abcdef123456"})
            call.set_attribute("metadata", {"to": ["zoe@example.com"]})
    """)
    written = spooled_bytes(data_dir)
    assert b"zoe@" not in written and b"abcdef123456" not in written and "I am zoe@" in str(theirs)
    assert [(t["input"], t["session_id"], t["agent_version"], t["complete"]) for t in traces()] == [
        ("I am [email]", "c", "v1", True)
    ]


@pytest.mark.instrumentors
def test_an_instrumentor_that_the_app_owns_captures_no_content(models):
    theirs = exported_by("""
        import openai
        set_up(1)
        st.init()
        from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
        OpenAIInstrumentor().instrument()
        with st.span("agent", kind="agent"):
            chat = [{"role": "user", "content": "private"}]
            openai.OpenAI().chat.completions.create(model="m", messages=chat)
    """)
    assert [span["name"] for span in theirs] == ["chat m"] and "private" not in str(theirs)
    assert [(t["llm_calls"], t["input_tokens"]) for t in traces()] == [(1, 21)]


@pytest.mark.instrumentors
def test_anthropics_own_spans_do_not_double_the_tokens(models):
    theirs = exported_by("""
        set_up(1)
        st.init()
        import anthropic
        chat = [{"role": "user", "content": "private"}]
        anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=chat)
    """)
    assert theirs and "private" not in str(theirs)
    assert [(t["input"], t["llm_calls"], t["input_tokens"]) for t in traces()] == [("private", 1, 21)]


APP_WORK = """
import asyncio, threading
from concurrent.futures import ThreadPoolExecutor
import openai, pydantic_ai
from langgraph.graph import START, MessagesState, StateGraph

def mark(name):
    trace.get_current_span().set_attribute(name, True)
    propagate.inject(headers := {})
    with span(name), span(f"downstream of {name}", propagate.extract(headers)):
        pass

def weather(city: str) -> str:
    mark("in a framework's tool")
    return "sunny"

@st.trace
def leave_open():
    return context.attach(trace.set_span_in_context(trace.get_tracer("app").start_span("left open")))

@st.agent
def streaming(question):
    with span("open across a yield"):
        yield "a"
        mark("in a stream")

@st.agent
def busy(question):
    mark("in an agent")
    with ThreadPoolExecutor() as pool:
        pool.submit(st.tool(mark), "in a pool").result()
    thread = threading.Thread(target=mark, args=["in a thread"])
    thread.start()
    thread.join()
    token = leave_open()
    mark("after a helper")
    trace.get_current_span().end()
    context.detach(token)
    graph = StateGraph(MessagesState).add_node("node", lambda state: mark("in a graph") or state)
    graph.add_edge(START, "node").compile().invoke({"messages": [("user", "private")]})
    asyncio.run(pydantic_ai.Agent("openai-chat:gpt-4o", tools=[weather]).run("private"))

set_up(1)
st.init()
busy("with no span above")
with span("request"):
    busy("first")
    busy("second")
    stream = streaming("hi")
with span("reader"):
    for _ in stream:
        mark("between chunks")
"""


def shape(exported):
    """Spans without their random ids and their times."""
    numbers = {span["context"]["span_id"]: number for number, span in enumerate(exported)}
    ids = [span["context"]["trace_id"] for span in exported]
    return [
        (
            span["name"],
            numbers[span["parent_id"]] if span["parent_id"] else None,
            ids.index(trace_id),
            span["attributes"],
        )
        for span, trace_id in zip(exported, ids, strict=True)
    ]


@pytest.mark.instrumentors
def test_the_app_gets_the_spans_parents_and_attributes_that_it_gets_without_us(models):
    assert shape(exported_by(APP_WORK)) == shape(exported_by(APP_WORK, SPANTRIAL_ENABLED="false"))
    assert [(t["input"], t["tools"], t["llm_calls"], t["complete"]) for t in traces()] == [
        *((question, ["mark", "weather"], 2, True) for question in ("with no span above", "first", "second")),
        ("hi", [], 0, True),
    ]


def test_a_provider_that_is_not_the_global_one_is_left_alone_too():
    theirs = exported_by("""
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        span = provider.get_tracer("app").start_as_current_span
        st.init()
        agent("hi")
    """)
    assert shape(theirs) == [("database", None, 0, {})] and parents() == {"agent": None, "tool": "agent"}


def test_another_service_joins_the_trace_though_the_apps_sampler_drops_it():
    exported_by("""
        set_up(0)
        st.init()
        with span("GET /"), st.span("front", kind="agent", input="hi"):
            propagate.inject(headers := {})
        for _ in range(2):
            with span("POST /ask", propagate.extract(headers)):
                agent("sub-task")
    """)
    assert [(t["input"], t["span_count"], t["complete"]) for t in traces()] == [("hi", 5, True)]


@pytest.mark.instrumentors
def test_shutdown_undoes_every_patch():
    run_app("""
        import concurrent.futures.process, multiprocessing.pool, signal, threading
        import anthropic, flask, langgraph.graph, openai, pydantic_ai, starlette.responses
        import anthropic.resources, openai.resources.chat, openai.resources.responses
        import opentelemetry.sdk.trace, opentelemetry.propagate

        modules = [module for name, module in sys.modules.items() if not name.startswith(("spantrial", "__"))]
        classes = [each for module in modules for each in vars(module).values() if type in type(each).__mro__]
        owners = modules + classes
        functions = lambda owner: {
            name: each for name, each in vars(owner).items() if callable(each) or type(each) is property
        }
        before = [functions(owner) for owner in owners]
        changed = lambda: {
            f"{owner}.{name}"
            for owner, old in zip(owners, before) for name in old if vars(owner)[name] is not old[name]
        }
        st.init()
        answer("hi")
        assert len(changed()) > 20
        st.shutdown()
        assert not changed(), changed()
        assert pydantic_ai.Agent._instrument_default is False
    """)


@pytest.mark.instrumentors
@pytest.mark.parametrize(("library", "order"), [("openai.OpenAI", 1), ("langchain.LangChain", -1)])
def test_an_instrumentor_of_the_apps_keeps_its_spans_beside_ours(library, order, models):
    module, name = library.split(".")
    app = f"""
        from langchain_openai import ChatOpenAI
        from opentelemetry.instrumentation.genai.{module} import {name}Instrumentor
        set_up(1)
        {"; ".join([f"{name}Instrumentor().instrument(skip_dep_check=True)", "st.init()"][::order])}
        with span("request"), st.span("agent", kind="agent"):
            ChatOpenAI(model="gpt-4o").invoke("private")
    """
    with_us, without_us = (
        [(*span[:3], sorted(span[3])) for span in shape(exported_by(app, SPANTRIAL_ENABLED=enabled))]
        for enabled in ("true", "false")
    )
    assert with_us == without_us and len(with_us) == 2
    assert [(t["input"], t["llm_calls"], t["input_tokens"]) for t in traces()] == [("private", 1, 21)]


@pytest.mark.instrumentors
@pytest.mark.parametrize("provider", ["", "set_up(1)", "set_up(0)"])
def test_spans_that_a_library_puts_behind_proxies_keep_their_nesting(provider):
    exported_by(f"""
        from openinference.instrumentation import OITracer, TraceConfig
        {provider}
        st.init(agent_name="support")
        library = OITracer(trace.get_tracer("openinference.instrumentation.haystack"), TraceConfig())
        start, usage = library.start_as_current_span, {{"llm.token_count.prompt": 100}}

        @st.agent
        def answer(question):
            with start("step", openinference_span_kind="chain"):
                with start("generator", openinference_span_kind="llm", attributes=usage):
                    with start("request", openinference_span_kind="llm", attributes=usage):
                        pass
                return st.tool(name="shout")(str.upper)(question)

        answer("hello")
    """)
    assert parents() == {
        "answer": None,
        "step": "answer",
        "generator": "step",
        "request": "generator",
        "shout": "step",
    }
    assert [(t["input_tokens"], t["tools"]) for t in traces()] == [(100, ["shout"])]
