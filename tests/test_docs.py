"""Runs the examples on each page of the manual, in order, in a folder that holds only support_agent.py.

`python` blocks share a namespace, `bash` blocks must exit 0, and a titled block is written to that file.
An `output` block must be among what the page prints, with `...` for a gap.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import build_site, reference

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


def name_of(page):
    return str(page.relative_to(ROOT))


def steps_of(text):
    return [
        f"file({title!r}, {code!r})" if title else f"{language}({code!r})"
        for language, title, code in BLOCK.findall(text)
        if title or language in ("python", "bash")
    ]


def run_examples(text, folder):
    """What they print."""
    shutil.copy(ROOT / "examples" / "support_agent.py", folder)
    env = {name: value for name, value in os.environ.items() if name != "SPANTRIAL_DATA_DIR"}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    command = [sys.executable, "-c", "\n".join([PREAMBLE, *steps_of(text)])]
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-3000:]
    return result.stdout


def unwrapped(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page.read_text())], ids=name_of)
def test_examples_run(page, tmp_path):
    printed = unwrapped(run_examples(page.read_text(), tmp_path))
    for language, _, shown in BLOCK.findall(page.read_text()):
        if language == "output":
            assert [part for part in shown.split("...") if unwrapped(part) not in printed] == []


def test_the_site_builds_with_no_broken_link_and_loads_nothing_from_elsewhere(tmp_path):
    result = build_site.build(tmp_path)
    assert result.returncode == 0, result.stdout
    pages = [page.read_text() for page in (tmp_path / "site").rglob("*.html")]
    assert len(pages) > len(PAGES)
    assert [
        tag for page in pages for tag in re.findall(r'<(?:link|script|img)\b[^>]*="(?:https?:)?//.*?>', page)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere_as_plain_files(page):
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("file", reference.PAGES)
def test_the_generated_reference_is_current(file):
    is_current = (reference.FOLDER / file).read_text() == reference.PAGES[file]()
    assert is_current, "run `make reference`"


def test_the_reference_has_every_public_name():
    page = (reference.FOLDER / "python.md").read_text()
    stubs = {"st": "__init__.pyi", "st.evals": "evals/__init__.pyi", "st.rules": "rules.py"}
    names = [
        f"{prefix}.{name}"
        for prefix, file in stubs.items()
        for name in re.findall(
            r"^from \.?\w\S* import .* as (\w+)$", (ROOT / "sdk/spantrial" / file).read_text(), re.M
        )
    ]
    assert len(names) > 100
    assert [name for name in names if f"### {name}\n" not in page and f"`{name}`" not in page] == []


def test_the_contents_list_every_page():
    listed = re.findall(r"^- \[.+?\]\((.+?)\)", (ROOT / "docs" / "index.md").read_text(), re.M)
    assert {ROOT / "docs" / link for link in [*listed, "index.md"]} == set(PAGES[1:])
