"""The `spantrial_suite` fixture, in a project of its own."""

import json

from tests.support.trials import run_pytest

TESTS = """
import asyncio, os
import pytest
import spantrial as st

CHANGED = "CHANGED" in os.environ
few = st.EvalSet(tasks=[st.Task(input_data=str(n)) for n in range(7)])

async def agent(question):
    await asyncio.sleep(0)
    return "no" if CHANGED and int(question) % 2 else "yes"

def test_regresses(spantrial_suite):
    spantrial_suite("tasks.json", agent, graders=[{"equals": "yes"}])

def test_holds(spantrial_suite):
    assert spantrial_suite(config="spantrial.yaml").batch.total_count == 200

@pytest.mark.parametrize("choice", [None, "skip", "pass"])
def test_unsure(spantrial_suite, choice):
    spantrial_suite(few, agent, graders=["no_errors"], cannot_tell=choice)

def test_in_a_loop(spantrial_suite):
    async def on_this_loop():
        async def same_loop(question):
            assert asyncio.get_running_loop() is loop

        loop, options = asyncio.get_running_loop(), {"graders": ["no_errors"], "cannot_tell": "pass"}
        assert (await spantrial_suite.run(few, same_loop, **options)).batch.pass_rate == 1
        spantrial_suite(few, agent, **options)

    asyncio.run(on_this_loop())

if CHANGED:
    def test_new(spantrial_suite):
        spantrial_suite(few, lambda question: 1 / 0, graders=["no_errors"])
"""
CONFIG = """
eval_set: tasks.json
adapter: app.py:answer
graders: [no_errors]
num_runs: 5
outputs: {trials: trials.json}
"""


def test_baselines_are_saved_by_several_workers_and_then_held_to(tmp_path):
    (folder := tmp_path / "checks").mkdir()
    (folder / "test_agent.py").write_text(TESTS)
    (folder / "tasks.json").write_text(json.dumps([{"input": str(n)} for n in range(40)]))
    (folder / "app.py").write_text("def answer(question):\n    return 'yes'")
    (folder / "spantrial.yaml").write_text(CONFIG)
    assert set(run_pytest(tmp_path, "-n2", "--spantrial-update-baseline").values()) == {("passed", "")}
    assert len(list(folder.glob("baselines/*.json"))) == 6
    assert [path.name for path in sorted(folder.glob("*.json"))] == ["spantrial-baseline.json", "tasks.json"]

    results = run_pytest(tmp_path, CHANGED="1")
    assert {name: outcome for name, (outcome, _) in results.items()} == {
        "test_regresses": "failure",
        "test_holds": "passed",
        "test_unsure[None]": "failure",
        "test_unsure[skip]": "skipped",
        "test_unsure[pass]": "passed",
        "test_in_a_loop": "passed",
        "test_new": "failure",
    }
    assert results["test_regresses"][1].startswith("tasks: a regression")
    assert "pass rate 50.0%" in results["test_regresses"][1]
    assert "cannot tell" in results["test_unsure[None]"][1]
    assert results["test_new"][1].endswith(
        "pytest checks/test_agent.py::test_new --spantrial-update-baseline"
    )


def test_a_project_that_does_not_use_it_imports_nothing_heavy(tmp_path):
    (tmp_path / "test_other.py").write_text("""
import sys

def test_modules():
    ours = {name for name in sys.modules if name.startswith("spantrial")}
    assert ours == {"spantrial", "spantrial.install", "spantrial.pytest_plugin"}
    assert sys.modules.keys().isdisjoint(["numpy", "duckdb", "opentelemetry", "pydantic", "yaml"])
""")
    assert run_pytest(tmp_path) == {"test_modules": ("passed", "")}
