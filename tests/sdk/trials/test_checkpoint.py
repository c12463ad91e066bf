import asyncio

import pytest

import spantrial as st
from spantrial.errors import InvalidInput
from tests.support.trials import Matches, run, tasks


class Agent:
    def __init__(self, stop_at=None):
        self.stop_at, self.asked = stop_at, []

    def __call__(self, question):
        if len(self.asked) == self.stop_at:
            raise KeyboardInterrupt
        self.asked.append(question)
        if question == "q1" and self.stop_at:
            raise st.InfraError("down")
        return question


@pytest.fixture
def interrupted(tmp_path):
    """Five trials were finished, one of them by an infrastructure error."""
    path = tmp_path / "checkpoint.jsonl"
    with pytest.raises(KeyboardInterrupt):
        run(Agent(stop_at=5), max_concurrency=1, checkpoint_path=path)
    return path


def test_a_run_resumes_without_repeating_finished_trials(interrupted):
    with interrupted.open("ab") as file:
        file.write(b'{"task_id": "t05", "run_in')
    agent = Agent()
    batch = run(agent, checkpoint_path=interrupted)
    assert sorted(agent.asked) == ["q1", "q5", "q6", "q7"]
    assert [(t.transcript.final_output, t.passed) for t in batch.trials] == [
        (f"q{n}", True) for n in range(8)
    ]


def test_a_finished_run_is_never_taken_for_the_next_one(interrupted):
    run(Agent(), checkpoint_path=interrupted)
    agent = Agent()
    run(agent, checkpoint_path=interrupted)
    assert len(agent.asked) == 8


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"suite": tasks(7)}, "tasks"),
        ({"graders": [Matches("other")]}, "graders"),
        ({"num_runs": 2}, "number of runs"),
        ({"spec": st.DecisionSpec(global_seed=1)}, "spec"),
        ({"agent": lambda question: question}, "agent"),
    ],
)
def test_a_different_run_is_refused(interrupted, change, named):
    before = interrupted.read_bytes()
    with pytest.raises(InvalidInput, match=rf"different run \(changed: {named}\)"):
        run(**{"agent": Agent(), **change}, checkpoint_path=interrupted)
    assert interrupted.read_bytes() == before


def test_another_file_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InvalidInput, match="not a checkpoint"):
        run(checkpoint_path=tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_cancelling_a_run_does_not_fail_the_trials_in_hand(tmp_path):
    config = st.RunnerConfig(checkpoint_path=tmp_path / "checkpoint.jsonl")

    async def cancel_and_resume():
        started, may_answer = asyncio.Event(), asyncio.Event()

        async def agent(question):
            started.set()
            await may_answer.wait()
            return question

        runner = st.EvaluationRunner(agent, [Matches()], config)
        first = asyncio.create_task(runner.run(tasks()))
        await started.wait()
        first.cancel()
        await asyncio.wait([first])
        may_answer.set()
        return await runner.run(tasks())

    assert asyncio.run(cancel_and_resume()).pass_rate == 1
    assert st.sql("select status from traces")["status"].to_pylist() == ["ok"] * 8


def test_an_edit_to_a_file_that_the_agent_imports_is_refused(tmp_path, monkeypatch):
    (tmp_path / "late_prompts.py").write_text("PROMPT = 'one'")
    monkeypatch.syspath_prepend(tmp_path)

    def agent(question):
        if question == "q3":
            raise KeyboardInterrupt
        return __import__("late_prompts").PROMPT

    with pytest.raises(KeyboardInterrupt):
        run(agent, max_concurrency=1, checkpoint_path=tmp_path / "checkpoint.jsonl")
    (tmp_path / "late_prompts.py").write_text("PROMPT = 'two'")
    with pytest.raises(InvalidInput, match=r"changed: late_prompts\.py"):
        run(agent, checkpoint_path=tmp_path / "checkpoint.jsonl")


def test_an_edited_prompt_file_is_refused_and_the_agents_own_log_is_not(tmp_path, monkeypatch):
    (tmp_path / "texts").mkdir()
    (prompt := tmp_path / "texts" / "system.md").write_text("one")
    (tmp_path / "log.txt").write_text("")
    (tmp_path / "reads_prompt.py").write_text(
        "from pathlib import Path\nhere = Path(__file__).parent\n"
        "PROMPT, LOG = (here / 'texts' / 'system.md').read_text(), here / 'log.txt'"
    )
    monkeypatch.syspath_prepend(tmp_path)
    log = __import__("reads_prompt").LOG

    def agent(question):
        log.write_text(question)
        if question == "q3":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(agent, max_concurrency=1, checkpoint_path=tmp_path / "checkpoint.jsonl")
    prompt.write_text("two")
    with pytest.raises(InvalidInput, match=r"changed: system\.md\)"):
        run(agent, checkpoint_path=tmp_path / "checkpoint.jsonl")
