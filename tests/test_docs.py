"""Runs the examples on each page of the manual, in order, in a folder that holds only support_agent.py.

`python` blocks share a namespace, `bash` blocks must exit 0, and a titled block is written to that file.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.M | re.S)
PREAMBLE = """
import ast, asyncio, pathlib, subprocess
import spantrial
names = {"__name__": "__main__"}

def file(name, text):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text)

def python(text):
    if pending := eval(compile(text, "<page>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
        asyncio.run(pending)

def bash(text):
    spantrial.flush()
    subprocess.run(["bash", "-euc", text], check=True)
"""


def steps_of(page):
    return [
        f"file({title!r}, {text!r})" if title else f"{language}({text!r})"
        for language, title, text in BLOCK.findall(page.read_text())
        if title or language in ("python", "bash")
    ]


@pytest.mark.parametrize("page", list(filter(steps_of, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.delenv("SPANTRIAL_DATA_DIR")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copy(ROOT / "examples" / "support_agent.py", tmp_path)
    script = "\n".join([PREAMBLE, *steps_of(page)])
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
