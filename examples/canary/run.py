"""Takes two candidates through 5%, 25% and 50% of the users. The bad one is stopped, the good one cleared.

    pip install '.[openai]' fastapi
    python examples/canary/run.py

It starts a collector, the agent's service, a fake model and a feedback worker, and plays the users.
"""

import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

import spantrial as st

USERS_AT_PERCENT = {5: 200, 25: 240, 50: 300}
users = itertools.count()


def start(stack, *arguments, **options):
    process = stack.enter_context(
        subprocess.Popen([sys.executable, *arguments], cwd=Path(__file__).parent, **options)
    )
    stack.callback(process.terminate)
    return process


def serve(stack, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start(stack, "-m", *arguments, "--port", str(port))
    return f"http://127.0.0.1:{port}"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("Gave up waiting.")
        time.sleep(0.2)


def is_up(url):
    try:
        return httpx.get(url)
    except httpx.TransportError:
        return None


def play_users(service, feedback, count):
    for number in itertools.islice(users, count):
        asked = {"user": f"u-{number}", "session": f"s-{number}", "question": f"Where is order {number}?"}
        reply = service.post("/ask", params=asked).json()
        if number % 4:  # the others give no feedback
            print(
                json.dumps({"session": asked["session"], "up": "Friday" in reply}), file=feedback, flush=True
            )


def roll_out(service, feedback, candidate):
    def state():
        return service.get("/rollout").json()

    for percent, count in USERS_AT_PERCENT.items():
        print(f"{candidate} at {percent}%", flush=True)
        service.post("/rollout", params={"candidate": candidate, "percent": percent})
        play_users(service, feedback, count)
        if state()["stopped"]:
            break
    wait_until(lambda: state()["cleared"] or state()["stopped"])
    print(f"{candidate} is {'cleared' if state()['cleared'] else 'stopped'}.")
    print(st.evals.drift("support", "v1", candidate), end="\n\n", flush=True)


with ExitStack() as stack:
    folder, uvicorn = (
        stack.enter_context(tempfile.TemporaryDirectory()),
        ["uvicorn", "--log-level", "warning"],
    )
    collector = serve(stack, "spantrial", "serve", "--data-dir", folder, "--grpc-port", "0")
    model = serve(stack, *uvicorn, "fake_model:app")
    os.environ.update(SPANTRIAL_ENDPOINT=collector, OPENAI_BASE_URL=f"{model}/v1", OPENAI_API_KEY="none")
    url = serve(stack, *uvicorn, "service:app")
    worker = start(stack, "feedback.py", stdin=subprocess.PIPE, text=True)
    wait_until(lambda: all(map(is_up, (collector, model, url))))

    # A wide threshold, so that a few hundred users decide it.
    st.evals.attach(
        "support",
        rules=[st.rules.Score("thumbs")],
        guards=["cost<=+20%"],
        threshold=0.1,
        webhook=f"{url}/alerts",
    )
    client = stack.enter_context(httpx.Client(base_url=url, timeout=60))
    for version in "v2", "v3":
        roll_out(client, worker.stdin, version)
