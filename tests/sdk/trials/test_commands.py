import csv
import json
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import spantrial as st
from spantrial.cli import cli
from spantrial.errors import InvalidInput
from testkit.collector import spantrial
from tests.support.fake_models import FakeModels
from tests.support.trials import Matches, run, tasks

EXAMPLES = Path(__file__).parents[3] / "examples"
CONFIG = """
eval_set: tasks.jsonl
adapter: agent.py:answer
graders: [{contains: fine}]
num_runs: 5
checkpoint: out/checkpoint.jsonl
outputs: {trials: out/trials.json, results: out/results.json, report: out/report.md}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name in [name for name in sys.modules if name.partition("@")[0] in ("agent", "grader")]:
        del sys.modules[name]


def project(agent="def answer(question): return 'fine'", config=CONFIG, suite=None):
    Path("agent.py").write_text(textwrap.dedent(agent))
    Path("spantrial.yaml").write_text(config)
    st.EvalSet(tasks=suite or tasks(20)).save("tasks.jsonl", overwrite=True)


def invoke(command):
    return CliRunner().invoke(cli, command, catch_exceptions=False)


def test_the_starter_project_passes_unchanged_and_fails_when_broken():
    for command in ("init", "run", "baseline save", "run"):
        assert invoke(command).exit_code == 0
    assert invoke("baseline check --output check.xml").exit_code == 0
    assert ElementTree.parse("check.xml").find(".//testcase") is not None
    assert "Refunds reach" not in Path("evals/baseline.json").read_text()

    agent = Path("evals/agent.py")
    agent.write_text(
        agent.read_text().replace("question.lower()", "question.upper()").replace("Answer from", "Use")
    )
    broken = spantrial("run", "--baseline", "evals/baseline.json")
    assert broken.returncode == 1, broken.stderr
    assert "What changed: DecisionSpec prompts" in broken.stdout
    assert (
        json.loads(Path("evals/results/results.json").read_text())["baseline_check"]["verdict"]
        == "regression"
    )
    assert invoke("baseline check --observe").exit_code == 0
    with pytest.raises(InvalidInput, match="would be replaced"):
        invoke("init")


def test_the_next_commands_run_as_printed_and_leave_the_full_run_alone():
    suite = [
        st.Task(task_id=name, input_data=n) for n, name in enumerate(["a b; $(x)", "-dash", *"cdefghijk"])
    ]
    project("def answer(n): return 'fine'\ndef worse(n): return 'fine' * (n > 1)", suite=suite)
    invoke("run --save-trials v1.json")
    invoke("run --adapter agent.py:worse")
    Path("out/checkpoint.jsonl").write_text("of another run")
    before = {file: file.read_bytes() for file in Path("out").iterdir()}
    printed = spantrial("compare", "../v1.json", "trials.json", "--guard", "error_rate<=50%", cwd="out")
    assert printed.returncode == 2
    commands = printed.stdout.partition("Next:")[2].partition("\n\n")[0]

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    rerun = subprocess.run(
        ["sh", "-ec", commands], cwd="out", env=os.environ | {"PATH": path}, capture_output=True
    )
    assert b"over 2 tasks): -dash 1.000 -> 0.000 (p < 0.0001), a b; $(x) 1.000" in rerun.stdout, rerun.stderr
    assert b"error_rate<=50%" in rerun.stdout
    assert {file: file.read_bytes() for file in Path("out").iterdir() if file.is_file()} == before


def test_several_values_follow_one_flag_and_reports_keep_text_as_text():
    project("def answer(question): print('noise'); raise ValueError('<script>|\\x1b[2J')")
    shown = invoke("run --task-id t02 t03 t00 --num-runs 2 --report r.md --html-report r.html --format json")
    assert [task["task_id"] for task in json.loads(shown.stdout)["tasks"]] == ["t02", "t03", "t00"]
    assert not Path("out").exists()
    assert "&lt;script&gt;" in Path("r.html").read_text()
    assert r"\<script\>\|" in Path("r.md").read_text()
    assert "\x1b" not in spantrial("run", "--task-id", "t00").stdout


def test_a_real_clients_calls_nest_in_their_trials_without_init():
    project("""
        import openai
        client = openai.AsyncOpenAI()
        async def answer(question):
            await client.chat.completions.create(
                model="gpt-4o-mini", messages=[{"role": "user", "content": question}]
            )
            return "fine"
    """)
    with FakeModels() as models:
        done = spantrial("run", "--num-runs", 1, env=os.environ | models.environment)
    assert done.returncode == 0, done.stderr
    stored = st.sql("select trace_id, input_tokens + output_tokens as tokens from traces where llm_calls = 1")
    trials = st.TrialBatch.load("out/trials.json").trials
    assert {row["trace_id"]: row["tokens"] for row in stored.to_pylist()} == {
        t.trace_id: t.tokens for t in trials
    }
    assert all(trial.tokens for trial in trials)


def test_an_earlier_run_is_kept(caplog):
    project()
    invoke("run")
    first = Path("out/trials.json").read_bytes()
    invoke("run")
    [kept] = Path("out").glob("trials.*.json")
    assert kept.read_bytes() == first != Path("out/trials.json").read_bytes()
    assert kept.name in caplog.text
    invoke("run --overwrite")
    assert list(Path("out").glob("trials.*.json")) == [kept]


def test_a_killed_run_resumes():
    project("""
        import os, pathlib
        def answer(question):
            with open("calls", "a") as calls:
                print(question, file=calls)
            if len(pathlib.Path("calls").read_text().split()) == 31:
                os.kill(os.getpid(), 9)
            return "fine"
    """)
    assert spantrial("run", "--max-concurrency", 1).returncode == -signal.SIGKILL
    assert invoke("run").exit_code == 0
    assert len(Path("calls").read_text().split()) == 101
    assert st.TrialBatch.load("out/trials.json").passed_count == 100


def test_an_agent_that_hangs_in_a_thread_pool_does_not_hang_the_command():
    project("""
        import asyncio, threading
        async def answer(question):
            await asyncio.to_thread(threading.Event().wait)
    """)
    done = spantrial("run", "--task-id", "t00", "--timeout", 0.1)
    assert (done.returncode, "0/5" in done.stdout) == (0, True)
    assert st.sql("from traces where status = 'error'").num_rows == 5


def test_a_run_with_nothing_graded_exits_2():
    project("import spantrial as st\ndef answer(question): raise st.InfraError('no sandbox')")
    shown = invoke("run")
    assert (shown.exit_code, "100 x infrastructure: InfraError: no sandbox" in shown.stdout) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_runs: 5", "num_run: 5", "no key 'num_run'; the keys are eval_set"),
        ("num_runs: 5", "num_runs: many", "num_runs should be a valid integer"),
        ("eval_set: tasks.jsonl", "", "needs --eval-set"),
        ("agent.py:answer", "agent.py:reply", "has no 'reply'; it has answer"),
        ("agent.py:answer", "agent.py", "as in FILE.py:NAME"),
        ("agent.py:answer", "absent.answer", "Cannot load absent: ModuleNotFoundError"),
        ("agent.py:answer", "{url: '${UNSET_URL}'}", "environment variable UNSET_URL"),
        ("contains", "contain", "Unknown rule 'contain'"),
        ("out/report.md", "tasks.jsonl", "named for both eval_set and report"),
        ("out/report.md", "agent.py/report.md", "Cannot make the folder"),
        ("num_runs: 5", "baseline: {enabled: yes}", "Cannot read spantrial-baseline.json"),
    ],
)
def test_a_bad_config_is_refused_before_the_agent_runs(old, new, message):
    project("def answer(question): open('called', 'w').close()", CONFIG.replace(old, new))
    with pytest.raises(InvalidInput, match=message):
        invoke("run")
    assert not Path("called").exists()


def test_paths_are_relative_to_the_config_file(monkeypatch, folder):
    project(config="run:" + textwrap.indent(CONFIG + "spec: {global_seed: 7}", "  "))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert invoke("run --config ../spantrial.yaml").exit_code == 0
    assert st.TrialBatch.load(folder / "out/trials.json").provenance.spec["global_seed"] == 7


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (
            lambda: run(suite=[st.Task(task_id="t00", input_data="new"), *tasks()[1:]]).save("b.json"),
            "edited: t00",
        ),
        (lambda: run(graders=[Matches("matches"), "no_pii"]).save("b.json"), "graders changed"),
        (lambda: Path("b.json").write_bytes(Path("a.json").read_bytes()[:-40]), "truncated"),
        (lambda: (project(), invoke("run --output b.json")), "results file, which has no trials"),
        (lambda: edited('"version": 1', '"version": 2'), "upgrade spantrial"),
        (
            lambda: edited('"score":1.0,"metrics"', '"score":"high","metrics"'),
            "damaged at trials.0.outcomes.0.score",
        ),
        (lambda: None, "Cannot read b.json"),
    ],
)
def test_an_unfair_or_unreadable_comparison_exits_2_with_the_cause(fault, cause):
    run().save("a.json")
    fault()
    done = spantrial("compare", "a.json", "b.json", "--observe")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert cause in done.stderr


def edited(old, new):
    Path("b.json").write_text(Path("a.json").read_text().replace(old, new))


def test_files_and_stored_runs_give_the_same_verdict():
    for version, agent in (("v1", lambda question: question), ("v2", lambda question: "wrong")):
        with st.using(agent_name="support", agent_version=version):
            run(agent, num_runs=2).save(f"{version}.json")
        st.evals.run(agent_version=version, rules=[Matches("matches")], name=version)
    of_files, of_runs = (
        invoke("compare v1.json v2.json --output c.json"),
        invoke("compare v1 v2 --format json"),
    )
    assert (of_files.exit_code, of_runs.exit_code) == (1, 1)
    written, printed = json.loads(Path("c.json").read_text()), json.loads(of_runs.stdout)
    for key in ("delta", "ci_lower", "p_value", "verdict", "reliability"):
        assert written[key] == printed[key]
    assert invoke("compare v1.json v2.json --format markdown").stdout.startswith("### Verdict: REGRESSION")
    assert invoke("compare v1.json v2").exit_code == 1


def test_stored_trials_of_an_edited_task_are_refused_or_excluded():
    before = [replace(task, metadata={"x": 1, "y": 2}) for task in tasks()]
    after = [replace(task, metadata={"y": 2, "x": 1}) for task in tasks()]
    after[1] = replace(after[1], expected="wrong")  # edited to fit the new answer
    for version, suite, agent in (
        ("v1", before, lambda question: question),
        ("v2", after, lambda _: "wrong"),
    ):
        with st.using(agent_name="support", agent_version=version):
            run(agent, suite=suite, num_runs=2)
        st.evals.run(agent_version=version, rules=[Matches("matches")], name=version)

    with pytest.raises(InvalidInput, match=r"\(edited: t01\)"):
        st.evals.compare("v1", "v2")
    rest = json.loads(invoke("compare v1 v2 --unmatched-tasks exclude --format json").stdout)
    assert (rest["verdict"], rest["delta"], rest["coverage"]["both"]) == ("regression", -1, 14)
    assert sorted(flip["case_id"] for flip in rest["flips"]) == [f"t{n:02}" for n in range(8) if n != 1]
    assert "tasks excluded (edited: t01)" in rest["notes"]


def test_a_comparison_as_csv_has_a_row_for_each_rule():
    run(graders=[Matches("=matches")]).save("a.json")
    run(lambda _: "wrong", graders=[Matches("=matches")]).save("b.json")
    printed = invoke("compare a.json b.json --format csv --output c.csv").stdout
    [row] = csv.DictReader(printed.splitlines())
    assert (row["rule_name"], float(row["delta"]), row["verdict"]) == ("'=matches", -1, "regression")
    assert Path("c.csv").read_text().splitlines() == printed.splitlines()


@pytest.mark.parametrize(
    ("example", "lines"),
    [
        ("version_compare", ["v1 [20a1b674339b]", "v2 [cc545403c02b]", "Verdict: IMPROVEMENT (exit 0)"]),
        (
            "noise_aware_regression",
            ["infrastructure, does not block", "agent, blocks", "infrastructure, blocks"],
        ),
    ],
)
def test_the_examples(example, lines):
    printed = subprocess.check_output([sys.executable, EXAMPLES / f"{example}.py"], text=True)
    assert [line for line in lines if line not in printed] == []
