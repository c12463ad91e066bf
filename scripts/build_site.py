"""Builds the manual as a site, in build/manual/site. A broken link or anchor fails it.

python -m scripts.build_site
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
# Copied as they lie in the repository, so that one relative link works in both places.
SOURCES = ("README.md", "CHANGELOG.md", "docs", "examples")
CONFIG = {
    "site_name": "spantrial",
    "docs_dir": "source",
    "use_directory_urls": False,
    "validation": {"invalid_links": True, "invalid_link_anchors": True},
    "extra_css": ["style.css"],
    "extra": {"generator": False},
    "theme": {
        "font": False,  # else each page asks a font service
        "features": ["content.code.copy", "navigation.footer", "navigation.tabs", "navigation.sections"],
        "palette": [
            {"media": "(prefers-color-scheme: light)", "scheme": "default"},
            {"media": "(prefers-color-scheme: dark)", "scheme": "slate"},
        ],
    },
    "markdown_extensions": [
        "tables",
        "pymdownx.highlight",
        "pymdownx.superfences",
        {"toc": {"permalink": True}},
    ],
}
STYLE = ".md-grid { max-width: 76rem } .md-typeset pre > code { font-size: 0.76em }"  # room for reports


def navigation():
    """The headings of docs/index.md, and under each the links that start its list's items."""
    tabs = [{"Home": ["README.md", {"Contents": "docs/index.md"}, "CHANGELOG.md"]}]
    for line in (ROOT / "docs" / "index.md").read_text().splitlines():
        if line.startswith("## "):
            tabs.append({line[3:]: (tab := [])})
            section = tab
        elif line.startswith("### "):
            tab.append({line[4:]: (section := [])})
        elif link := re.match(r"- \[(.+?)\]\((.+?)\)", line):
            section.append({link[1]: f"docs/{link[2]}"})
    return tabs


def build(folder):
    source = folder / CONFIG["docs_dir"]
    source.mkdir(parents=True)
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        else:
            shutil.copy(ROOT / name, source)
    (source / "style.css").write_text(STYLE)
    (folder / "mkdocs.yml").write_text(yaml.safe_dump(CONFIG | {"nav": navigation()}))
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


if __name__ == "__main__":
    folder = ROOT / "build" / "manual"
    shutil.rmtree(folder, ignore_errors=True)
    if (result := build(folder)).returncode:
        sys.exit(result.stdout)
    print("Open build/manual/site/index.html. Its search needs a server:")
    print("  python -m http.server --bind 127.0.0.1 --directory build/manual/site")
