"""Version, session and user follow the work, and each outermost agent run is a trace of its own."""

import asyncio
import inspect
import io
import multiprocessing.pool
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import django.conf
import django.http
import flask
import pytest
from fastapi import BackgroundTasks, FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from opentelemetry import context, propagate
from opentelemetry.trace import StatusCode
from sse_starlette import EventSourceResponse

import spantrial as st
from tests.support.tracing import spans, traces

pytestmark = pytest.mark.usefixtures("tracing")
CANARY = ("v2", "c-1", "ann")


@st.tool
def look_up(word):
    return word


@st.agent
def answer(question):
    return look_up(question)


def scopes():
    return [(t["agent_version"], t["session_id"], t["user_id"]) for t in traces()]


def in_canary(make):
    with st.conversation("c-1", user_id="ann"), st.using(agent_version="v2"):
        return make()


def chunks():
    yield "first "
    yield answer("second")


async def async_chunks():
    for chunk in chunks():
        yield chunk


def from_fastapi(handler):
    app = FastAPI()
    app.get("/")(lambda: handler())
    return TestClient(app).get("/").text


def from_flask(handler):
    app = flask.Flask("app")
    app.get("/")(lambda: handler())
    return app.test_client().get("/").text


def from_django(handler):
    return b"".join(handler()).decode()


def django_response():
    if not django.conf.settings.configured:
        django.conf.settings.configure()
    return django.http.StreamingHttpResponse(chunks())


RESPONSES = {
    "starlette": (from_fastapi, lambda: StreamingResponse(content=chunks())),
    "starlette, async": (from_fastapi, lambda: StreamingResponse(async_chunks())),
    "starlette, an iterator": (from_fastapi, lambda: StreamingResponse(map(answer, ["second"]))),
    "server-sent events": (from_fastapi, lambda: EventSourceResponse(async_chunks())),
    "flask": (from_flask, lambda: flask.Response(flask.stream_with_context(chunks()))),
    "django": (from_django, django_response),
}


@pytest.mark.parametrize(("serve", "respond"), RESPONSES.values(), ids=RESPONSES)
def test_a_response_streams_in_the_scope_that_it_was_made_in(serve, respond):
    assert "second" in serve(lambda: in_canary(respond))
    answer("later")
    assert scopes() == [CANARY, ("v1", None, None)]


@pytest.mark.parametrize(("serve", "respond"), RESPONSES.values(), ids=RESPONSES)
def test_an_agent_that_returns_a_response_lasts_until_it_is_sent(serve, respond):
    serve(lambda: st.agent(lambda question: respond())("hi"))
    (trace,) = traces()
    assert trace["output"].endswith("second") and trace["tools"] == ["look_up"]


def test_a_block_in_a_generator_holds_though_each_step_runs_in_another_thread():
    def inside():
        with st.conversation("c-1", user_id="ann"), st.using(agent_version="v2"):
            yield from chunks()

    from_fastapi(lambda: StreamingResponse(inside()))
    assert scopes() == [CANARY]


def test_background_tasks():
    app = FastAPI()

    async def later(question):
        answer(question)

    @app.get("/")
    def handler(tasks: BackgroundTasks):
        in_canary(lambda: [tasks.add_task(work, "hi") for work in (answer, later)])

    TestClient(app).get("/")
    assert scopes() == [CANARY] * 2


class Words:
    """A stream of the sort that model clients return."""

    def __init__(self):
        self.left, self.model = ["It ", "has ", "shipped."], "m"

    def __iter__(self):
        return self

    def __aiter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        time.sleep(0.01)
        return look_up(self.left.pop(0))

    async def __anext__(self):
        if not self.left:
            raise StopAsyncIteration
        return next(self)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.left.clear()

    def close(self):
        self.left.clear()


def test_a_returned_iterator_is_followed_and_stays_what_it_is():
    async def read(stream):
        return [chunk async for chunk in stream]

    agent = st.agent(lambda question: Words())
    streams = [agent("hi") for _ in range(4)]
    assert isinstance(streams[0], Words) and streams[0].model == "m"
    assert list(streams[0]) == asyncio.run(read(streams[1])) == ["It ", "has ", "shipped."]
    with streams[2] as entered:
        next(entered)
    next(streams[3])
    streams[3].close()
    assert list(st.agent(lambda question: map(str.upper, "ok"))("hi")) == ["O", "K"]
    assert [(t["output"], len(t["tools"])) for t in traces()] == [
        *[("It has shipped.", 3)] * 2,
        *[("It ", 1)] * 2,
        ("OK", 0),
    ]
    assert traces()[0]["duration_ms"] >= 30


def test_a_returned_file_is_left_alone():
    file = io.StringIO("text")
    assert st.tool(lambda: file)() is file and len(spans()) == 1


POOLS = {
    "apply": lambda pool, work: pool.apply(work, ["hi"]),
    "apply_async": lambda pool, work: pool.apply_async(func=work, args=["hi"]).get(),
    "callback": lambda pool, work: pool.apply_async(str, ["hi"], callback=work).get(),
    "map": lambda pool, work: pool.map(work, ["hi"]),
    "starmap": lambda pool, work: pool.starmap(work, [["hi"]]),
    "imap": lambda pool, work: list(pool.imap(work, ["hi"])),
    "imap_unordered": lambda pool, work: list(pool.imap_unordered(work, ["hi"])),
}


@pytest.mark.parametrize("use", POOLS.values(), ids=POOLS)
def test_a_long_lived_thread_pool(use):
    with st.conversation("its first user's"):
        pool = multiprocessing.pool.ThreadPool(1)
    with pool:
        in_canary(lambda: st.agent(lambda question: use(pool, look_up))("hi"))
        in_canary(lambda: use(pool, answer))
        use(pool, answer)
    assert scopes() == [CANARY, CANARY, ("v1", None, None)]
    assert [trace["tools"] for trace in traces()] == [["look_up"]] * 3


def test_a_futures_callback_is_in_the_scope_of_whoever_added_it():
    go = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        with st.conversation("its first user's"):
            future = pool.submit(go.wait)
        in_canary(lambda: future.add_done_callback(answer))
        go.set()
    assert scopes() == [CANARY]


@pytest.mark.parametrize("above", ["a block", "a remote parent"])
def test_runs_under_one_span_are_each_a_trace(above):
    def serve():
        for user in ("ann", "bob", "cy"):
            with st.conversation(user, user_id=user):
                st.agent(lambda question: st.outcome(answer(question) == "bob"))(user)

    if above == "a block":
        with st.span("batch"):
            serve()
            assert all(trace["complete"] for trace in traces())
    else:
        token = context.attach(propagate.extract({"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}))
        serve()
        context.detach(token)
    assert [(t["input"], t["user_id"], t["outcome"], t["tools"], t["complete"]) for t in traces()] == [
        (user, user, user == "bob", ["look_up"], True) for user in ("ann", "bob", "cy")
    ]


def test_one_block_can_be_entered_again_and_by_several_tasks():
    canary = st.using(agent_version="v2")

    async def serve(user):
        with st.conversation("c", user_id=user):
            with canary, canary:
                await asyncio.sleep(0)
            answer("after")

    async def both():
        await asyncio.gather(serve("ann"), serve("bob"))

    asyncio.run(both())
    assert scopes() == [("v1", "c", "ann"), ("v1", "c", "bob")]


def test_the_span_api_keeps_opentelemetrys_contract():
    with st.span("ok is final") as span:
        span.set_status(StatusCode.OK)
        span.set_status(StatusCode.ERROR, "no")
    with st.span("unset is ignored") as span:
        span.set_status(StatusCode.ERROR, "no")
        span.set_status(StatusCode.UNSET)
        span.record_exception(io.UnsupportedOperation())
    with st.span("ended") as span:
        pass
    span.set_status(StatusCode.ERROR)
    span.update_name("renamed")
    span.add_link(span.get_span_context())
    assert [(s["name"], s["status"]) for s in spans()] == [
        ("ok is final", "ok"),
        ("unset is ignored", "error"),
        ("ended", "ok"),
    ]
    assert "io.UnsupportedOperation" in str(spans()[1]["events"]) and spans()[2]["links"] == "[]"


@st.agent
async def answer_later(question):
    await asyncio.sleep(0)
    return question


def test_an_agents_coroutine_takes_the_blocks_in_which_it_was_called():
    async def serve():
        await asyncio.gather(in_canary(lambda: answer_later("a")), answer_later("b"))
        await in_canary(lambda: answer_later("c"))
        await answer_later("d")

    asyncio.run(serve())
    assert scopes() == [CANARY, ("v1", None, None)] * 2
    assert (
        inspect.iscoroutinefunction(answer_later) and pickle.loads(pickle.dumps(answer_later)) is answer_later
    )
