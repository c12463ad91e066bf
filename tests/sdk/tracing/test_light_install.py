"""`pip install ./sdk`. .ci/sdk-check makes the environment, and measures it."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.support.tracing import traces

PYTHON = os.environ.get("LIGHT_PYTHON")
needs_environment = pytest.mark.skipif(not PYTHON, reason="set LIGHT_PYTHON, or run .ci/sdk-check")


def run(code, folder):
    command = [PYTHON, "-c", f"import spantrial as st\n{code}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_it_asks_for_the_same_versions_as_the_whole():
    root = Path(__file__).parents[3]
    whole, light = (
        tomllib.loads((root / at / "pyproject.toml").read_text())["project"] for at in ("", "sdk")
    )
    extras = light["optional-dependencies"]
    assert {*light["dependencies"], *extras.pop("grpc")} <= set(whole["dependencies"])
    assert extras == {name: whole["optional-dependencies"][name] for name in extras}
    assert all(light[key] == whole[key] for key in ("name", "version", "entry-points"))


@needs_environment
def test_it_traces_with_specs_and_masks(either_way, tmp_path):
    app = """
st.init("shop", "v1", st.DecisionSpec(model=st.ModelConfig(provider="p", model_id="m")), mask_pii=True)
st.score("thumbs", "up", session_id=1, time="2026-03-01")
with st.split({"v2": 1}, key=7), st.using(tags={"plan": "pro"}):
    st.agent(lambda question: st.outcome(True))("I am ann@example.com")
[getattr(st, name) for name in dir(st)]
"""
    assert run(app, tmp_path).stderr == ""
    assert [(t["input"], t["outcome"], bool(t["spec_fingerprint"])) for t in traces()] == [
        ("I am [email]", True, True)
    ]
    assert [(t["split_name"], t["tags"]) for t in traces()] == [("default", [("plan", "pro")])]


@needs_environment
@pytest.mark.parametrize(
    "code",
    [
        "st.sql('select 1')",
        "st.evals.run",
        "from spantrial import Task",
        "import spantrial.evals",
        "import spantrial.rules",
        "import spantrial.stats",
    ],
)
def test_anything_else_says_what_to_install(code, tmp_path):
    assert "`pip install .`" in run(code, tmp_path).stderr.splitlines()[-1]


@needs_environment
def test_so_do_the_command_and_grpc(tmp_path):
    done = subprocess.run([Path(PYTHON).with_name("spantrial"), "demo"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "`pip install .`" in done.stderr
    assert (
        "./sdk[grpc]" in run("st.init(grpc_endpoint='http://127.0.0.1:1')", tmp_path).stderr.splitlines()[-1]
    )


@needs_environment
def test_its_pytest_plugin_is_harmless_and_says_what_the_fixture_needs(tmp_path):
    (tmp_path / "test_app.py").write_text("def test_other(): pass\ndef test_suite(spantrial_suite): pass\n")
    shown = run("import pytest; pytest.main(['-Werror'])", tmp_path).stdout
    assert "1 passed, 1 error" in shown
    assert "not part of the light install" in shown
