"""Finding, reading and labelling traces, in Chromium."""

import re
import unicodedata

import pytest

import spantrial as st
from spantrial_collector.ingest import attributes as attr
from tests.support.otlp import agent_trace, span, trace_id
from tests.support.pages import Site
from tests.support.store import command, store_spans, store_traces

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACAQAAAAC1D1u3AAAADElEQVR4nGNgYGAAAAAEAAH2FzhVAAAAAElFTkSuQmCC"  # 3 by 2


@st.rule
def polite(trace):
    """The answer thanks the customer."""
    return True


def labels():
    rows = st.sql("select labeller, passed, note from labels order by all").to_pylist()
    return [tuple(row.values()) for row in rows]


def click(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()
    page.wait_for_load_state()


def start_round(page, url, name):
    page.goto(url + "/label")
    page.get_by_label("Your name").fill(name)
    click(page, "Label polite")


def question(page):
    return page.locator(".user p").inner_text()


def in_round(labeller):
    sql = """select input from label_draws join traces using (trace_id)
        where labeller = ? qualify drawn_at = max(drawn_at) over () order by place"""
    return st.sql(sql, [labeller])[0].to_pylist()


def test_two_people_label_one_run_and_lose_nothing(collector, browser, page):
    store_spans(s for n in range(1, 31) for s in agent_trace(n, input=f"question {n}", user=f"question {n}"))
    st.evals.run(rules=[polite])
    start_round(page, collector.url, "Zoë")
    expect(page.locator(".ballot")).to_contain_text("The answer thanks the customer.")
    asked, note = in_round("Zoë"), page.get_by_label("Note")

    note.fill("too curt")
    note.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Choose Pass, Fail or Skip")
    click(page, "Fail")
    note.fill("not sure yet")
    click(page, "Back")
    expect(note).to_have_value("too curt")
    expect(page.get_by_role("button", name="Fail")).to_have_attribute("aria-pressed", "true")
    click(page, "Withdraw")
    assert labels() == []
    click(page, "Pass")
    assert labels() == [("Zoë", True, "too curt")]
    expect(note).to_have_value("not sure yet")
    click(page, "Skip")
    click(page, "Skip")

    for pruned in asked[3], asked[5]:  # the one on the screen, and one to come
        assert command("prune", "--user", pruned).exit_code == 0
    click(page, "Pass")
    for expected in asked[4], asked[6]:
        assert question(page) == expected
        click(page, "Pass")
    click(page, "Finish")
    expect(page.locator(".verdict")).to_contain_text("Drawn at random, but with 2 of 5 skipped")
    page.get_by_role("link", name="Back").click()
    expect(page.locator(".user p")).to_have_text(asked[9])

    with browser.new_page() as other:
        other.goto(page.url)  # a colleague who follows the link does not answer as Zoë
        expect(other.locator(".ballot")).to_have_count(0)
        start_round(other, collector.url, "Raj")
        assert set(in_round("Raj")) & set(asked) == set(asked[1:3])  # only those that she skipped
        click(other, "Finish")
        click(other, "Give a second opinion")
        assert question(other) == asked[0]
        click(other, "Fail")
        click(other, "Pass")
        click(other, "Finish")
        expect(other.locator("#labellers")).to_contain_text(re.compile(r"Raj and Zoë\s+1 of 2"))
        expect(other.locator(".disputes")).to_contain_text("Zoë too curt")

    start_round(page, collector.url, "zoë")
    assert in_round("Zoë")[:3] == asked[7:] and not set(in_round("Zoë")) & set(asked[:7])


def test_a_trace_shows_all_that_is_known_of_it_and_takes_a_label(collector, page):
    st.init("shop", instrument=False)

    @st.agent
    def answer(messages):
        st.score("thumbs", False, comment="wrong colour")
        raise KeyError("sku-7")

    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    with st.using(tags={"plan": "pro"}), pytest.raises(KeyError):
        answer([{"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]}])
    st.flush()
    [crashed] = st.sql("select trace_id from traces")[0].to_pylist()
    for number in range(12):
        st.evals.wait(st.evals.run(name=f"run {number}", rules=[{"name": f"r{number}", "sql": "true"}]).id)
    store_traces(1)

    page.goto(f"{collector.url}/trace?id={crashed}")
    expect(page.locator(".user img")).to_have_js_property("naturalWidth", 3)
    expect(page.locator("#scores")).to_contain_text(re.compile(r"thumbs\s+0.*wrong colour", re.DOTALL))
    expect(page.locator("#span .stack-trace pre")).to_contain_text('raise KeyError("sku-7")')
    expect(page.locator("#span")).to_contain_text("1 event")
    expect(page.locator("#verdicts .badge")).to_have_text(["▼ fail"] * 10)  # though the rule said true
    page.locator("#verdicts").get_by_role("link", name="Next").click()
    expect(page.locator("#verdicts b")).to_have_text(["r1", "r0"])

    page.locator(".label-form summary", has_text="r0").click()
    form = page.locator(".label-form[open]")
    form.get_by_label("Your name").fill(" ")
    form.get_by_label("Note").fill("it crashed")
    form.get_by_role("button", name="Fail").click()
    expect(form.get_by_role("alert")).to_contain_text("“Your name” is needed")
    form.get_by_label("Your name").fill("Ann")
    click(page, "Fail")
    page.get_by_text("Change your label for r0").click()
    click(page, "Pass")
    assert labels() == [("Ann", True, "it crashed")]
    expect(page.locator("#labels li")).to_contain_text("pass r0 Ann")

    page.get_by_role("link", name="plan: pro").click()
    expect(page.locator("#found tbody tr")).to_have_count(1)
    page.goto(collector.url + "/label")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("main h2").last).to_contain_text("run 0")
    page.get_by_role("link", name="Agreement (1 labelled)").click()
    expect(page.locator(".verdict")).to_contain_text("Not all drawn at random")

    page.set_viewport_size({"width": 380, "height": 700})
    for path in page.url.removeprefix(collector.url), f"/trace?id={crashed}", "/traces", "/label":
        page.goto(collector.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path


def test_search_and_sessions(collector, page):
    store_traces(1, 0xABCDEF << 104, input="What was Meta's REVENUE?", start=0, user="Ann@example.com")
    store_traces(1, 2, input=unicodedata.normalize("NFD", "Café ΟΔΟΣ Straße"), output="revenue 100%")
    store_traces(1, 10, session="recovered", outcome=False, input="refund, first ask")
    store_traces(1, 11, session="recovered", outcome=True, input="thanks")
    store_traces(1, 100, session="long", input="refund, second ask")
    store_traces(68, 101, session="long", user="late")
    store_traces(1, 169, session="long", outcome=False, input="goodbye")
    store_traces(1, 200, session="brief", input="refund refund", output=f"ticket {'e' * 32}")
    many = {attr.KIND: "agent", attr.AGENT_ID: "many"}
    store_spans(span("turn", many | {attr.AGENT_VERSION: f"b{n}"}, trace=n) for n in range(1000, 1301))
    site = Site(collector.url)

    def found(typed):
        return len(site.get("/traces", q=typed).links("/trace?"))

    once = ["revenue meta", "META  revenue", '"meta\'s revenue"', "ABCDEF0", "abcd", "ann@EX", "ann@ex what"]
    for typed in *once, "café", "οδος", "straße", "100%", "e" * 32:
        assert found(typed) == 1, typed
    for typed in "revenue nowhere", '"revenue meta"', "m_ta", "abc", '"', "'; --":
        assert found(typed) == 0, typed
    assert found("revenue") == 2

    def sessions(expected, **filters):
        page.goto(collector.url + site.get("/sessions", **filters).path)
        expect(page.locator("#found .rest small")).to_have_text(expected)

    sessions(["long"], state="failed")
    sessions(["recovered"], state="succeeded")
    sessions(["long", "recovered", "brief"], q="refund", order="costliest")
    sessions(["long"], q="goodbye second")
    expect(page.locator("input[name=version]")).to_be_visible()  # too many for a menu
    page.get_by_role("searchbox").fill(" ".join(map(str, range(100))))
    page.keyboard.press("Enter")
    expect(page.get_by_role("search").get_by_role("alert")).to_contain_text("at most 64 words")

    solved = {"name": "solved", "sql": "outcome", "level": "session"}
    st.evals.wait(st.evals.run({"agent_id": "support-agent"}, rules=[solved]).id)
    page.goto(f"{collector.url}/trace?id={trace_id(165)}")
    page.get_by_role("link", name="Conversation: turn 66 of 70").click()
    expect(page.get_by_role("link", name="Turn 66")).to_be_in_viewport()
    page.get_by_role("link", name="First").click()
    expect(page.locator("#turn-1")).to_be_visible()
    expect(page.locator("h1")).to_contain_text("failed")
    expect(page.locator(".facts")).to_contain_text("Userlate")
    expect(page.locator("#verdicts")).to_contain_text("fail solved")
