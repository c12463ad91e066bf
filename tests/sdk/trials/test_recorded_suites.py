"""From stored conversations to a file, and from the file to a verdict with no store and no real tool."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as some

import spantrial as st
from spantrial.trials.recorded import RecordedCall, RecordedTurn
from spantrial_evalrules.userfiles import load_module
from tests.support.otlp import span
from tests.support.store import command, store_spans

APP = """
import spantrial as st

real_calls = []

class Closed(Exception):
    pass

@st.tool
def look_up(order):
    real_calls.append("look_up")
    if order.endswith("0"):
        raise Closed("the shop is closed")
    return {"id": 1.10, "email": "ann@example.com", "paid_by": "gift_card", "note": "no\\nrefunds: 007"}

@st.tool
def refund(order, method):
    real_calls.append("refund")
    return "done" if method == "gift_card" else "declined"

def answer(message, choose):
    if not message.startswith("Refund"):
        return "Glad to help."
    try:
        order = look_up(message.split()[-1])
    except Closed as error:
        return f"Sorry, {error}: declined."
    return f"Your refund is {refund(message.split()[-1], choose(order))}."

def bad(message):
    return answer(message, lambda order: "card")

async def fixed(message):
    return answer(message, lambda order: order["paid_by"]).replace(": declined", "")

def asks(message):
    return "What is your postcode?"

@st.rule(level="session", threshold=0.9)
def polite(session):
    return not any("declined" in turn.output for turn in session.traces)

class Accepted(st.CodeGrader):
    def compute_metrics(self, transcript, task):
        return {"declined": "declined" in transcript.final_output}

    def determine_pass(self, metrics, task):
        return not metrics["declined"], 1 - metrics["declined"]
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("shop_app.py").write_text(APP)
    module = load_module("shop_app.py")
    st.init(agent_name="shop", agent_version="bad", instrument=False)
    for number in range(12):
        with st.conversation(f"chat-{number}"):
            for message in "Hi!", f"Refund order A{number}", "thanks":
                st.agent(module.bad)(message)
    module.real_calls.clear()
    yield module
    del sys.modules[module.__name__]


def test_the_file_plays_elsewhere_with_no_store_and_judges_the_fix(app, tmp_path, monkeypatch):
    rules = [app.polite, app.Accepted("accepted"), {"regex": "^(?!.*declined)", "name": "fine"}, "no_errors"]
    run = st.evals.run({"agent_id": "shop"}, rules=rules)
    suite = st.evals.to_tasks(run, "evals/refunds.yaml")
    text = Path("evals/refunds.yaml").read_text()
    assert (suite.tasks[0].task_id[:16], suite.tasks[0].input_data) == ("refund-order-a0-", "Refund order A0")
    assert "- python: ../shop_app.py:polite\n" in text
    assert st.EvalSet.load("evals/refunds.yaml").tasks == suite.tasks
    Path("edited.yaml").write_text(text.replace("user: thanks", "user: cheers"))
    assert st.EvalSet.load("edited.yaml").tasks[0].recorded_turns[2].arguments == {"message": "cheers"}
    st.evals.to_tasks(run, "evals/again.yaml")
    assert Path("evals/again.yaml").read_text() == text

    st.shutdown()
    shutil.rmtree(tmp_path / "data")
    play = ["run", "--eval-set", "evals/refunds.yaml", "--adapter"]
    before = json.loads(
        command(*play, "shop_app.py:bad", "--save-trials", "bad.json", "--format", "json").stdout
    )
    counts = {
        grader["name"]: (grader["passed_count"], grader["gradable_count"]) for grader in before["graders"]
    }
    assert counts == dict.fromkeys(["polite", "accepted", "fine"], (0, 12))
    assert st.TrialBatch.load("bad.json").trials[0].outcomes[2].feedback.startswith("turn 2: ")

    unsure = command(*play, "shop_app.py:fixed", "--baseline", "bad.json")
    [line] = [line.strip() for line in unsure.stdout.splitlines() if line.strip().startswith("stubs=")]
    assert (unsure.exit_code, "10 trials had no sound answer" in unsure.stdout) == (2, True)
    Path("stubs.py").write_text(line.replace("...", "'done'"))
    assert command(*play, "shop_app.py:fixed", "--baseline", "bad.json", "--stubs", "stubs.py").exit_code == 0
    Path("evals/refunds.yaml").write_text(text + "stubs:\n  refund: done\n")
    assert command(*play, "shop_app.py:fixed", "--baseline", "bad.json").exit_code == 0

    off_script = command(*play, "shop_app.py:asks", "--baseline", "bad.json")
    assert (off_script.exit_code, "12 trials went off script" in off_script.stdout) == (2, True)
    assert app.real_calls == []


def test_ungraded_trials_count_alike_in_a_file_and_in_the_store(app):
    suite = st.evals.to_tasks({"agent_id": "shop"}, rules=[app.polite])
    batch = asyncio.run(st.EvaluationRunner(app.fixed, agent_version="v2").run(suite))
    stored = st.evals.run({"purpose": "trial"}, rules=["no_errors"])
    [summary] = st.evals.summary(stored).per_rule
    assert (summary.total, summary.errors) == (batch.gradable_count, 10) == (2, 10)
    assert len(batch.trials[0].transcript.turns) == 3


def test_rules_that_cannot_be_graders_are_named_with_the_reason(app, caplog):
    local = st.rule(lambda trace: False, name="local")
    run = st.evals.run({"agent_id": "shop"}, rules=[app.polite, local, st.rules.Sql("false", name="never")])
    assert [grader["python"][-18:] for grader in st.evals.to_tasks(run).graders] == ["shop_app.py:polite"]
    assert "local is not saved as a grader: nothing at the top level" in caplog.text
    assert "never is not saved as a grader: a SQL rule" in caplog.text


def test_the_masks_apply_and_the_masked_file_still_plays(app, caplog):
    done = command("tasks", "t.yaml", "--agent", "shop", "--rules", "shop_app.py", "--mask-pii")
    st.evals.to_tasks(st.evals.list()[0], "clear.json")
    [warning] = [message for message in caplog.messages if "--mask-pii" in message]
    assert warning.startswith("clear.json holds an email address, a phone number or the like in 10 tasks")
    assert (done.exit_code, "example.com" in Path("t.yaml").read_text()) == (0, False)
    batch = asyncio.run(st.EvaluationRunner(app.bad).run(st.EvalSet.load("t.yaml")))
    assert (batch.gradable_count, app.real_calls) == (12, [])

    st.init(agent_name="shop", instrument=False, mask=lambda text: text.replace("Refund", "Repay"))
    st.evals.to_tasks(st.evals.list()[0], "hook.json")
    assert "refund order" not in Path("hook.json").read_text().lower().replace("-", " ")


def test_secrets_that_another_library_stored_stay_out_of_the_file(tmp_path):
    root = {"openinference.span.kind": "AGENT", "input.value": "log in", "spantrial.agent.id": "shop"}
    tool = {
        "openinference.span.kind": "TOOL",
        "tool.name": "sign_on",
        "input.value": '{"password": "hunter2x"}',
    }
    store_spans(
        [span("agent", root), span("sign_on", tool | {"output.value": "got hunter2x"}, id=2, parent=1)]
    )
    suite = st.evals.to_tasks({"agent_id": "shop"}, tmp_path / "t.yaml", rules=[st.rules.Sql("false")])
    assert "hunter2x" not in (tmp_path / "t.yaml").read_text()
    for agent, why in (
        (print, "sign_on without @st.tool"),
        (st.HTTPAdapter("http://127.0.0.1:9"), "HTTP"),
    ):
        with pytest.raises(st.SpantrialError, match=why):
            asyncio.run(st.EvaluationRunner(agent, ["no_errors"]).run(suite))


def test_an_ordinary_task_beside_recorded_ones_runs_no_tool_either(app):
    recorded = st.evals.to_tasks({"agent_id": "shop"}, rules=[app.polite])
    mixed = st.EvalSet(tasks=[*recorded, st.Task(task_id="new", input_data="Refund order Z9")])
    batch = asyncio.run(st.EvaluationRunner(app.bad, ["no_errors"]).run(mixed.select(["new"])))
    assert ([trial.status for trial in batch.trials], app.real_calls) == (["diverged"], [])


TEXT = some.text(some.characters(codec="utf-8")) | some.sampled_from(
    ["no", "007", "1e3", "~", " a\n b \n\n", ""]
)
KEYS = TEXT | some.sampled_from(["id", "name", "text", "version"])
DATA = some.recursive(
    some.none() | some.booleans() | some.integers(-(2**53), 2**53) | some.floats(-1e30, 1e30) | TEXT,
    lambda inner: some.lists(inner, max_size=3) | some.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(TEXT, DATA)
def test_any_recording_comes_back_from_a_file_as_it_was(tmp_path, said, result):
    turn = RecordedTurn(user=said, calls=[RecordedCall(tool="t", arguments={"id": result}, result=result)])
    suite = st.EvalSet(tasks=[st.Task(input_data=said, recorded_turns=[turn])], graders=["no_errors"])
    for suffix in "yaml", "json", "jsonl":
        suite.save(path := tmp_path / f"suite.{suffix}", overwrite=True)
        loaded = st.EvalSet.load(path)
        assert (loaded.graders, repr(loaded.tasks[0].to_dict())) == (
            ["no_errors"],
            repr(suite.tasks[0].to_dict()),
        )


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("tasks:\n- recorded_turns:\n  - user: hi\n    cals: []", "task 1: recorded_turns has no key 'cals'"),
        (
            "tasks:\n- recorded_turns:\n  - user: hi\n    calls: [{tool: t}]",
            "1 calls 1 arguments: Field required",
        ),
        ("format: spantrial.tasks\nstub: a.py\ntasks: [{input: hi}]", "no key 'stub'"),
        ("format: spantrial.tasks\nversion: 2\ntasks: [{input: hi}]", "upgrade spantrial"),
    ],
)
def test_a_slip_in_an_edited_file_is_named(tmp_path, text, why):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(st.SpantrialError, match=why):
        st.EvalSet.load(tmp_path / "t.yaml")
