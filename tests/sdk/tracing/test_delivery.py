import contextlib
import email.utils
import gzip
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import urllib3
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import spantrial as st
from spantrial.tracing import FlushReport
from spantrial.tracing.delivery import outbox, pipeline
from spantrial_collector.client.proxies import pool_for
from testkit.collector import wait_until
from tests.support.tracing import app_command, rows, run_app, spans_of, traces

INPUT = "spantrial.input"


@st.agent
def answer(question):
    return "done"


def ask(count):
    for number in range(count):
        answer(str(number))


def each_once(sink, count):
    return sorted(map(int, sink.values(INPUT))) == list(range(count))


def test_a_burst_arrives_whole_though_the_collector_stalls(sink, data_dir, monkeypatch):
    monkeypatch.setattr(pipeline, "QUEUE_BYTES", 4 << 20)
    st.init(endpoint=sink.url)
    sink.open.clear()
    ask(100_000)
    report = st.flush(timeout=0)
    assert (report.ok, report.spooled, report.pending) == (False, 100_000, 0)
    sink.open.set()
    assert st.flush(timeout=60) == FlushReport(delivered=100_000)
    assert len({span.span_id for span in sink.spans}) == len(sink.spans) == 100_000
    assert not list(data_dir.glob("spool/*.otlp"))


def test_memory_stays_bounded_when_the_app_outruns_the_worker(closed_port):
    peak = run_app(f"""
        import resource
        st.init(endpoint="{closed_port}", spool_limit_mb=1)
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        before = peak()
        for number in range(400):
            st.tool(lambda: f"{{number}} " + "z" * 900_000)()
        print((peak() - before) >> (20 if sys.platform == "darwin" else 10))
    """)
    assert int(peak.stdout) < 200  # MB, of 360 traced


def test_drops_past_the_spool_limit_are_counted_and_reported(collector, caplog):
    collector.kill()
    st.init(agent_name="support", spool_limit_mb=0.05)
    for _ in range(10):
        ask(100)
        report = st.flush()
    assert report.dropped > 0 and report.spooled + report.dropped == 1000 and not report.ok
    assert caplog.text.count("is full") == 1
    collector.start()
    assert st.flush(timeout=30).delivered == len(traces()) == report.spooled
    assert rows("select agent_id, sum(count)::int as n from signals group by all") == [
        {"agent_id": "support", "n": report.dropped}
    ]


def test_every_span_arrives_after_the_collector_is_killed_and_restarted(collector):
    st.init()
    ask(50)
    assert st.flush().ok
    collector.kill()
    ask(50)
    assert st.flush() == FlushReport(ok=False, delivered=50, spooled=50)
    collector.start()
    ask(50)
    assert st.flush(timeout=30) == FlushReport(delivered=150) and len(traces()) == 150


def test_delivery_resumes_without_a_flush(sink):
    replies = [(503, {"Retry-After": "soon"}, b""), (502, {}, b"")]
    sink.reply = lambda *_: replies.pop() if replies else (200, {}, b"")
    st.init(endpoint=sink.url)
    ask(5)
    wait_until(lambda: each_once(sink, 5))


def test_spans_left_at_exit_arrive_on_a_later_run(sink, closed_port):
    sink.open.clear()
    sink.reply = lambda *_: (503, {}, b"")
    run_app("st.init(); answer('0')", SPANTRIAL_ENDPOINT=closed_port)
    run_app("st.init(); answer('1')", SPANTRIAL_ENDPOINT=sink.url)
    with type(sink)() as healthy:
        run_app("st.init(); answer('2')", SPANTRIAL_ENDPOINT=healthy.url)
        assert each_once(healthy, 3)


def test_spans_traced_with_no_endpoint_are_never_sent_to_one(sink):
    run_app("st.init(); answer('local')")
    run_app("st.init(); answer('0'); assert st.flush(timeout=5).ok", SPANTRIAL_ENDPOINT=sink.url)
    assert sink.values(INPUT) == ["0"]
    assert [trace["input"] for trace in traces()] == ["local"]


@pytest.mark.parametrize(
    "reply", [(401, {}), (404, {}), (307, {"Location": "/"}), (200, {"Content-Type": "text/html"})]
)
def test_a_refusal_is_said_once_and_the_spans_are_kept(reply, sink, caplog):
    sink.reply = lambda headers, _: (
        (200, {}, b"") if headers["Authorization"] == "Bearer right" else (*reply, b"")
    )
    st.init(endpoint=sink.url, api_key="wrong")
    for count in (1, 2, 3):
        answer("hi")
        assert st.flush(timeout=30) == FlushReport(ok=False, spooled=count)
    assert len(caplog.records) == 1 and ("API key" in caplog.text) == (reply[0] == 401)
    st.init(endpoint=sink.url, api_key="right")
    assert st.flush() == FlushReport(delivered=3)


def test_one_refused_or_damaged_batch_holds_up_no_other(sink, closed_port, data_dir):
    st.init(endpoint=closed_port)
    for question in ("damaged", "forbidden", "0", "1"):
        answer(question)
        st.flush()
    st.shutdown()
    min(data_dir.glob("spool/*.otlp")).write_bytes(b"\xff\xff")
    sink.reply = lambda _, body: (400 if b"forbidden" in body else 200, {}, b"")
    st.init(endpoint=sink.url)
    wait_until(lambda: st.flush() == FlushReport(ok=False, delivered=2, dropped=2))
    assert each_once(sink, 2)


def test_a_request_that_is_too_large_is_split(sink):
    sink.reply = lambda _, body: (413 if len(body) > 5000 else 200, {}, b"")
    st.init(endpoint=sink.url)
    ask(100)
    st.tool(lambda: "large " * 1000)()
    assert st.flush() == FlushReport(ok=False, delivered=100, dropped=1) and each_once(sink, 100)


def test_spans_that_the_collector_rejects_are_counted(sink, caplog):
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "bad id"})
    sink.reply = lambda *_: (200, {}, partial.SerializeToString())
    st.init(endpoint=sink.url)
    ask(1)
    assert st.flush() == FlushReport(ok=False, dropped=1) and "bad id" in caplog.text


def test_without_a_writable_disk_flush_still_delivers(sink, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    st.init(endpoint=sink.url, data_dir=tmp_path / "file" / "data")
    sink.reply = lambda *_: (502, {}, b"")
    ask(3)
    assert st.flush(timeout=0.3) == FlushReport(ok=False, pending=3)
    sink.reply = lambda *_: (200, {}, b"")
    assert st.flush() == FlushReport(delivered=3) and each_once(sink, 3)
    monkeypatch.setattr(outbox, "MEMORY_LIMIT", 0)
    sink.reply = lambda *_: (502, {}, b"")
    ask(1)
    assert st.flush(timeout=0.3).dropped == 1
    st.shutdown(timeout=0)


@pytest.mark.parametrize(
    ("status", "report"), [(400, {"dropped": 1}), (404, {"spooled": 1}), (500, {"spooled": 1})]
)
def test_what_otlp_forbids_to_retry_is_sent_once(status, report, sink, caplog):
    requests, reason = [], status_pb2.Status(code=3, message="the reason").SerializeToString()
    sink.reply = lambda *request: requests.append(request) or (status, {}, reason)
    st.init(endpoint=sink.url)
    ask(1)
    assert [st.flush(timeout=5) for _ in range(3)] == [FlushReport(ok=False, **report)] * 3
    assert sum(INPUT.encode() in body for _, body in requests) == 1 and "the reason" in caplog.text


def test_spans_refused_for_the_key_follow_once_it_is_accepted(sink):
    sink.reply = lambda *_: (401, {}, b"")
    st.init(endpoint=sink.url)
    answer("0")
    st.flush()
    sink.reply = lambda *_: (200, {}, b"")
    answer("1")
    assert st.flush().ok and each_once(sink, 2)


@pytest.mark.parametrize(
    "wait", ["60", email.utils.formatdate(time.time() + 3000, usegmt=True)], ids=["seconds", "date"]
)
def test_retry_after_holds_for_flushes_and_shutdown_too(wait, sink):
    requests = []
    sink.reply = lambda *request: requests.append(request) or (429, {"Retry-After": wait}, b"")
    st.init(endpoint=sink.url)
    for count in (1, 2):
        ask(1)
        assert st.flush(timeout=30) == FlushReport(ok=False, spooled=count)
    assert st.shutdown().spooled == 2 and len(requests) == 1


def test_a_short_retry_after_is_waited_out(sink):
    times, replies = [], [(200, {}, b""), (503, {"Retry-After": "1"}, b"")]
    sink.reply = lambda *_: times.append(time.monotonic()) or replies.pop()
    st.init(endpoint=sink.url)
    ask(1)
    assert st.flush().ok and times[1] - times[0] >= 1


def test_the_collectors_warning_is_logged(sink, caplog):
    warning = ExportTraceServiceResponse(partial_success={"error_message": "your clock is off"})
    sink.reply = lambda *_: (200, {}, warning.SerializeToString())
    st.init(endpoint=sink.url)
    ask(1)
    assert st.flush() == FlushReport(delivered=1) and "your clock is off" in caplog.text


def test_headers_go_with_spans_and_with_queries(sink, monkeypatch):
    seen = []
    sink.reply = lambda headers, _: (
        seen.append((headers["x-tenant"], headers["authorization"])) or (404, {}, b"")
    )
    monkeypatch.setenv("SPANTRIAL_HEADERS", "X-Tenant=a%2Cb, Authorization=Basic abc=")
    for headers in (None, {"x-tenant": "acme"}):
        st.init(endpoint=sink.url, api_key="key", headers=headers)
        ask(1)
        with pytest.raises(st.SpantrialError):
            st.sql("select 1")
        assert len(seen) >= 2 and set(seen) == {("acme", "Bearer key") if headers else ("a,b", "Basic abc=")}
        seen.clear()


def test_a_long_spool_is_not_read_again_and_again(closed_port, sink, data_dir):
    st.init(endpoint=closed_port)
    ask(1)
    st.shutdown()
    (first,) = data_dir.glob("spool/*.otlp")
    for number in range(1, 3000):
        first.with_name(f"{number:020d}-1-1-out_1.otlp").write_bytes(first.read_bytes())
    app = run_app(f"""
        reads = []
        sys.addaudithook(lambda event, given: event == "open" and ".otlp" in str(given) and reads.append(1))
        st.init(endpoint="{closed_port}", spool_limit_mb=10)
        answer("hi")
        print(st.flush(timeout=1.5).dropped, len(reads))
    """)
    dropped, reads = map(int, app.stdout.split())
    assert dropped == 1  # its 1 MB of spans take 12 MB of disk
    assert reads < 600
    st.init(endpoint=sink.url)
    assert st.flush(timeout=60).delivered == 3000


@contextlib.contextmanager
def grpc_collector(export, credentials=None):
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(
        service, {"Export": grpc.unary_unary_rpc_method_handler(export)}
    )
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = (
        server.add_secure_port("127.0.0.1:0", credentials)
        if credentials
        else server.add_insecure_port("127.0.0.1:0")
    )
    server.start()
    try:
        yield f"{'https' if credentials else 'http'}://127.0.0.1:{port}"
    finally:
        server.stop(None)


def test_grpc_delivers_with_the_key_headers_and_a_private_authority(tmp_path, monkeypatch):
    received, key, certificate = [], tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *options.split(), "-keyout", key, "-out", certificate], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    def export(request, call):
        if not {("authorization", "Bearer right"), ("x-tenant", "acme")} <= set(call.invocation_metadata()):
            call.abort(grpc.StatusCode.UNAUTHENTICATED, "no")
        received.extend(spans_of(request))
        return b""

    with grpc_collector(
        export, grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
    ) as url:
        st.init(grpc_endpoint=url, api_key="wrong")
        ask(3)
        assert st.flush() == FlushReport(ok=False, spooled=3)
        st.init(grpc_endpoint=url, api_key="right", headers={"X-Tenant": "acme"})
        assert st.shutdown() == FlushReport(delivered=3) and len(received) == 3


@pytest.mark.parametrize(
    ("code", "delay", "is_retried"),
    [
        ("ABORTED", None, True),
        ("RESOURCE_EXHAUSTED", 0, True),
        ("RESOURCE_EXHAUSTED", None, False),
        ("UNAVAILABLE", 60, False),
        ("INVALID_ARGUMENT", None, False),
        ("FAILED_PRECONDITION", None, False),
    ],
)
def test_grpc_retries(code, delay, is_retried):
    requests = []

    def export(request, call):
        requests.append(request)
        if len(requests) > 1:
            return b""
        if delay is not None:
            status = status_pb2.Status()
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": delay}))
            call.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        call.abort(grpc.StatusCode[code], "no")

    with grpc_collector(export) as url:
        st.init(grpc_endpoint=url)
        ask(1)
        assert st.shutdown(timeout=20).ok == is_retried
        assert sum(INPUT.encode() in request for request in requests) == 1 + is_retried


def test_three_inits_export_a_span_once(sink):
    for _ in range(3):
        st.init(endpoint=sink.url)
    ask(1)
    assert st.shutdown().ok and each_once(sink, 1)


def test_forked_children_and_their_parent_each_send_their_own(sink):
    app = """
        import multiprocessing
        st.init()
        answer("0")
        with st.span("open at the fork", input="1"):
            child = os.fork()
        if not child:
            answer("2")
            sys.exit()
        os.wait()
        processes = multiprocessing.get_context("fork")
        worker = processes.Process(target=answer, args=["3"])
        worker.start()
        worker.join()
        with processes.Pool(2) as pool:
            pool.map(answer, "4567")
    """
    run_app(app, SPANTRIAL_ENDPOINT=sink.url)
    assert each_once(sink, 8) and len({span.trace_id for span in sink.spans}) == 8


def test_sigterm_flushes_and_still_ends_the_process():
    app = subprocess.run(app_command("st.init(); answer('last'); os.kill(os.getpid(), 15); time.sleep(60)"))
    assert app.returncode == -signal.SIGTERM and [trace["input"] for trace in traces()] == ["last"]


def test_spans_go_through_the_environments_proxy(sink, monkeypatch):
    seen = []
    sink.reply = lambda headers, body: seen.append(headers) or (200, {}, b"")
    monkeypatch.setattr("tests.support.tracing.spans_of", lambda body: spans_of(gzip.decompress(body)))
    monkeypatch.setenv("http_proxy", sink.url.replace("//", "//ann:p%40ss@"))
    monkeypatch.setenv("no_proxy", ".inside.invalid")
    st.init(endpoint="http://collector.invalid:4318")
    ask(3)
    assert st.flush().ok and each_once(sink, 3)
    assert (seen[0]["Host"], seen[0]["Proxy-Authorization"]) == (
        "collector.invalid:4318",
        "Basic YW5uOnBAc3M=",
    )
    for direct in ("http://a.inside.invalid:4318", "http://127.0.0.1:4318"):
        assert type(pool_for(direct)) is urllib3.PoolManager


def test_text_arrives_whole_where_its_length_needs_another_byte(sink):
    st.init(endpoint=sink.url)
    texts = ["a" * length for edge in (1 << 7, 1 << 14) for length in range(edge - 30, edge + 2)]
    texts += ["", "€" * 700_000]
    for text in texts:
        with st.span("step") as step:
            step.set_output(text)
    assert st.flush().ok and sink.values("spantrial.output") == texts
