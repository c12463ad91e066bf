import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry import context

import spantrial as st
from tests.support.tracing import traces


@pytest.mark.parametrize("provider", ["no provider", "own provider"])
def test_a_block_holds_for_its_whole_request_and_no_other(provider):
    command = [sys.executable, Path(__file__).with_name("web_apps.py"), provider]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, "")
    found = {t["input"]: (t["agent_version"], t["split_name"], t["session_id"], t["tags"]) for t in traces()}
    assert len(found) == 67 and {trace["agent_id"] for trace in traces()} == {"shop"}
    assert found == {
        user: ("v1", None, None, None) if user.endswith("-") else ("v2", "default", user, [("plan", "pro")])
        for user in found
    }


def test_a_context_that_the_app_hands_over_keeps_its_scope(tracing):
    answer = st.agent(lambda question: "done")
    with st.using(agent_version="v2"):
        saved = context.get_current()
    with st.using(agent_version="v3"):
        token = context.attach(saved)
        answer("a queued job")
        context.detach(token)
        answer("the worker's own")
    assert [trace["agent_version"] for trace in traces()] == ["v2", "v3"]
