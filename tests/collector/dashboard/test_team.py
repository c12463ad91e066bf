"""Logging in and the SQL page in Chromium, under TLS and behind nginx; and what a reader's pages offer."""

import csv
import json
import re
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

import spantrial as st
from testkit.collector import Collector
from tests.support.otlp import agent_trace, request, trace_id
from tests.support.pages import Site
from tests.support.team import AGENT, API_KEY, INGEST_KEY, KEYS, READ_KEY
from tests.support.tls import certificate, nginx

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser):
    """It takes the tests' own certificate."""
    with browser.new_context(ignore_https_errors=True) as context:
        yield context.new_page()


def log_in(page, key):
    page.get_by_label("Key").fill(key)
    page.get_by_role("button", name="Log in").click()


def log_in_and_out(page, url):
    page.goto(f"{url}/traces?q=refund")
    log_in(page, INGEST_KEY)
    expect(page.get_by_role("alert")).to_contain_text("ingest key")
    log_in(page, READ_KEY)
    page.wait_for_url(f"{url}/traces?q=refund")
    [cookie] = page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"]
    page.goto(f"{url}/sql")
    run(page, "select 6 * 7")
    expect(page.locator(".result td")).to_have_text("42")
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url(f"{url}/login")
    assert not page.context.cookies()


def run(page, sql):
    page.get_by_label("Query").fill(sql)
    with page.expect_navigation():
        page.get_by_role("button", name="Run").click()


def download(page, kind):
    with page.expect_download() as saving:
        page.get_by_role("link", name=f"Download {kind}").click()
    return saving.value.path().read_text()


def test_login_under_tls(page, tmp_path, data_dir):
    cert, key = certificate(tmp_path)
    with Collector(data_dir, *KEYS, "--tls-cert", cert, "--tls-key", key) as collector:
        log_in_and_out(page, collector.url)


def test_login_behind_an_nginx_that_rewrites_host(team, page, tmp_path):
    with nginx(tmp_path, team.url, lambda text: re.sub("proxy_set_header .*", "", text)) as url:
        log_in_and_out(page, url)


def test_the_documented_nginx_carries_logins_long_queries_and_large_requests(team, page, tmp_path):
    with nginx(tmp_path, team.url) as url:
        log_in_and_out(page, url)
        spans = request(agent_trace(9000, agent="large", output="x" * (2 << 20)))
        headers = {"authorization": f"Bearer {INGEST_KEY}", "content-type": "application/x-protobuf"}
        assert page.request.post(f"{url}/v1/traces", data=spans, headers=headers).status == 200

        linked = "select 1 as n, 2 as n -- " + "x" * 4_200
        page.goto(f"{url}/sql?{urlencode({'q': linked})}")
        log_in(page, READ_KEY)
        expect(page.locator("main")).to_contain_text("it came in a link")
        run(page, linked)
        assert json.loads(download(page, "JSON")) == [{"n": 1, "n_1": 2}]

        ids = ", ".join(f"'{trace_id(number)}'" for number in range(1, 501))
        long = f"\nselect trace_id from traces where trace_id in ({ids}) order by 1"
        run(page, long)
        page.get_by_role("link", name=trace_id(1)).click()
        page.wait_for_url(re.compile("/trace"))
        page.go_back()
        expect(page.get_by_label("Query")).to_have_value(long)
        assert len(list(csv.reader(download(page, "CSV").splitlines()))) == 1 + 80


def test_the_sql_page_shows_errors_and_what_it_cut(team, page):
    page.goto(f"{team.url}/sql")
    log_in(page, READ_KEY)
    run(page, "select '😀',\n  from from")
    expect(page.get_by_role("alert")).to_contain_text("line 2, column 8")
    expect(page.locator(".fault mark")).to_have_text("from")
    page.wait_for_load_state()
    assert page.get_by_label("Query").evaluate("field => field.value.slice(field.selectionStart)") == "from"

    late = "select if(i = 4e5, error('late'), 'NULL'), repeat('x', if(i, 1, 400)) from range(500000) t(i)"
    run(page, late)
    expect(page.locator(".result")).to_contain_text("More rows follow. Cells are cut at 300 characters.")
    expect(page.locator(".result td .quiet")).to_have_count(0)
    page.get_by_role("link", name="Download CSV").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Nothing was downloaded.*Error: late"))
    expect(page.get_by_label("Query")).to_have_value(late)

    page.goto(f"{team.url}/sql?id=forgotten")
    expect(page.get_by_role("alert")).to_contain_text("no longer has it")


def test_a_reader_is_refused_every_change_and_offered_none(team, monkeypatch):
    from spantrial_collector.dashboard.routes import ACTIONS, READ_ACTIONS

    monkeypatch.setenv("SPANTRIAL_DATA_DIR", str(team.data_dir))
    st.evals.attach(AGENT, name="idle", environment="none", webhook=f"{team.url}/a-secret")
    changes, offered = set(ACTIONS) - READ_ACTIONS, {}
    for key in API_KEY, READ_KEY:
        site = Site(team.url)
        site.headers["cookie"] = site.post("/login", key=key).headers["set-cookie"].partition(";")[0]
        sources = [page.source for page in each_kind_of_page(site)]
        offered[key] = changes & {target for source in sources for target in Buttons(source).targets}
    assert {"/runs/start", "/monitors/change"} <= offered[API_KEY] and not offered[READ_KEY]
    assert "Read-only" in sources[0] and not any("a-secret" in source for source in sources)
    for path in changes:
        refused = site.post(path, agent=AGENT)
        assert refused.status == 403 and "read key cannot" in refused.text


class Buttons(HTMLParser):
    """Where a page's enabled buttons send their forms."""

    def __init__(self, source):
        super().__init__()
        self.targets, self._action = set(), None
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form":
            self._action = attrs.get("action")
        elif tag == "button" and "disabled" not in attrs:
            self.targets.add(attrs.get("formaction", self._action))

    def handle_endtag(self, tag):
        if tag == "form":
            self._action = None


def each_kind_of_page(site):
    """One page for each path that links lead to, and for a few sets of its parameters."""
    pending, seen = ["/", "/compare?a=v1&b=v2"], set()
    for link in pending:
        parts = urlsplit(link)
        if (kind := (parts.path, *sorted(parse_qs(parts.query))[:2])) not in seen:
            seen.add(kind)
            page = site.get(link)
            assert page.status in (200, 303), (link, page.text)
            pending += page.links()
            yield page
