"""Remakes docs/images: follows the tutorial, and photographs the dashboard where the page has a picture.

python -m scripts.pictures    # needs Chromium
"""

import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.support.pages import chromium
from tests.test_docs import ROOT, run_examples

WIDTH = 1180
HEIGHTS = {"agent": 1004, "trace": 670, "compare": 1424}


def open_agent(page, url):
    page.goto(url)
    page.get_by_role("link", name="support-agent").first.click()
    page.get_by_text("gift card").first.wait_for()


def open_trace(page, url):
    page.goto(f"{url}/traces?q=G1054")
    page.locator("a[href^='/trace?']").first.click()
    page.locator("summary", has_text="method").first.click()


def open_compare(page, url):
    open_agent(page, url)
    page.get_by_text("Open the comparison").click()
    page.get_by_text("What was edited").first.wait_for()


VIEWS = {"agent": open_agent, "trace": open_trace, "compare": open_compare}


def photograph(browser, folder, name):
    command = [sys.executable, "-m", "spantrial", "serve", "--port", "0", "--data-dir", folder / ".spantrial"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as collector:
        try:
            url = next(found[0] for line in collector.stdout if (found := re.search(r"http://\S+", line)))
            page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHTS[name]})
            VIEWS[name](page, url.rstrip("/"))
            page.wait_for_load_state()
            page.mouse.move(0, 0)
            picture = Image.open(io.BytesIO(page.screenshot()))
            page.close()
        finally:
            collector.terminate()
    small = picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    small.save(ROOT / "docs" / "images" / f"{name}.png", optimize=True)


def main():
    parts = re.split(r"\]\(images/(\w+)\.png\)", (ROOT / "docs" / "tutorial.md").read_text())
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for text, name in zip(parts[::2], parts[1::2], strict=False):
            run_examples(text, folder)
            photograph(browser, Path(folder), name)


if __name__ == "__main__":
    main()
