"""The demo, walked in Chromium."""

import re
import subprocess
from pathlib import Path

import pytest

import spantrial as st
from testkit.collector import COMMAND, Collector
from tests.support.pages import Site
from tests.support.store import store_traces

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def demo(browser):
    """The address that `demo --serve` opens."""
    command = [*COMMAND, "demo", "--serve", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stdout if "dashboard is at" in line).split()[4]
        finally:
            process.terminate()
    assert process.returncode == 0


def press(page, key):
    page.wait_for_load_state()
    with page.expect_navigation():
        page.keyboard.press(key)


def go(page, section):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()


def test_from_an_agent_to_its_drift_a_flip_and_both_traces(demo, page):
    page.goto(demo)
    go(page, "Agents")
    page.get_by_role("link", name="support-agent").click()
    expect(page.locator(".drift .sentence")).to_have_text(
        "support-agent v2 is worse than v1 on hallucination."
    )
    page.get_by_role("link", name="Open the comparison").click()
    expect(page.locator(".verdict")).to_contain_text("valid at every look")
    page.get_by_role("link", name="Regressed").click()
    page.get_by_role("navigation", name="Rule").get_by_role("link", name="hallucination").click()
    page.wait_for_url(re.compile("rule=hallucination"))
    second = page.locator(".flips a").nth(1).inner_text()
    page.locator(".flips a").first.click()
    expect(page.locator("#side-b .reason")).to_contain_text("not in the evidence")
    expect(page.locator("#side-b .assistant")).to_contain_text("Use code")
    press(page, "j")
    expect(page.locator("h1")).to_have_text(second)

    flip = page.url
    for side, version in ("a", "v1"), ("b", "v2"):
        page.goto(flip)
        answer = page.locator(f"#side-{side} .assistant p").last.inner_text()
        page.locator(f"#side-{side}").get_by_role("link", name="Open the trace").click()
        expect(page.locator("main > .facts")).to_contain_text(re.compile(f"Version{version}"))
        expect(page.locator(".assistant p").first).to_have_text(answer)

    page.locator(".waterfall .llm").click()
    expect(page.locator("#span")).to_contain_text("Sent to the model")
    page.reload()
    expect(page.locator("#span")).to_contain_text("Sent to the model")


def test_attaching_a_rule(demo, page):
    page.goto(demo)
    expect(page.locator("main[data-live]")).to_have_count(0)
    form = page.locator("#attach")
    form.get_by_text("Attach rules").click()
    for box in form.locator("[name=rule][checked]").all():
        box.uncheck()
    form.get_by_label("SQL rule").fill("length(output) < 90")
    form.get_by_label("Its name", exact=True).fill("brief")
    form.get_by_label("Monitor's name").fill("length")
    form.locator("[name=trigger_mode]").select_option("on_trace_end")
    form.get_by_label("Score the stored traces too").check()
    page.get_by_role("button", name="Attach").click()
    card = page.locator(".drift", has_text="Drift: length")
    expect(card).to_contain_text("scored as each trace ends")
    expect(card).to_contain_text("1,030 scored")
    expect(card.locator(".rules")).to_contain_text("brief")
    card.get_by_role("button", name="Pause").click()
    expect(card.get_by_role("button", name="Resume")).to_be_visible()
    page.on("dialog", lambda dialog: dialog.accept())
    card.get_by_role("button", name="Detach").click()
    expect(card).to_have_count(0)


def test_a_refusal_shows_in_the_form_and_a_double_click_sends_it_once(demo, page):
    page.goto(demo)
    page.get_by_role("link", name="Start a run").click()
    page.locator("[name=name]").fill("only once")
    page.get_by_label("Sample (%)").fill("0")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#start [role=alert]")).to_contain_text("“Sample (%)” must be")
    expect(page.get_by_label("Sample (%)")).to_be_focused()
    page.get_by_label("Sample (%)").fill("1")
    page.get_by_role("button", name="Start").evaluate("button => { button.click(); button.click() }")
    expect(page.locator("h1")).to_contain_text("only once")
    go(page, "Runs")
    expect(page.get_by_role("link", name="only once")).to_have_count(1)


def test_starting_a_run_and_comparing_it(demo, page):
    page.goto(demo)
    page.get_by_role("link", name="Start a run").click()
    page.locator("[name=baseline]").select_option(label="v1 baseline · v1")
    page.locator("[name=name]").fill("again")
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".facts")).to_contain_text("completed")
    go(page, "Runs")
    page.get_by_label("Baseline: v2 candidate").check()
    page.get_by_label("Candidate: again").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#flips")).to_contain_text("0 regressed, 0 fixed")


def test_labelling_is_blind_and_by_keyboard(demo, page):
    page.goto(demo)
    go(page, "Labels")
    page.get_by_label("Your name").fill("ann")
    page.get_by_role("button", name="Label hallucination").first.click()
    expect(page.locator("h1")).to_contain_text("1 of 10")
    page.get_by_label("Note").fill("pf")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    for place, key in enumerate("pfs", 1):
        expect(page.locator("h1")).to_contain_text(f"{place} of 10")
        assert not re.search("unsupported claim|not in the evidence|badge", page.locator("main").inner_html())
        press(page, key)
    page.get_by_role("button", name="Finish").click()
    expect(page.locator(".sentence")).to_contain_text("of 2 traces")
    expect(page.locator("#round tr", has=page.locator(".badge"))).to_have_count(2)


def test_running_sql_and_downloading_it(demo, page):
    page.goto(demo)
    go(page, "SQL")
    page.get_by_label("Query").fill("select count(*) as n, '=1+1' as formula from traces")
    press(page, "Control+Enter")
    expect(page.locator(".result td").first).to_have_text("1030")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert Path(download.value.path()).read_text().split() == ["n,formula", "1030,'=1+1"]

    page.goto(page.url)  # as a colleague would, from a message
    expect(page.locator("main")).to_contain_text("it came in a link")
    expect(page.locator(".result")).to_have_count(0)


def test_no_page_is_wider_than_a_phone(demo, page):
    site = Site(demo.partition("/agent")[0])
    [compare] = site.get("/agent", id="support-agent").links("/compare")[:1]
    flip = site.get(compare).links("/flip")[0]
    trace = site.get(flip).links("/trace?")[0]
    page.set_viewport_size({"width": 380, "height": 700})
    for path in "/", "/agent?id=support-agent", "/runs", compare, flip, trace, "/sessions", "/label", "/sql":
        page.goto(site.url + path)
        expect(page.locator("main[data-live]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path


def test_logging_in_then_watching_the_first_trace_come(page, tmp_path, monkeypatch):
    with Collector(tmp_path / "keyed", "--api-key", "the-full-key") as collector:
        page.goto(collector.url + "/traces")
        page.get_by_label("API key").fill("the-full-key")
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("main")).to_contain_text("No traces yet")
        assert page.evaluate("document.cookie") == ""

        monkeypatch.setenv("SPANTRIAL_API_KEY", "the-full-key")
        snippet = page.locator("pre").first.inner_text()
        subprocess.run([COMMAND[0], "-c", snippet], check=True, timeout=60)
        expect(page.locator("#found")).to_contain_text("Where is my order?")

        page.get_by_role("button", name="Log out").click()
        page.wait_for_url("**/login")
        page.goto(collector.url)
        expect(page.locator("h1")).to_have_text("Log in")


def test_a_notebook_cell_loads_nothing_and_styles_only_itself(page):
    for version, first in ("v1", 1), ("v2", 101):
        store_traces(20, first, version=version, outcome=version == "v1")
    runs = [st.evals.run(agent_version=v, zero_configs=["task_completion_rate"]) for v in ("v1", "v2")]
    requests = []
    page.on("request", requests.append)
    page.set_content("<h2 id=own>Mine</h2>" + st.evals.compare(*runs)._repr_html_())
    expect(page.locator(".sentence")).to_have_text(
        "support-agent v2 is worse than v1 on task_completion_rate."
    )
    expect(page.locator("#own")).to_have_css("font-size", "24px")
    expect(page.locator(".card > h2").first).to_have_css("font-size", "15px")
    assert not requests
