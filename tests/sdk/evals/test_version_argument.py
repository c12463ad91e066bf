"""An agent that picks its prompt by an argument, as a canary's does, is not replayed against itself."""

import asyncio
from functools import partial

import pytest

import spantrial as st
from spantrial.errors import InvalidInput, NotFound
from tests.support.store import command

AGENT, RULES = "booker", ["task_completion_rate"]


@st.tool
def book_room(room):
    return room == "hall"


@st.agent
def book(message, version):
    st.outcome(version == "v3" or book_room({"v1": "attic", "v2": "hall"}[version]))
    return f"{version} answered"


@pytest.fixture
def failing():
    st.init(agent_name=AGENT, agent_version="v1")
    for people in range(8):
        book(f"A room for {people}", "v1")
    return st.evals.run({"agent_id": AGENT}, agent_version="v1", rules=RULES, name=f"{AGENT}@v1")


def replayed_answers(version):
    query = "select distinct output from traces where purpose = 'replay' and agent_version = ?"
    return st.sql(query, [version])["output"].to_pylist()


def test_a_replay_and_a_suite_pass_the_candidates_version(failing, tmp_path, caplog):
    assert st.evals.replay(failing, book, "v3").comparison.verdict == "improvement"
    assert replayed_answers("v3") == ["v3 answered"]
    assert caplog.text.count("'version' held the recorded version, 'v1', so the candidate gets 'v3'") == 1
    st.evals.replay(failing, partial(book, version="v3"), "other")
    assert replayed_answers("other") == ["v3 answered"]

    st.evals.to_tasks(failing, tmp_path / "tasks.yaml")
    suite = st.EvalSet.load(tmp_path / "tasks.yaml")
    assert asyncio.run(st.EvaluationRunner(book, agent_version="v3").run(suite)).pass_rate == 1
    st.init(agent_name=AGENT)
    with pytest.raises(InvalidInput, match=r"held the recorded version, 'v1'; .*--agent-version"):
        asyncio.run(st.EvaluationRunner(book).run(suite))


def test_a_split_inside_the_candidate_gives_the_version_under_test(failing, caplog):
    def serve(message):
        with st.split({"v1": 100, "v3": 0}, key=message) as version:
            return book(message, version)

    assert st.evals.replay(failing, serve, "v3").comparison.verdict == "improvement"
    assert replayed_answers("v3") == ["v3 answered"]
    st.evals.replay(failing, serve, "fix")
    assert replayed_answers("fix") == ["v1 answered"]
    assert "st.split picks by its shares in this replay" in caplog.text
    assert serve("A room") == "v1 answered"


def test_a_misspelt_stub_and_half_a_runs_name_are_pointed_out(failing):
    result = st.evals.replay(failing, book, "v2", stubs={"book_rooms": True})
    assert "was not run (is 'book_rooms' a misspelling of it?)" in str(result)
    for half in AGENT, "v1":
        with pytest.raises(NotFound, match=f"name both the agent and the version: {AGENT}@v1"):
            st.evals.summary(half)


def test_comparing_versions_does_not_hide_a_monitors_runs():
    st.init(agent_name=AGENT)
    st.evals.attach(AGENT, rules=RULES)
    for version in "v1", "v2":
        with st.using(agent_version=version):
            book("A room for two", version)
    st.evals.drift(AGENT)
    done = command("compare", "v1", "v2", "--agent", AGENT, "--rule", "no_errors", "--observe")
    assert f"runs {AGENT}@v1.compared {AGENT}@v2.compared," in done.stderr
    assert [verdict.rule_name for verdict in st.evals.verdicts(f"{AGENT}@v2")] == RULES
