"""How the files beside this one were made: `python make.py FOLDER`, by the release that brought format 2.

Do not make them again, since a later release would write its own format.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import spantrial as st

COMMAND = sys.executable, "-m", "spantrial"
SHORT = st.rules.Sql("length(output) < 80", name="short")
RULES = ["task_completion_rate", SHORT, st.rules.Score("thumbs")]
SUITE = """
tasks:
  - task_id: where
    input_data: Where is order 1?
    recorded_turns:
      - user: Where is order 1?
        calls: [{tool: find_order, arguments: {order: 1}, result: {status: shipped}}]
  - task_id: unanswered
    input_data: Where is order 2?
    recorded_turns: [{user: "Where is order 2?"}]
"""


@st.tool
def find_order(order):
    return {"status": "shipped"}


@st.agent
def answer(message):
    status = find_order(int(message.rstrip("?").split()[-1]))["status"]
    with st.span("chat", kind="llm") as call:
        call.set_model("house-model")
        call.set_usage(input_tokens=100, output_tokens=20)
    return f"It has {status}. 谢谢"


class Length(st.CodeGrader):
    def compute_metrics(self, transcript, task):
        return {"length": len(transcript.final_output)}

    def determine_pass(self, metrics, task):
        return True, 1.0


def traffic(version, count):
    """Each conversation gets its outcome and a thumb afterwards. Half of v2's are bad."""
    spec = st.DecisionSpec(prompts=st.PromptSpec.from_prompts(system_prompt=f"Prompt of {version}"))
    for number in range(count):
        session, good = f"{version}-{number}", version != "v2" or number % 2 == 0
        with (
            st.using(agent_version=version, spec=spec),
            st.conversation(session, user_id=f"u-{number}", tags={"plan": "pro"}),
        ):
            answer(f"Where is order {number}?")
            st.end_conversation()
        st.outcome(good, session_id=session)
        st.score("thumbs", good, session_id=session, comment="très bien" if good else None)
    st.flush()


def fill_store():
    subprocess.run([*COMMAND, "prices", "set", "house-model", "--input", "1", "--output", "5"], check=True)
    st.init(agent_name="shop")
    st.evals.attach("shop", rules=RULES, guards=["cost<=+10%"], threshold=0.05)
    for version in "v1", "v2":
        traffic(version, 20)
        st.evals.run(agent_version=version, rules=RULES, name=version)
    st.evals.run(agent_version="v2", rules=[Length()], name="measured")
    with st.split({"a": 50, "b": 50}, key="u-0"), st.using(agent_name="other"):
        answer("Where is order 0?")
    st.score("mood", "calm", session_id="never-stored")
    st.evals.drift("shop")
    [trace_id] = st.sql("select trace_id from traces where session_id = 'v2-1'")[0].to_pylist()
    st.evals.label(trace_id, "short", True, "it was fine", labeller="first")
    st.evals.label(trace_id, "short", False, labeller="second")
    st.shutdown()


def fill_archive():
    shutil.copytree("data", "served")  # a store that writes an archive records its path
    arguments = "serve", "--data-dir", "served", "--port", "0", "--grpc-port", "0", "--archive", "archive"
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as collector:
        collector.stdout.readline()
        collector.terminate()  # it copies what is left as it stops
        collector.communicate()


def save_trials(path):
    Path("suite.yaml").write_text(SUITE)
    suite = st.EvalSet.load("suite.yaml")
    asyncio.run(st.EvaluationRunner(answer, [Length()]).run(suite)).save(path)


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith((".lock", "/tmp")) else member


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["SPANTRIAL_DATA_DIR"] = "data"
        fill_store()
        fill_archive()
        st.init(agent_name="shop")
        traffic("v3", 5)  # nothing opens the store again, so this stays in the spool
        st.init(agent_name="shop", data_dir="trials")
        save_trials(folder / "trials.json")
        st.shutdown()
        with tarfile.open(folder / "folders.tar.xz", "w:xz") as folders:
            for name in "data", "archive":
                folders.add(name, filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
