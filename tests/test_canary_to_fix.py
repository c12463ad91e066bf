"""A bad canary, through explain, tasks, a fix and pytest, to a green gate with no real tool call."""

import shutil
import subprocess
import sys
from pathlib import Path

import spantrial as st
from spantrial_evalrules.userfiles import load_module
from tests.support.store import command
from tests.support.trials import run_pytest

AGENT = """
import spantrial as st

def touch_the_real_world():
    with open("real_calls", "a") as file:
        file.write(".")

@st.tool
def look_up(order):
    touch_the_real_world()
    return {"paid_by": "voucher" if order.startswith("V") else "card"}

@st.tool
def refund(order, method):
    touch_the_real_world()
    return "refunded" if (method == "voucher") == order.startswith("V") else "declined"

def serve(message, method_for):
    if message == "thanks":
        return "You are welcome."
    order = message.split()[-1]
    return f"Your order was {refund(order, method_for(look_up(order)))}."

def v1(message):
    return serve(message, lambda order: order["paid_by"])

def answer(message):
    return serve(message, lambda order: "card")
"""
RULES = """
import spantrial as st

@st.rule(level="session")
def refunded(session):
    return any("refunded" in turn.output for turn in session.traces)
"""
TEST = """
def test_vouchers(spantrial_suite):
    spantrial_suite("vouchers.yaml", "canary_agent.py:answer").batch.save("trials.json", overwrite=True)
"""
STUB = "def refund(order, method):\n    return 'refunded' if method == 'voucher' else 'declined'\n"


def test_from_a_bad_canary_to_a_green_gate(tmp_path, monkeypatch, data_dir):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    for name, text in {"canary_agent.py": AGENT, "canary_rules.py": RULES, "test_gate.py": TEST}.items():
        Path(name).write_text(text)
    agent, rules = load_module("canary_agent.py"), load_module("canary_rules.py")
    st.init(agent_name="shop", instrument=False)
    for user in range(240):
        request = f"Refund my gift voucher V{user}" if user % 4 == 0 else f"Send back the shoes C{user}"
        with st.split({"v1": 50, "v2": 50}, key=user) as version, st.conversation(user, user_id=user):
            for message in request, "thanks":
                st.agent(agent.v1 if version == "v1" else agent.answer)(message)
    old, new = (st.evals.run(agent_version=v, rules=[rules.refunded], name=v) for v in ("v1", "v2"))
    assert st.evals.compare(old, new).verdict == "regression"
    Path("real_calls").unlink()

    group = st.evals.explain(old, new).slices[0]
    assert "voucher" in group.label
    assert command("tasks", "v2", "vouchers.yaml", "--group", 1, "--against", "v1").exit_code == 0
    suite = st.EvalSet.load("vouchers.yaml")
    assert len(suite) == group.b_conversations
    assert all(task.task_id.startswith("refund-my-gift-voucher-v") for task in suite)
    Path("stubs.py").write_text(STUB)
    assert st.evals.replay(group, agent.v1, "v3", stubs="stubs.py").comparison.verdict == "improvement"

    st.shutdown()
    shutil.rmtree(data_dir)
    assert run_pytest(tmp_path, "--spantrial-update-baseline") == {"test_vouchers": ("passed", "")}
    Path("canary_agent.py").write_text(AGENT.replace('order: "card"', 'order: order["paid_by"]'))
    outcome, report = run_pytest(tmp_path)["test_vouchers"]
    assert (outcome, "stubs={'refund': lambda order, method:" in report) == ("failure", True)
    Path("vouchers.yaml").write_text(Path("vouchers.yaml").read_text() + "stubs: stubs.py\n")
    assert run_pytest(tmp_path) == {"test_vouchers": ("passed", "")}
    [baseline] = Path("baselines").iterdir()
    gate = st.compare_runs(baseline, "trials.json")
    assert (gate.verdict, gate.delta) == ("improvement", 1)
    assert not Path("real_calls").exists()


def test_later_commands_find_the_rule_file_and_a_result_that_the_baseline_lacks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("shop_agent.py").write_text(AGENT)
    Path("shop_rules.py").write_text(RULES)
    st.init(agent_name="shop", instrument=False)
    for version, answer in ("v1", load_module("shop_agent.py").v1), ("v2", lambda message: "No."):
        st.agent(answer, name="shop", version=version)("Refund V1")
    st.shutdown()
    command("eval", "--agent", "shop", "--agent-version", "v2", "--rules", "shop_rules.py", "--name", "v2")

    def anew(*arguments):
        done = subprocess.run([sys.executable, "-m", "spantrial", *arguments], capture_output=True, text=True)
        return done.stdout + done.stderr

    replayed = anew("replay", "v2", "shop_agent.py:v1", "--agent-version", "v3")
    assert "{'look_up': lambda order: {'paid_by': 'voucher'}}" in replayed
    anew("tasks", "v2", "suite.yaml")
    assert "shop_rules.py:refunded" in Path("suite.yaml").read_text()
    Path("shop_rules.py").write_text(RULES.replace("any(", "all("))
    assert "refunded has changed in" in anew("tasks", "v2", "other.yaml")
