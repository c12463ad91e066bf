"""Under real servers and pools, the app answers and stops as it does untraced, and no trace is lost."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from testkit.collector import wait_until
from tests.support.tracing import app_command, run_app, traces

INPUT = "spantrial.input"
APP = """
import os, time
import spantrial as st

st.init(agent_name="shop", agent_version="v1")

@st.tool
def look_up(order):
    time.sleep(0.005)
    return {"order": order}

@st.agent
def answer(question):
    return f"shipped {look_up(question)['order']}"

if os.environ.get("WARM_UP"):
    answer("warm-up")

def wsgi(environ, start):
    start("200 OK", [])
    return [answer(environ["PATH_INFO"][1:]).encode()]

async def asgi(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": answer(scope["path"][1:]).encode()})
"""
GUNICORN = "gunicorn app:wsgi --bind fd://{fd} --workers 2 --no-control-socket --worker-class "
UVICORN = "uvicorn app:asgi --fd {fd} --lifespan off --workers "
QUESTIONS = [str(number) for number in range(12)]


@contextlib.contextmanager
def running(command, folder, **options):
    with subprocess.Popen([sys.executable, *command], cwd=folder, start_new_session=True, **options) as host:
        try:
            yield host
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(host.pid, signal.SIGKILL)


def asked(sink):
    """The agents' inputs. Each trace's tool has the same one."""
    return sorted(sink.values(INPUT))[::2]


@pytest.mark.parametrize(
    ("command", "exit_code", "warm_up"),
    [
        *(
            (f"{GUNICORN}{kind}{preload}", 0, False)
            for kind in ("sync", "gthread --threads 4", "gevent")
            for preload in ("", " --preload")
        ),
        (f"{GUNICORN}gevent --preload", 0, True),
        (f"{UVICORN}1", -signal.SIGTERM, False),  # it raises the signal again once it has shut down
        (f"{UVICORN}2", 0, False),
    ],
)
def test_a_web_server(command, exit_code, warm_up, sink, tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text(APP)
    monkeypatch.setenv("SPANTRIAL_ENDPOINT", sink.url)
    monkeypatch.setenv("WARM_UP", "1" * warm_up)
    with socket.create_server(("127.0.0.1", 0)) as port, ThreadPoolExecutor(4) as pool:
        url, arguments = f"http://127.0.0.1:{port.getsockname()[1]}", command.format(fd=port.fileno()).split()
        with running(["-m", *arguments], tmp_path, pass_fds=[port.fileno()], stderr=subprocess.PIPE) as host:

            def ask(question):
                reply = urllib3.request(
                    "GET", f"{url}/{question}", timeout=60, headers={"Connection": "close"}
                )
                return reply.data.decode()

            replies = list(pool.map(ask, QUESTIONS[:6]))
            wait_until(lambda: len(sink.spans) >= 12)  # the background threads run, and hold up no request
            replies += pool.map(ask, QUESTIONS[6:])
            host.terminate()
            log = host.communicate(timeout=25)[1].decode()
    assert replies == [f"shipped {question}" for question in QUESTIONS]
    assert host.returncode == exit_code and "Traceback" not in log and "spantrial:" not in log
    assert asked(sink) == sorted(QUESTIONS + ["warm-up"] * warm_up)


def test_celery_recycles_its_children(sink, tmp_path, monkeypatch):
    tasks = """
        import pathlib, celery
        folders = dict.fromkeys(["data_folder_in", "data_folder_out"], "queue")
        options = folders | {"control_folder": "control", "polling_interval": 0.02}
        app = celery.Celery(broker="filesystem://", broker_transport_options=options)
        app.conf.worker_prefetch_multiplier = 0

        @app.task(name="ask")
        def ask(question):
            pathlib.Path("answers", answer(question)).touch()
    """
    (tmp_path / "app.py").write_text(APP + textwrap.dedent(tasks))
    for folder in ("queue", "answers"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("SPANTRIAL_ENDPOINT", sink.url)
    subprocess.run(
        [sys.executable, "-c", f"import app; [*map(app.ask.delay, {QUESTIONS})]"], cwd=tmp_path, check=True
    )
    command = "celery -A app worker -c 2 --max-tasks-per-child 5 --without-mingle --without-gossip"
    with running(["-m", *command.split()], tmp_path) as worker:
        wait_until(lambda: len(list(tmp_path.glob("answers/*"))) == len(QUESTIONS), 90)
        worker.terminate()
        assert worker.wait(30) == 0
    assert asked(sink) == sorted(QUESTIONS)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_process_pools_keep_every_trace_and_its_scope(method, tmp_path):
    main = f"""
        if __name__ == "__main__":
            import concurrent.futures, multiprocessing
            processes = multiprocessing.get_context("{method}")
            with st.conversation("c", user_id="first"):
                pool = processes.Pool(1)
                executor = concurrent.futures.ProcessPoolExecutor(1, processes)
                executor.submit(len, "").result()
            with pool, executor:
                pool.apply(answer, ["nobody's"])
                executor.submit(answer, "nobody's").result()
                with st.using(agent_version="v2"), st.conversation("c", user_id="ann"):
                    with st.span("batch"):
                        pool.map(answer, ["ann's"] * 2)
                    with st.span("agent", kind="agent", input="tools"):
                        executor.submit(look_up, 1).result()
                        list(pool.imap(look_up, [2]))
                        child = processes.Process(target=look_up, args=[3])
                        child.start()
                        child.join()
    """
    (tmp_path / "app.py").write_text(APP + textwrap.dedent(main))
    done = subprocess.run(
        [sys.executable, "app.py"], cwd=tmp_path, capture_output=True, text=True, timeout=90
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [
        (t["input"], t["agent_version"], t["user_id"], len(t["tools"]), t["complete"]) for t in traces()
    ] == [
        *[("nobody's", "v1", None, 1, True)] * 2,
        (None, "v2", "ann", 0, True),
        *[("ann's", "v2", "ann", 1, True)] * 2,
        ("tools", "v2", "ann", 3, True),
    ]


@pytest.mark.parametrize("when", ["before init", "after init", "after the first trace"])
@pytest.mark.parametrize("library", ["gevent", "eventlet"])
def test_green_threads(library, when, sink):
    patch = {"gevent": "from gevent import monkey; monkey.patch_all()", "eventlet": "green.monkey_patch()"}
    steps = ["st.init()", "answer('first')"]
    steps.insert(["before init", "after init", "after the first trace"].index(when), patch[library])
    app = f"""
        import {library} as green
        {"; ".join(steps)}
        tool = st.tool(lambda number: green.sleep(0.01))
        wait = lambda threads: [each.{"get" if library == "gevent" else "wait"}() for each in threads]

        @st.agent
        def agent(question):
            wait([green.spawn(tool, number) for number in range(2)])

        wait([green.spawn(agent, str(number)) for number in range(20)])
        green.sleep(0.6)
        assert st.flush(timeout=30).ok
        agent("last")
    """
    run_app(app, SPANTRIAL_ENDPOINT=sink.url)
    assert len(sink.spans) == 1 + 21 * 3 and len({span.trace_id for span in sink.spans}) == 22


def test_a_folder_that_cannot_be_written(sink, tmp_path):
    (tmp_path / "file").touch()  # root could write to a folder of any mode
    for ending in ("", "os._exit(0)"):
        app = f"st.init(); answer('hi'); {ending}"
        done = run_app(app, SPANTRIAL_ENDPOINT=sink.url, SPANTRIAL_DATA_DIR=str(tmp_path / "file" / "data"))
        assert not done.stderr
    assert sink.values(INPUT) == ["hi"] * 2
    assert "cannot write" in run_app(app, SPANTRIAL_DATA_DIR=str(tmp_path / "file" / "data")).stderr


ENDLESS_QUERY = "with recursive r(n) as (select 1 union all select n + 1 from r) select count(*) from r"


@pytest.mark.parametrize(
    "work",
    [
        "time.sleep(600)",
        "while True: pass",
        f"import sqlite3; sqlite3.connect(':memory:').execute({ENDLESS_QUERY!r})",
    ],
    ids=["asleep", "in Python", "in native code"],
)
def test_sigterm_flushes_and_ends_the_process(work):
    command = app_command(f"st.init(); answer('last'); print(flush=True)\n{work}")[1:]
    with running(command, None, stdout=subprocess.PIPE) as app:
        app.stdout.readline()
        time.sleep(0.1)
        app.terminate()
        assert app.wait(30) == -signal.SIGTERM
    assert [trace["input"] for trace in traces()] == ["last"]


@pytest.mark.parametrize(
    ("patch", "when", "work"),
    [
        ("gevent.monkey.patch_all", 0, "time.sleep(600)"),
        ("gevent.monkey.patch_all", 1, "while True: pass"),
        ("gevent.monkey.patch_all", 2, "time.sleep(600)"),
        ("eventlet.monkey_patch", 0, "while True: pass"),
        ("eventlet.monkey_patch", 2, "time.sleep(600)"),
    ],
)
def test_sigterm_flushes_under_green_threads(patch, when, work, sink):
    steps = [
        f"st.init(endpoint={sink.url!r})",
        "answer('first')",
        "time.sleep(0.01); answer('last')",
        "print(flush=True)",
        work,
    ]
    steps.insert(when, f"import {patch.rpartition('.')[0]}; {patch}()")
    with running(app_command("\n".join(steps))[1:], None, stdout=subprocess.PIPE) as app:
        app.stdout.readline()
        app.terminate()
        assert app.wait(30) == -signal.SIGTERM
    assert set(sink.values(INPUT)) == {"first", "last"}


def test_sigterm_ends_native_code_that_lets_no_thread_run():
    command = app_command("st.init(); answer('hi'); time.sleep(1.5); print(flush=True); sum(range(10**12))")[
        1:
    ]
    with running(command, None, stdout=subprocess.PIPE) as app:
        app.stdout.readline()
        app.terminate()
        assert app.wait(30) == -signal.SIGTERM


def test_a_busy_app_loses_no_call_that_returned_before_sigterm():
    command = app_command("st.init()\nwhile True: answer('hi'); os.write(1, b'.'); time.sleep(0.001)")[1:]
    with running(command, None, stdout=subprocess.PIPE) as app:
        returned = len(app.stdout.read(200))
        app.terminate()
        returned += len(app.stdout.read())
    assert len(traces()) >= returned


def test_a_handler_that_the_app_sets_later_stays():
    done = run_app("""
        import signal
        st.init()
        answer("hi")
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        signal.signal(signal.SIGTERM, lambda *_: print("handled"))
        time.sleep(0.8)
        os.kill(os.getpid(), signal.SIGTERM)
    """)
    assert done.stdout == "handled\n"


def test_sigterm_ends_the_process_when_a_native_thread_receives_it():
    command = app_command("""
        import ctypes
        st.init()
        answer("last")
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        libc.pthread_create(ctypes.byref(thread), None, getattr(libc, "raise"), ctypes.c_void_p(15))
        time.sleep(20)
    """)
    assert subprocess.run(command).returncode == -signal.SIGTERM
    assert [trace["input"] for trace in traces()] == ["last"]


@pytest.mark.parametrize(("pause", "chain", "code"), [(0, False, 0), (1.2, False, 0), (0, True, -15)])
def test_the_apps_own_faulthandler_works_as_it_does_untraced(pause, chain, code):
    command = app_command(f"""
        import faulthandler, signal, threading
        st.init()
        answer("hi")
        time.sleep({pause})
        faulthandler.register(15, all_threads=False, chain={chain})
        signal.pthread_kill(threading.get_ident(), 15)
        time.sleep(0.7)
    """)
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("most recent call first")) == (code, 1)
    assert len(traces()) == 1


def test_pools_that_are_terminated_end_and_lose_nothing():
    run_app("""
        import multiprocessing
        st.init(instrument=False)
        for _ in range(40):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pool.map(answer, "4567")
    """)
    assert len(traces()) == 160


def test_ending_a_child_at_once_does_not_end_its_parent():
    run_app("""
        st.init()
        for _ in range(30):
            answer("hi")
            if not (child := os.fork()):
                time.sleep(60)
            os.kill(child, 15)
            assert os.wait()[1] == 15
    """)
    assert len(traces()) == 30
