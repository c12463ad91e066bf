"""A small suite, a grader and a way to run them."""

import asyncio
import os
import subprocess
import sys
from xml.etree import ElementTree

import spantrial as st


class Matches(st.CodeGrader):
    def compute_metrics(self, transcript, task):
        return {"same": transcript.final_output == task.expected, "length": len(str(transcript.final_output))}

    def determine_pass(self, metrics, task):
        return metrics["same"], float(metrics["same"])


def tasks(count=8):
    return [st.Task(task_id=f"t{n:02}", input_data=f"q{n}", expected=f"q{n}") for n in range(count)]


def echo(question):
    return question


def run(agent=echo, graders=None, suite=None, spec=None, **config):
    runner = st.EvaluationRunner(agent, graders or [Matches("matches")], st.RunnerConfig(**config), spec)
    return asyncio.run(runner.run(suite or tasks()))


def run_pytest(folder, *arguments, **environment):
    """Each test's outcome and message, by its name. Of the installed plugins, ours and xdist are loaded."""
    command = [sys.executable, "-m", "pytest", "-pspantrial.pytest_plugin", "-pxdist", "--junitxml=out.xml"]
    settings = os.environ | environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run([*command, *arguments], cwd=folder, env=settings, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return {
        case.get("name"): (case[0].tag, case[0].text) if len(case) else ("passed", "")
        for case in ElementTree.parse(folder / "out.xml").iter("testcase")
    }
