"""Frameworks that trace through the global provider, with the light install.

They hold OpenTelemetry at other versions than our checks do, so .ci/sdk-check gives them an environment.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.fake_models import ANSWER, ARGUMENTS, INPUT_TOKENS
from tests.support.tracing import spans, traces

PYTHON = os.environ.get("FRAMEWORKS_PYTHON")
pytestmark = [
    pytest.mark.skipif(not PYTHON, reason="set FRAMEWORKS_PYTHON, or run .ci/sdk-check"),
    pytest.mark.usefixtures("models"),
]


@pytest.mark.parametrize("framework", ["adk", "strands", "microsoft"])
@pytest.mark.parametrize("instrumentor", ["with", "without"])
def test_a_framework_is_recorded_and_the_app_can_still_set_its_provider(framework, instrumentor):
    command = [PYTHON, Path(__file__).with_name("framework_app.py"), framework, instrumentor]
    environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "spantrial" not in done.stderr, done.stderr
    stored = traces()
    assert [(t["user_id"], t["tools"], t["llm_calls"], t["input_tokens"], t["complete"]) for t in stored] == [
        (user, ["weather"], 2, 2 * INPUT_TOKENS, True)
        for user in ("decorated", "ann", "bob", "sampled", "not sampled")
    ]
    assert [(t["input"], t["output"]) for t in stored[:3]] == [("Weather?", ANSWER)] * 3
    assert json.loads(next(s["tool_arguments"] for s in spans() if s["kind"] == "tool")) == ARGUMENTS
    with_us, without_us = map(json.loads, done.stdout.splitlines()[-2:])
    assert with_us == without_us != []


def test_the_context_that_a_framework_gives_a_tool_is_not_recorded():
    script = """
import agent_framework, google.adk.tools, strands
import spantrial as st

@st.tool
def weather(
    city: str,
    a: google.adk.tools.ToolContext,
    b: strands.ToolContext,
    c: agent_framework.FunctionInvocationContext,
): ...

st.init("app", instrument=False)
weather("Oslo", "state", "state", "state")
"""
    subprocess.run([PYTHON, "-c", script], check=True, timeout=120)
    assert [json.loads(span["tool_arguments"]) for span in spans()] == [{"city": "Oslo"}]
