import random
import re
from collections import Counter
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

import spantrial as st
from spantrial_collector.ingest import attributes as attr
from spantrial_evalrules.report.word_diff import word_diff
from testkit.collector import spantrial
from tests.support.otlp import DIALECTS, agent_trace, span, trace_id
from tests.support.pages import Site
from tests.support.store import store_spans, store_traces

MARKUP = "\"'><blink onload=x>{{7*7}}</textarea></title>/ü 名?&#%"
DAY = 86_400
SHORT = {"name": "short", "sql": "length(output) < 10"}
POLITE = {"name": "polite", "sql": "output like '%please%'"}


@pytest.fixture
def site(collector):
    return Site(collector.url)


class Inert(HTMLParser):
    def handle_starttag(self, tag, attributes):
        names = dict(attributes)
        assert tag not in ("blink", "style")
        assert tag != "script" or names["src"].startswith("/dashboard.js")
        assert not [name for name in names if name == "style" or name.startswith("on")]


def crawl(site, *starts, most=3):
    """A few pages of each kind that links lead to."""
    pending, seen, pages = list(starts), set(starts), []
    while pending:
        path = pending.pop(0)
        if sum(urlsplit(page.path).path == urlsplit(path).path for page in pages) < most:
            pages.append(page := site.get(path, {"referer": site.url + "/sql"}))
            assert page.status == 200, (path, page.text)
            pending += [link for link in dict.fromkeys(page.links()) if link not in seen]
            seen.update(pending)
    return pages


def two_runs(answers, rules, **fields):
    """`answers` has each case's pair of outputs. A's traces are numbered from 1, and B's from 1001."""
    for side, version in enumerate(("v1", "v2")):
        store_spans(
            part
            for n, pair in enumerate(answers, 1)
            for part in agent_trace(
                n + 1000 * side, input=f"question {n}", output=pair[side], version=version, **fields
            )
        )
    runs = (st.evals.run(agent_version=version, name=version, rules=rules) for version in ("v1", "v2"))
    return [st.evals.wait(run.id) for run in runs]


def test_with_no_data_every_page_says_how_to_send_some(site):
    for path in "/", "/runs", "/traces", "/sessions", "/label", "/sql":
        while (page := site.peek(path)).status == 202:
            pass
        assert f'endpoint="{site.url}"' in page.text


def test_markup_stays_text_and_odd_ids_work_on_every_page(site):
    def judge(trace):
        return st.Verdict(passed=trace.agent_version.startswith("a"), reason=MARKUP)

    st.init(MARKUP, environment=MARKUP, instrument=False)
    sql = {"name": MARKUP, "sql": "agent_version like 'a%'"}
    st.evals.attach(MARKUP, rules=[sql], trigger_mode="on_trace_end")
    for version in "a" + MARKUP, "b" + MARKUP:
        spec = st.DecisionSpec(model=st.ModelConfig(provider=MARKUP, model_id=version))
        with st.using(agent_version=version, spec=spec), st.conversation(MARKUP, user_id=MARKUP):
            for _ in range(2):
                with st.case(MARKUP), st.span(MARKUP, kind="agent", input=MARKUP) as root:
                    for kind in "llm", "tool", "retriever":
                        with st.span(MARKUP, kind, input=[{"role": MARKUP, "content": MARKUP}]) as step:
                            step.set_attribute(MARKUP, version)
                            step.set_output(version)
                            step.fail(ValueError(MARKUP))
                    root.set_output(version)
    rules = [st.rule(judge, name=MARKUP)]
    a, b = (st.evals.run(agent_version=v + MARKUP, name=v + MARKUP, rules=rules) for v in "ab")
    drawn = site.post("/label/draw", of=f"{b.id} {MARKUP}", labeller=MARKUP).headers
    labelling, site.headers["cookie"] = drawn["location"], drawn["set-cookie"].partition(";")[0]
    ballot = dict(parse_qsl(urlsplit(labelling).query))
    assert site.post("/label/answer", **ballot, labeller=MARKUP, answer="pass", note=MARKUP).status == 303
    [first] = st.sql("select trace_id from labels")[0].to_pylist()
    st.evals.label(first, MARKUP, False, MARKUP, labeller="b" + MARKUP)
    st.score(MARKUP, 1, trace_id=first, comment=MARKUP)
    st.flush()
    query = 'select input as "<blink>", trace_id from traces -- ' + MARKUP
    starts = ["/", labelling, labelling + "&n=11", "/compare?" + urlencode({"a": a.name, "b": b.name})]
    starts += ["/traces?" + urlencode(dict.fromkeys(("q", "agent", "user"), MARKUP))]

    pages = crawl(site, *starts, "/sql?" + urlencode({"q": query}), most=4)
    spans = [link for page in pages for link in page.links("/trace?") if "span=" in link]
    pages += [site.get(link.replace("/trace", "/span")) for link in spans[:4]]
    pages += [site.get("/trace", id=MARKUP), site.get("/runs", page=MARKUP)]
    shown = set()
    for page in pages:
        assert "<blink" not in page.source or "html" not in page.headers["content-type"]
        if page.headers["content-type"].startswith("text/html") and "/report" not in page.path:
            Inert().feed(page.source)
            assert "unsafe" not in page.headers["content-security-policy"]
        if MARKUP in page.text:
            shown.add(urlsplit(page.path).path[1:])
    kinds = " agent runs run compare compare/report flip traces trace span sessions session label sql"
    assert shown >= set(kinds.split(" "))


def test_a_day_with_no_traffic_is_a_gap_and_a_ceiling_reads_at_most(site):
    st.evals.attach("support-agent", zero_configs=["task_completion_rate"], trigger_mode="on_trace_end")
    for number, day in enumerate((0, 1, 3), 1):
        store_traces(1, number, start=day * DAY)
    st.evals.backfill("support-agent")
    page = site.get("/agent", id="support-agent")
    figures = re.findall("<figure>.*?</figure>", page.source, re.DOTALL)
    assert len(figures) == 5
    for figure in figures:
        assert (figure.count("<title>"), figure.count("<line x1")) == (3, 1)
    assert "task_completion_rate passes at most" in page.text
    run = st.evals.wait(st.evals.run(zero_configs=["task_completion_rate"]).id)
    assert "at most 100.0%" in site.get("/run", id=run.id).text


def test_flips_filter_and_either_side_opens_its_own_trace(site):
    answers = [("ok", "a long answer")] * 12 + [("a long answer", "please")] * 3 + [("ok", "ok")] * 2
    a, b = two_runs(answers, [SHORT, POLITE])

    def listed(**filters):
        pages = (site.get("/compare", a=a.id, b=b.id, page=page, **filters) for page in (1, 2))
        return [link for page in pages for link in page.links("/flip")]

    assert [len(listed(**f)) for f in ({}, {"rule": "short"}, {"way": "fixed"})] == [18, 15, 6]
    assert not listed(rule="polite", way="regressed")
    for number, link in enumerate(listed(rule="short"), 1):
        flip = site.get(link)
        assert flip.links("/trace?") == [f"/trace?id={trace_id(n)}" for n in (number, 1000 + number)]
        assert f"Flip {number} of 15" in flip.text
    assert re.search("fail short.*fail polite", site.get("/trace", id=trace_id(1001)).text)
    assert "Flip 15 of 15" in site.get(link.replace("n=15", "n=2")).text


def test_a_kept_comparison_forgets_what_is_pruned(site):
    two_runs([("ok", "a long answer")] * 5, [SHORT], user="leaver")
    store_traces(3, 50, version="v1")
    assert "5 regressed" in site.get("/compare", a="v1", b="v2").text
    assert "question 1 " in site.get("/traces").text
    assert spantrial("prune", "--user", "leaver").returncode == 0
    for path in "/compare?a=v1&b=v2", "/traces", "/run?id=v2":
        assert "question 1 " not in site.peek(path).text
    assert "0 regressed" in site.get("/compare", a="v1", b="v2").text


def test_search_filters_and_sessions(site):
    store_traces(45)
    store_traces(2, 100, input="Ärger 100%", session="a/b c", version="v2", user="ann", outcome=False)
    store_traces(1, 102, input="later", session="a/b c", version="v2", error="boom")
    store_traces(1, 103, session="a/b c")

    def found(path="/traces", **filters):
        return len(site.get(path, **filters).links(path[:-1] + "?"))

    assert (found(), found(page=2)) == (25, 24)
    assert found(q="ärger") == found(q="%") == found(user="ann") == found(state="failed") == 2
    assert found(q=trace_id(10).upper()) == found(state="error") == 1
    assert (found(q="a/b c"), found(version="v2"), found(agent="nobody")) == (4, 3, 0)
    assert found("/sessions") == 2
    [session] = site.get("/sessions", q="later").links("/session?")
    assert re.search("Ärger.*Turn 1.*Turn 2.*later.*boom.*Turn 3", site.get(session).text)


def test_a_waterfall_shows_every_span_once_whatever_its_parent(site):
    chance = random.Random(1)
    root = span("root", {attr.KIND: "agent"}, id=1)
    odd = [span(id=n, parent=chance.randrange(1, 330), start=chance.random()) for n in range(2, 300)]
    chain = [span(id=n, parent=n - 1) for n in range(1000, 2200)]
    store_spans([root, *odd, *chain])
    shown = Counter(site.get("/trace", id=trace_id(1)).links("/trace?"))
    assert (len(shown), max(shown.values())) == (1499, 1)


def test_every_dialect_capture_opens(site):
    assert spantrial("import", *DIALECTS.glob("*.pb")).returncode == 0
    for captured in st.sql("select trace_id, output from traces").to_pylist():
        page = site.get("/trace", id=captured["trace_id"])
        assert page.status == 200 and " ".join((captured["output"] or "").split()) in page.text


def test_bad_input_gets_a_sentence(site):
    two_runs([("ok", "a long answer")] * 2, [SHORT], session="s")
    good = {"a": "v1", "b": "v2", "id": "v1", "run": "v1", "trace": trace_id(1), "agent": "support-agent"}
    good |= {"rule": "short", "sql": "true", "scope": "{}", "monitor": "x", "trigger_mode": "on_trace_end"}
    good |= {"baseline": "v1", "candidate": "v3"}
    good |= {"of": "v1 short", "labeller": "ann", "round": "x", "answer": "pass"}
    asked = {
        "/compare": "a metric threshold threshold_points by way page",
        "/flip": "n trace rule",
        "/run": "id rule show page",
        "/agent": "id per purpose page scores_page",
        "/": "q page",
        "/runs": "agent a b page",
        "/traces": "q agent state order purpose tag page",
        "/session": "trace page",
        "/span": "id span",
        "/label": "run rule round n page",
        "/image": "id digest",
        "/sql": "q",
        "/sql/download": "q format",
    }
    posted = {
        "/runs/start": "scope sample_pct sql baseline",
        "/runs/cancel": "id",
        "/monitors/attach": "sql sample_pct idle_seconds trigger_mode",
        "/runs/resume": "id",
        "/monitors/edit": "monitor",
        "/versions/compare": "agent baseline monitor purpose",
        "/monitors/change": "monitor action",
        "/label/draw": "of pool labeller",
        "/label/answer": "round answer n to note",
        "/label/trace": "trace rule answer labeller note",
    }
    for send, paths in (site.get, asked), (site.post, posted):
        for path, names in paths.items():
            given = good | ({"rule": []} if "sql" in names else {})
            for name in names.split():
                for value in "", "-1", "1e99", "99999999", "nan", "'\0", '[["x"]]':
                    page = send(path, {"referer": site.url + "/sql"}, **given | {name: value})
                    assert page.status < 400 or 'role="alert"' in page.source, (path, name, value)
                    assert page.status < 500
    assert "three points is 0.03" in site.get("/compare", a="v1", b="v2", threshold=3).text
    assert site.get("/nowhere").status == 404


def test_a_word_diff_keeps_both_texts_and_marks_only_what_differs():
    chance = random.Random(2)
    for size in (*range(30), 3_000):
        texts = ["".join(chance.choices(["ab", "c", " ", "\n", "名", "."], k=size)) for _ in "ab"]
        assert ["".join(text for text, _ in side) for side in word_diff(*texts)] == texts
    sides = word_diff("It comes on Friday, by post.", "It comes on Monday, by post.")
    assert [[text for text, differs in side if differs] for side in sides] == [["Friday"], ["Monday"]]


def test_the_console_writes_times_as_the_command_does(site):
    query = "select to_hours(2) as gap, make_timestamp_ns(1) as exact, 'infinity'::date as never"
    page = site.get("/sql", {"referer": site.url + "/sql"}, q=query)
    assert page.status == 200
    assert "2:00:00 1970-01-01 00:00:00.000000001" in page.text
