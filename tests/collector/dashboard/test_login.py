"""Keys, and pages of other sites."""

import http.client
from contextlib import closing

import pytest

from testkit.collector import Collector
from tests.support.pages import Site

KEY, INGEST_KEY = "the-full-key", "the-ingest-key"
QUERY = "select 6 * 7 || ' it ran'"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("keyed"), "--api-key", KEY, "--ingest-key", INGEST_KEY) as running:
        yield running


@pytest.fixture
def site(keyed):
    return Site(keyed.url)


def log_in(site):
    cookie = site.post("/login", key=KEY).headers["set-cookie"]
    site.headers["cookie"] = cookie.partition(";")[0]
    return cookie.lower()


def test_every_page_and_action_needs_a_login(site):
    from spantrial_collector.dashboard.routes import ACTIONS, PAGES

    for send, paths in (site.peek, PAGES), (site.post, ACTIONS):
        for path in {*paths} - {"/login", "/logout"}:
            assert send(path).headers["location"].startswith("/login?")
    assert site.get("/traces", q="a b").headers["location"] == "/login?next=%2Ftraces%3Fq%3Da%2Bb"
    sent = site.post("/runs/start", {"referer": f"{site.url}/runs?page=2"})
    assert sent.headers["location"] == "/login?next=%2Fruns%3Fpage%3D2"
    assert site.peek("/traces", {"accept": "*/*"}).status == 401
    assert site.get("/login").status == site.get("/dashboard.css").status == 200


@pytest.mark.parametrize("key", ["", "wrong", "ключ", INGEST_KEY])
def test_only_a_key_that_reads_logs_in(site, key):
    refused = site.post("/login", key=key)
    assert refused.status == 403 and "set-cookie" not in refused.headers
    assert "That is" in refused.text


def test_after_ten_wrong_keys_an_address_waits_and_others_do_not(keyed):
    guesser = Site(keyed.url, source_address=("127.0.0.2", 0))
    assert [guesser.post("/login", key=f"guess {n}").status for n in range(11)] == [403] * 10 + [429]
    refused = guesser.post("/login", key=KEY)
    assert "Too many wrong keys" in refused.text and 0 < int(refused.headers["retry-after"]) <= 60
    assert guesser.get("/runs", {"authorization": f"Bearer {KEY}"}).status == 200  # as senders behind a proxy
    assert Site(keyed.url).post("/login", key=KEY).status == 303


def test_the_cookie_is_not_the_key_and_ends_at_logout(site):
    cookie = log_in(site)
    assert KEY not in cookie and "httponly" in cookie and "samesite=lax" in cookie and "secure" not in cookie
    name, _, token = site.headers["cookie"].partition("=")
    assert site.get("/runs").status == 200
    assert site.get("/runs", {"cookie": f"{name}={KEY}"}).status == 303
    assert site.get("/runs", {"cookie": "", "authorization": f"Bearer {token}"}).status == 303
    site.post("/logout")
    assert site.get("/runs").status == 303


def test_a_login_leads_only_to_our_own_pages(site):
    assert site.post("/login", key=KEY, next="/runs?page=2").headers["location"] == "/runs?page=2"
    for elsewhere in "//a.invalid", "/\\a.invalid", "https://a.invalid", "/\t/a.invalid", "/\r\nx: y", "a":
        assert site.post("/login", key=KEY, next=elsewhere).headers["location"] == "/"


def test_another_site_can_only_link_to_a_page(site):
    log_in(site)
    form = {"agent": "a", "rule": "no_errors", "trigger_mode": "on_trace_end"}
    for origin in "http://a.invalid", "null":
        assert site.post("/monitors/attach", {"origin": origin}, **form).status == 403
    assert site.get("/monitors/attach", **form).status == 404
    assert site.get("/agent", id="a").status == 404
    for use, status in ("image", 403), ("iframe", 403), ("document", 200):
        assert site.get("/runs", {"sec-fetch-site": "cross-site", "sec-fetch-dest": use}).status == status


def test_a_query_runs_only_from_the_console(site):
    log_in(site)
    for path in "/sql", "/sql/download":
        assert "42 it ran" in site.get(path, {"referer": f"{site.url}/sql?q=x"}, q=QUERY).text
        for referer in "", "http://a.invalid/sql", f"http://a.invalid/{site.url}/sql", f"{site.url}/login":
            assert "42 it ran" not in site.get(path, {"referer": referer}, q=QUERY).text
        refused = site.get(path, {"referer": f"{site.url}/sql"}, q="delete from labels")
        assert refused.status == 400 and "the store is read-only" in refused.text


def test_a_stranger_cannot_post_a_large_form(keyed):
    connection = http.client.HTTPConnection("127.0.0.1", keyed.port, timeout=30)
    headers = {"content-type": "application/x-www-form-urlencoded", "content-length": str(2 << 20)}
    with closing(connection):
        connection.request("POST", "/login", headers=headers)  # refused before any of it is sent
        assert connection.getresponse().status == 413


def test_with_only_an_ingest_key_nobody_is_asked_for_a_key(data_dir):
    with Collector(data_dir, "--ingest-key", INGEST_KEY) as collector:
        site = Site(collector.url)
        page = site.get(site.get("/").headers["location"])
        assert "Nobody can log in" in page.text and "--read-key" in page.text and "<input" not in page.source
        assert "has no key that allows this" in site.peek("/runs", {"accept": "*/*"}).text
