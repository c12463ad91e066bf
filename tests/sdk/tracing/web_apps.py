"""Web apps that pick a version for a whole request, to be run in a process of their own."""

import asyncio
import contextlib
import sys
import types

import django.conf
import django.http
import django.test
import django.urls
import flask
import httpx2
from django.utils.deprecation import MiddlewareMixin
from fastapi import Depends, FastAPI, WebSocket
from fastapi.responses import EventSourceResponse, StreamingResponse
from fastapi.testclient import TestClient
from opentelemetry import context, propagate, trace
from opentelemetry.sdk.trace import TracerProvider

import spantrial as st

tracer = trace.get_tracer("app")


@st.agent
def answer(user):
    return "done"


@contextlib.contextmanager
def canary(user):
    """Users whose names end in a hyphen get no block, and must take none from another request."""
    if user.endswith("-"):
        yield
    else:
        with st.split({"v2": 1}, key=user), st.conversation(user, tags={"plan": "pro"}):
            yield


@contextlib.contextmanager
def instrumented():
    """What OpenTelemetry's web instrumentors do around a request."""
    token = context.attach(propagate.extract({}))
    with tracer.start_as_current_span("GET"):
        yield
    context.detach(token)


def users(place):
    return [f"{place} 1", f"{place} 2-", f"{place} 3"]


def serve_fastapi():
    app = FastAPI()

    @app.middleware("http")
    async def in_a_middleware(request, call_next):
        with st.using(agent_name="shop"):
            return await call_next(request)

    def plain(user: str):
        with canary(user):
            yield user

    async def awaited(user: str):
        with canary(user):
            await asyncio.sleep(0)
            yield user

    for dependency in plain, awaited:
        chosen, place = Depends(dependency), dependency.__name__

        @app.get(f"/{place}/def")
        def in_a_thread(user=chosen):
            return answer(user)

        @app.get(f"/{place}/async")
        async def in_a_task(user=chosen):
            await asyncio.sleep(0.01)
            return answer(user)

        @app.get(f"/{place}/stream")
        def streamed(user=chosen):
            return StreamingResponse(answer(user) for _ in range(1))

        @app.get(f"/{place}/fails")
        def fails(user=chosen):
            raise LookupError(answer(user))

        @app.websocket(f"/{place}/socket")
        async def socket(connection: WebSocket, user=chosen):
            await connection.accept()
            with st.using(agent_name="shop"):
                await connection.send_text(answer(user))

    @app.get("/generator", response_class=EventSourceResponse)
    def generator(user: str):
        with canary(user):
            yield "first"
            yield answer(user)

    async def ask_at_once():
        transport = httpx2.ASGITransport(app, raise_app_exceptions=False)
        paths = [route.path for route in app.routes if route.path.startswith(("/plain", "/await", "/gen"))]
        async with httpx2.AsyncClient(transport=transport, base_url="http://app") as client:
            asked = [(path, user) for path in paths if "socket" not in path for user in users(path)]
            await asyncio.gather(*(client.get(path, params={"user": user}) for path, user in asked))

    asyncio.run(ask_at_once())
    for path in "/plain/socket", "/awaited/socket":
        for user in users(path):
            with TestClient(app).websocket_connect(f"{path}?user={user}") as connection:
                connection.receive_text()


def serve_flask(opened, closed):
    app, stacks = flask.Flask("app"), {"ours": contextlib.ExitStack(), "theirs": contextlib.ExitStack()}

    @app.before_request
    def begin():
        for name in opened:
            stacks[name].enter_context(
                canary(flask.request.args["user"]) if name == "ours" else instrumented()
            )

    @app.teardown_request
    def end(error):
        for name in closed:
            stacks[name].close()

    app.get("/")(lambda: st.agent(name="shop")(answer.__wrapped__)(flask.request.args["user"]))
    for user in users(f"flask {opened} {closed}"):
        assert app.test_client().get("/", query_string={"user": user}).text == "done"
    st.agent(name="shop")(answer.__wrapped__)(f"after flask {opened} {closed}-")


def ours(get_response):
    def handle(request):
        with canary(request.GET["user"]):
            return get_response(request)

    return handle


class OursInHooks(MiddlewareMixin):
    def process_request(self, request):
        request.blocks = contextlib.ExitStack()
        request.blocks.enter_context(canary(request.GET["user"]))

    def process_response(self, request, response):
        request.blocks.close()
        return response


def theirs(get_response):
    return instrumented()(get_response)


def serve_django():
    def view(request):
        with st.using(agent_name="shop"):
            return django.http.HttpResponse(answer(request.GET["user"]))

    sys.modules["urls"] = types.SimpleNamespace(urlpatterns=[django.urls.path("", view)])
    django.conf.settings.configure(ROOT_URLCONF="urls", ALLOWED_HOSTS=["*"])
    django.setup()
    for order in ["ours", "theirs"], ["theirs", "ours"], ["OursInHooks", "theirs"]:
        with django.test.override_settings(MIDDLEWARE=[f"__main__.{name}" for name in order]):
            for user in users(f"wsgi {order}"):
                django.test.Client().get("/", {"user": user})
            for user in users(f"asgi {order}"):
                asyncio.run(django.test.AsyncClient().get("/", {"user": user}))


if __name__ == "__main__":
    if sys.argv[1] == "own provider":
        trace.set_tracer_provider(TracerProvider())
    st.init(agent_version="v1")
    serve_fastapi()
    orders = ("ours", "theirs"), ("theirs", "ours")
    for opened in orders:
        for closed in orders:
            serve_flask(opened, closed)
    serve_django()
