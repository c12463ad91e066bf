import re
import ssl
from base64 import b64encode
from urllib.error import HTTPError
from urllib.request import urlopen

import grpc
import pytest

import spantrial as st
from spantrial.errors import SpantrialError, Unavailable
from testkit.collector import Collector, spantrial
from tests.support.otlp import agent_trace, request
from tests.support.sending import JSON, export_over_grpc, get, post, value
from tests.support.tls import certificate, nginx

BODY = request(agent_trace())
KEYS = "--api-key", "full-key", "--ingest-key", "ingest-key"


def ask(collector, **headers):
    return post(collector, b'{"sql": "select 1"}', path="/api/v1/query", **{"kind": JSON} | headers)


def test_keys(data_dir, monkeypatch):
    with Collector(data_dir, *KEYS) as collector:
        basic = "Basic " + b64encode(b"pk-lf-anything:ingest-key").decode()
        for authorization, to_send, to_read in [
            ("", 401, 401),
            ("Bearer wrong", 401, 401),
            ("Basic !!", 401, 401),
            ("Bearer ingest-key", 200, 403),
            (basic, 200, 403),
            ("bearer full-key", 200, 200),
        ]:
            assert post(collector, BODY, authorization=authorization).status == to_send
            assert ask(collector, authorization=authorization).status == to_read
            assert get(collector, "/runs", authorization=authorization).status == to_read
        assert get(collector, "/healthz").status == 200
        assert ask(collector, authorization="Bearer full-key", host="traces.example").status == 200

        with pytest.raises(grpc.RpcError) as refused:
            export_over_grpc(collector, BODY)
        assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED
        export_over_grpc(
            collector, request(agent_trace(2)), metadata=[("authorization", "Bearer ingest-key")]
        )

        assert value("select count(*) from traces") == 2  # by the folder, with no key
        assert (data_dir / "collector.json").stat().st_mode & 0o077 == 0
        monkeypatch.setenv("SPANTRIAL_ENDPOINT", collector.url)
        with pytest.raises(SpantrialError, match="needs a key; set SPANTRIAL_API_KEY"):
            st.sql("select 1")
        monkeypatch.setenv("SPANTRIAL_API_KEY", "full-key")
        assert value("select count(*) from traces") == 2


def test_a_page_of_another_origin_can_neither_read_nor_post(shared):
    for origin in "https://elsewhere.example", "null", "http://127.0.0.1:1", "":
        assert post(shared, BODY, origin=origin).status == 403
        assert ask(shared, origin=origin).status == 403
    for host in "rebound.example", f"127.0.0.1.rebound.example:{shared.port}", "localhost@rebound.example":
        assert ask(shared, host=host, origin=f"http://{host}").status == 403
        assert get(shared, "/metrics", host=host).status == 403
    for kind in "text/plain", "application/x-www-form-urlencoded":  # what a form can send
        assert ask(shared, kind=kind).status == post(shared, b"{}", kind=kind).status == 415
    for host in f"localhost:{shared.port}", "[::1]:4318":
        reply = ask(shared, host=host, origin=f"http://{host}")
        assert reply.status == 200 and "access-control-allow-origin" not in reply.headers


def test_without_a_key_no_proxy_is_answered(shared, tmp_path):
    for header in "x-forwarded-for", "x-forwarded-proto", "forwarded", "x-real-ip", "via":
        assert ask(shared, **{header: "any"}).status == 403
    assert get(shared, "/healthz", via="any").status == 200
    with nginx(
        tmp_path, shared.url, lambda text: re.sub("proxy_(set_header|http_version) .*", "", text)
    ) as url:
        trusted = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        with pytest.raises(HTTPError, match="403"):
            urlopen(f"{url}/runs", context=trusted)


def test_tls(data_dir, tmp_path, monkeypatch):
    cert, key = certificate(tmp_path)
    with Collector(data_dir, "--tls-cert", cert, "--tls-key", key) as collector:
        assert collector.url.startswith("https://")
        export_over_grpc(collector, BODY, grpc.ssl_channel_credentials(cert.read_bytes()))
        with pytest.raises(grpc.RpcError):
            export_over_grpc(collector, request(agent_trace(2)))
        assert value("select count(*) from traces") == 1  # by the folder, with no certificate
        monkeypatch.setenv("SPANTRIAL_ENDPOINT", collector.url)
        with pytest.raises(Unavailable, match="SSL_CERT_FILE"):
            st.sql("select 1")
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        assert value("select count(*) from traces") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "set SPANTRIAL_API_KEY"),
        (["--api-key", "same", "--ingest-key", "same"], "must differ"),
        (["--read-key", "same", "--ingest-key", "same"], "must differ"),
        (["--api-key", ""], "A key is empty"),
        (["--tls-cert", __file__], "needs both"),
        (["--tls-cert", __file__, "--tls-key", __file__], "PEM certificate"),
    ],
)
def test_unsafe_settings_do_not_start(arguments, message):
    result = spantrial("serve", "--port", 0, *arguments)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and message in line
