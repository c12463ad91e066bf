"""The pages of agents, runs and comparisons. The tests share a collector, and each has agents of its own."""

import itertools
import json
import re
from pathlib import Path

import pytest

import spantrial as st
from spantrial.client import service
from spantrial_collector.evaluation.runs.creation import create_run
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.store.pruning.operations import prune
from testkit.collector import Collector
from tests.support.otlp import agent_trace, span
from tests.support.pages import Site
from tests.support.store import store_spans

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

BRIEF = {"name": "brief", "sql": "length(output) < 10"}
KIND = {"name": "kind", "sql": "output not like '%no%'"}
GOOD, BAD = "yes", "a long no, I fear"
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("pages")) as running:
        yield running


@pytest.fixture
def site(shared, data_dir, monkeypatch):
    monkeypatch.setenv("SPANTRIAL_ENDPOINT", shared.url)
    return Site(shared.url)


def send(agent, count, **answers):
    """`count` requests, each to every version in turn. An answer may depend on the request's number."""
    store_spans(
        part
        for case in range(count)
        for version, answer in answers.items()
        for part in agent_trace(
            next(_numbers),
            agent=agent,
            version=version,
            input=f"question {case}",
            output=answer(case) if callable(answer) else answer,
        )
    )


def runs(agent, *versions, rules=(BRIEF,)):
    started = [st.evals.run({"agent_id": agent}, agent_version=each, rules=list(rules)) for each in versions]
    return [st.evals.wait(run) for run in started]


def watch(agent, **settings):
    return st.evals.attach(agent, rules=[BRIEF], trigger_mode="on_trace_end", **settings)


def test_open_pages_follow_a_version_that_gets_worse(site, page):
    watch("calm"), watch("slipping", threshold=0.2, guards=["p95<=5s"])
    send("slipping", 150, v1=GOOD, v2=GOOD)
    send("calm", 40, v1=GOOD, v2=GOOD)
    page.clock.install()
    page.goto(site.url + "/agent?id=slipping")
    expect(page.locator(".drift .verdict .badge")).to_contain_text("no worse")
    page.get_by_text("Edit the rules").click()
    page.locator(".drift").get_by_label("Guards").fill("half typed")

    send("slipping", 300, v1=GOOD, v2=BAD)
    page.clock.fast_forward(5_000)
    expect(page.locator(".drift .sentence")).to_have_text("slipping v2 is worse than v1 on brief.")
    expect(page.locator(".drift").get_by_label("Guards")).to_have_value("half typed")
    expect(page.locator(".drift").get_by_label("Guards")).to_be_focused()
    expect(page.locator(".guards")).to_contain_text("held")
    intervals = page.locator("figure", has_text="Change in brief").locator(".interval")
    expect(intervals).to_have_count(12)
    expect(intervals.first).not_to_have_class(re.compile("bad"))
    change = page.locator(".rules .delta").inner_text()
    expect(intervals.last).to_contain_text(change)
    expect(page.locator("figure", has_text="Share of the traffic")).to_contain_text("50.0%")

    [link] = site.get("/agent", id="slipping").links("/compare")
    assert "p95<=5s held" in site.get(link).text.replace("▲ ", "")
    page.goto(site.url)
    expect(page.locator(".sentence")).to_have_text("1 agent is worse right now.")
    expect(page.locator("tbody tr").first).to_contain_text("v2 is worse than v1 on brief")
    page.route(site.url + "/", lambda route: route.abort())
    page.clock.fast_forward(5_000)
    expect(page.locator("#stale")).to_contain_text("could not be updated")


def test_editing_a_monitor_keeps_what_is_not_changed(site, page):
    watch("edited", webhook=site.url + "/a-secret-path", threshold=0.05)
    send("edited", 5, v1=GOOD, v2=GOOD)
    page.goto(site.url + "/agent?id=edited")
    card = page.locator(".drift")
    card.get_by_text("Edit the rules").click()
    expect(card).to_contain_text(BRIEF["sql"])
    expect(card).to_contain_text("alerts to 127.0.0.1")
    assert "a-secret-path" not in page.content()
    card.get_by_label("SQL rule").fill("no_such_column > 1")
    card.get_by_label("Its name", exact=True).fill("kind")
    card.get_by_label("Sample").fill("50")
    card.get_by_role("button", name="Save").click()
    expect(card.get_by_role("alert")).to_contain_text("no_such_column")
    card.get_by_label("SQL rule").fill(KIND["sql"])
    card.get_by_role("button", name="Save").click()
    expect(card.locator(".rules")).to_contain_text("kind")
    [monitor] = st.evals.monitors("edited")
    assert [rule.name for rule in monitor.rules] == ["brief", "kind"]
    assert (monitor.sample_pct, monitor.threshold, monitor.webhook_host) == (50, 0.05, "127.0.0.1")
    again = site.post("/monitors/attach", agent="edited", rule="no_errors", trigger_mode="on_trace_end")
    assert "is taken; edit that monitor" in again.text


def test_a_rule_that_someone_else_adds_outlives_a_form_that_was_open(site, page):
    watch("shared")
    page.clock.install()
    page.goto(site.url + "/agent?id=shared")
    card = page.locator(".drift")
    card.get_by_text("Edit the rules").click()
    card.get_by_role("checkbox", name="no_pii").check()
    st.evals.edit_monitor("shared", rules=[BRIEF, KIND])
    page.clock.fast_forward(5_000)
    expect(card.locator("[name=keep][value=kind]")).to_be_checked()
    card.get_by_role("checkbox", name="brief").uncheck()
    form = card.locator("details form").evaluate("form => [...new FormData(form)]")
    st.evals.edit_monitor("shared", rules=[BRIEF, KIND, "no_loops"])
    site.post("/monitors/edit", **{name: [v for k, v in form if k == name] for name, _ in form})
    assert [rule.name for rule in st.evals.monitors("shared")[0].rules] == ["kind", "no_loops", "no_pii"]


def test_a_form_gives_a_monitor_categories_and_changes_the_traffic_that_it_watches(site, page):
    st.init(agent_name="tagged", agent_version="v1", environment="live")
    for number, city in enumerate(["Paris, FR", "Paris, FR", "Oslo"]):
        with st.conversation(f"tagged-{number}", tags={"city": city}), st.span("turn", kind="agent"):
            st.score("ticket", "closed" if number else "escalated")
    st.flush()
    form = {"agent": "tagged", "trigger_mode": "on_trace_end", "score_categories": "solved, closed"}
    assert "score must be given" in site.post("/monitors/attach", **form).text
    assert "tags must be like" in site.post("/monitors/attach", **form, score="ticket", tags="Oslo").text
    site.post("/monitors/attach", **form, score="ticket", tags="city=Oslo", backfill="on")

    def edit(label, value):
        page.goto(site.url + "/agent?id=tagged")
        page.get_by_text("Edit the rules").click()
        page.locator(".drift").get_by_label(label).fill(value)
        with page.expect_navigation():
            page.get_by_role("button", name="Save").click()
        return st.evals.monitors("tagged")[0]

    [oslo] = st.evals.monitors("tagged")[0].buckets
    [paris] = edit("Only these tags", '"city=Paris, FR"').buckets
    expect(page.locator(".drift")).to_contain_text("2 traces seen, 2 scored")
    assert sorted(each.passed for each in st.evals.verdicts(paris.run_id)) == [False, True]
    assert st.evals.get(oslo.run_id).status != "running"
    same = edit("Sample", "99")
    assert "of tagged with city=Paris, FR" in str(same) and same.buckets[0].run_id == paris.run_id
    assert edit("Only this environment", "lvie").seen == 0
    expect(page.locator(".drift")).to_contain_text("It has seen no trace in lvie with city=Paris, FR")
    assert st.evals.edit_monitor("tagged", environment="", tags={}).seen == 3


def test_a_card_says_what_its_monitor_leaves_out(site):
    send("late", 3, v1=GOOD)
    watch("late")
    send("late", 3, v2=GOOD)
    assert "traces of v1 came before this monitor was attached" in site.get("/agent", id="late").text
    site.post("/monitors/change", monitor="late", action="backfill")
    assert "Open the comparison" in site.get("/agent", id="late").text
    watch("late", name="narrow", environment="staging", tags={"plan": "pro"})
    assert "100% of traffic in staging with plan=pro" in site.get("/agent", id="late").text


def test_an_agents_figures_keep_trials_apart_and_count_what_is_unpriced(site):
    def trace(purpose, model):
        number = next(_numbers)
        own = {attr.AGENT_ID: "mixed", attr.AGENT_VERSION: "v1", attr.PURPOSE: purpose, attr.KIND: "agent"}
        call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        call |= {"gen_ai.usage.input_tokens": 10**6, "gen_ai.usage.output_tokens": 0}
        return [span("chat", call, trace=number, id=2, parent=1), span("mixed", own, trace=number, id=1)]

    kinds = [
        ("production", "gpt-4o-mini"),
        *[("production", "unheard-of")] * 9,
        *[("trial", "gpt-4o-mini")] * 7,
    ]
    store_spans(part for kind in kinds for part in trace(*kind))
    assert re.search(r"Not monitored 10 0.0% .* at least \$0.15 9 unpriced", site.get("/", q="MIXED").text)
    assert re.search(r"v1 – 10 100.0% .* \$0.15 9 unpriced", site.get("/agent", id="mixed").text)
    assert "v1 – 7 100.0%" in site.get("/agent", id="mixed", purpose="trial").text


def test_scores_show_by_version(site):
    for version, liked in ("v1", True), ("v2", False), ("v2", True):
        number = next(_numbers)
        store_spans(agent_trace(number, agent="scored", version=version, session=f"s{number}"))
        st.score("thumbs", liked, session_id=f"s{number}")
    st.flush()
    assert "thumbs 100.0% true of 1 50.0% true of 2" in site.get("/agent", id="scored").text


def test_a_trace_shows_the_image_that_the_model_saw_and_no_time_that_nobody_took(site, page):
    pixel = "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
    parts = [{"type": "image_url", "image_url": {"url": f"data:image/gif;base64,{pixel}"}}]
    call = {"gen_ai.operation.name": "chat"}
    call["gen_ai.input.messages"] = json.dumps([{"role": "user", "content": parts}])
    own = {attr.AGENT_ID: "photos", attr.AGENT_VERSION: "v1", attr.KIND: "agent", attr.INPUT: "My parcel"}
    number = next(_numbers)
    store_spans(
        [span("chat", call, trace=number, id=2, parent=1, end=0), span("a", own, trace=number, end=0)]
    )
    runs("photos", "v1")
    page.goto(site.url + site.get("/traces", agent="photos").links("/trace?")[0])
    expect(page.locator("#about .user img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("main > .facts")).to_contain_text("Latency–")
    page.get_by_text("Label brief").click()
    expect(page.locator("#labels").get_by_text(BRIEF["sql"])).to_be_visible()
    assert "v1 – 1 100.0% 0.0% – –" in site.get("/agent", id="photos").text


def test_a_phone_shows_every_figure_without_scrolling_sideways(site, page):
    agent, versions = "équipe/<b>" + "long-name-" * 12, ["1" * 60, "release/" + "x" * 60]
    send(agent, 3, **dict(zip(versions, (GOOD, BAD), strict=True)))
    a, b = runs(agent, *versions)
    st.score("stars", 4, trace_id=st.evals.verdicts(a)[0].trace_id)
    st.flush()
    page.set_viewport_size({"width": 390, "height": 700})
    too_wide = """() => [document.documentElement, ...document.querySelectorAll(".scroll")]
        .filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText.slice(0, 60))"""
    for path in site.get("/agent", id=agent).path, "/runs", f"/run?id={b.id}", f"/compare?a={a.id}&b={b.id}":
        page.goto(site.url + site.get(path).path)
        assert not page.evaluate(too_wide), path


def test_a_pruned_agent_still_has_a_page(site):
    watch("pruned")
    store_spans(
        part
        for version in ("v1", "v2") * 3
        for part in agent_trace(next(_numbers), agent="pruned", version=version, user="leaver")
    )
    st.evals.drift("pruned")
    assert "Open the comparison" in site.get("/agent", id="pruned").text
    service().call(prune, user="leaver")
    assert site.peek("/agent?id=pruned").status in (200, 202)
    assert "No trace of this agent is stored" in site.get("/agent", id="pruned").text
    st.evals.detach("pruned")
    assert site.get("/agent", id="pruned").status == 404


def test_two_commits_compare_in_one_step_and_the_result_is_in_view(site, page):
    old, new = "a1" * 20, "b2" * 20
    send("commits", 60, **{old: GOOD, new: lambda case: BAD if case < 20 else GOOD})
    page.goto(site.url + "/agent?id=commits")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".rules")).to_contain_text("hallucination")
    assert {run.agent_version for run in st.evals.list(2)} == {old, new}

    a, b = runs("commits", old, new)
    page.goto(f"{site.url}/compare?a={a.id}&b={b.id}")
    assert page.locator(".scroll:has(.rules)").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.get_by_label("Threshold").fill("one")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("alert")).to_have_text("“Threshold (points)” must be a number, not 'one'.")
    page.get_by_label("Threshold").fill("1")
    page.get_by_label("Split by").fill("nothing")
    page.route("**/compare?*", lambda route: route.fulfill(status=202), times=1)  # as on a larger store
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("form").get_by_role("alert")).to_contain_text("a value for 'nothing'")
    page.get_by_label("Split by").clear()
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".rules")).to_contain_text("threshold ±1.0 pts")
    expect(page.locator(".verdict")).to_contain_text("exit 1")

    count = len(st.evals.list())
    st.evals.backfill(watch("commits"))
    form = {"agent": "commits", "baseline": old, "candidate": new, "monitor": "commits"}
    assert "valid at every look" in site.get(site.post("/versions/compare", **form).headers["location"]).text
    assert len(st.evals.list()) == count + 2  # the monitor's buckets
    st.evals.detach("commits")


def test_a_saved_comparison_names_its_runs_and_what_it_leaves_out(site, page):
    send(
        "saved", 1_070, v1=lambda case: BAD if case < 60 else GOOD, v2=lambda case: GOOD if case < 60 else BAD
    )
    a, b = runs("saved", "v1", "v2")
    with page.expect_download() as download:
        page.goto(site.url)
        page.evaluate("address => location.assign(address)", f"/compare/report?a={a.id}&b={b.id}")
    expect(page.get_by_text("Working on it")).to_be_hidden()
    saved = Path(download.value.path()).read_text()
    for words in "50 of the 1,010 that regressed", "50 of the 60 that were fixed", b.id, "<td>saved</td>":
        assert words in saved
    assert f"{st.evals.compare(a, b).b.ended:%Y-%m-%d}" in saved


def test_a_comparison_of_nothing_says_why_and_a_flip_shows_a_late_difference(site):
    same = "word " * 5_000
    send("long", 2, v1=same + "yes", v2=same + "no")
    a, b = runs("long", "v1", "v2", rules=[KIND])
    [other] = runs("long", "v2", rules=[KIND | {"sql": "true"}])
    assert "Both sides are the same run" in site.get("/compare", a=a.id, b=a.id).text
    assert "Nothing was compared: the rule itself changed" in site.get("/compare", a=a.id, b=other.id).text
    assert re.findall("<mark>(.*?)</mark>", site.get("/flip", a=a.id, b=b.id).source) == ["yes", "no"] * 2


def test_a_run_is_resumed_and_deleted_and_a_refused_one_leaves_nothing(site, page):
    send("stopped", 4, v1=GOOD)
    scope = {"agent_id": "stopped"}
    run = st.evals.cancel(service().call(create_run, scope, ["no_errors"], in_caller=True))
    page.goto(f"{site.url}/run?id={run.id}")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".facts")).to_contain_text("completed")
    assert len(st.evals.verdicts(run)) == 4
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("h1")).to_have_text("Runs")

    own = st.evals.run(scope, rules=[st.rule(lambda trace: True, name="only_mine")])
    assert "only_mine" in site.post("/runs/start", scope='{"agent_id": "stopped"}', baseline=own.id).text
    assert [each.id for each in st.evals.list() if each.agent_id == "stopped"] == [own.id]


def test_a_choice_of_runs_survives_a_turn_of_the_page_and_a_redraw(site, page):
    send("many", 1, v1=GOOD), send("lone", 1, v1=GOOD)

    def pending(agent, name):
        return service().call(create_run, {"agent_id": agent}, ["no_loops"], name, in_caller=True)

    [oldest] = runs("many", "v1")
    working = [pending("many", f"run {number}") for number in range(50)][-1]
    first, second = runs("many", "v1", "v1")
    runs("lone", "v1")
    page.goto(site.url + "/runs")
    expect(page.get_by_label(f"Baseline: {first.id}")).to_be_checked()
    expect(page.get_by_label(f"Candidate: {second.id}")).to_be_checked()
    page.get_by_label(f"Candidate: {second.id}").uncheck()
    page.get_by_label(f"Candidate: {first.id}").check()
    st.evals.cancel(working)
    expect(page.locator(f"#{working.id}")).to_contain_text("cancelled")
    page.get_by_role("link", name="Next").click()
    page.get_by_label(f"Baseline: {oldest.id}").check()
    page.get_by_role("button", name="Compare").click()
    page.wait_for_url(re.compile("/compare"))
    assert sorted(page.url.partition("?")[2].split("&")) == [f"a={oldest.id}", f"b={first.id}"]


def test_long_lists_of_agents_and_versions_are_paged(site):
    store_spans(part for number in range(55) for part in agent_trace(next(_numbers), agent=f"fleet-{number}"))
    send("restless", 1, **{f"v{number}": GOOD for number in range(25)})
    assert "1–50 of 55" in site.get("/", q="fleet").text
    assert len(site.get("/", q="fleet", page=2).links("/agent?")) == 5
    last = site.get("/agent", id="restless", page=2)
    assert "21–25 of 25" in last.text and "the latest 6 of 25 versions" in last.text
    assert "The list ends before page 3" in site.get("/agent", id="restless", page=3).text
