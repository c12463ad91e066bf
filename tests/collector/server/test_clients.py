"""Clients that connect and go silent."""

import resource
import socket
import ssl
import threading
from contextlib import ExitStack

import grpc
import psutil
import pytest
import urllib3

from testkit.collector import COMMAND, Collector
from tests.support.otlp import agent_trace, request
from tests.support.sending import PROTOBUF, export_over_grpc, get, post
from tests.support.tls import certificate

FILES = 256
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\n"


@pytest.fixture
def few_files(monkeypatch):
    monkeypatch.setattr("testkit.collector.COMMAND", ["prlimit", f"--nofile={FILES}", *COMMAND])
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux's prlimit")


def hold(stack, port, sent=b""):
    for _ in range(FILES + 50):
        stack.enter_context(socket.create_connection(("127.0.0.1", port), 30)).sendall(sent)


def test_silent_connections_keep_nobody_out(few_files, data_dir):
    with Collector(data_dir) as collector, ExitStack() as stack:
        for number, sent in enumerate([b"", HEAD, HEAD + b"Content-Length: 9\r\n\r\n1"], 1):
            with ExitStack() as held:
                hold(held, collector.port, sent)
                assert post(collector, request(agent_trace(number))).status == 200
                assert get(collector, "/healthz").status == 200
        hold(stack, int(collector.grpc_address.rpartition(":")[2]))
        assert post(collector, request(agent_trace(9))).status == 200
        assert psutil.Process(collector.process.pid).num_fds() < FILES * 3 / 4


def test_nor_do_tls_handshakes_that_never_end(few_files, data_dir, tmp_path):
    cert, key = certificate(tmp_path)
    with Collector(data_dir, "--tls-cert", cert, "--tls-key", key) as collector, ExitStack() as stack:
        hold(stack, collector.port)
        pool = urllib3.PoolManager(ssl_context=ssl.create_default_context(cafile=cert), retries=False)
        body, headers = request(agent_trace(1)), {"content-type": PROTOBUF}
        assert pool.request("POST", f"{collector.url}/v1/traces", body=body, headers=headers).status == 200


def test_grpc_calls_that_stall_give_up_their_turns(shared, number):
    over = threading.Event()

    def nothing():
        over.wait()
        yield b""

    with grpc.insecure_channel(shared.grpc_address) as channel:
        export = channel.stream_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        stalled = [export.future(nothing()) for _ in range(4)]
        try:
            while not any(call.done() for call in stalled):
                export_over_grpc(shared, request(agent_trace(number)))
            assert grpc.StatusCode.UNAVAILABLE in {call.code() for call in stalled if call.done()}
        finally:
            over.set()
