"""For tests of the SDK: what was stored, what went over the wire, and apps in processes of their own."""

import os
import subprocess
import sys
import textwrap
import threading

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import spantrial as st
from testkit.local_server import LocalServer

PRELUDE = """
import os, sys, time
import spantrial as st

@st.agent
def answer(question):
    return "done"
"""


def rows(query, params=None):
    return st.sql(query, params).to_pylist()


def traces():
    return rows("select * from traces order by start_time")


def spans():
    return rows("select * from spans order by start_ns")


def parents():
    """Each span's name, with its parent's."""
    pairs = rows(
        "select s.name, p.name as parent from spans s left join spans p on s.parent_span_id = p.span_id"
    )
    return {pair["name"]: pair["parent"] for pair in pairs}


def spooled_bytes(data_dir):
    st.flush()
    return b"".join(path.read_bytes() for path in data_dir.glob("spool/*.otlp"))


def app_command(code):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]


def run_app(code, **environment):
    done = subprocess.run(
        app_command(code), capture_output=True, text=True, timeout=90, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done


def spans_of(body):
    request = ExportTraceServiceRequest.FromString(body)
    return [span for origin in request.resource_spans for group in origin.scope_spans for span in group.spans]


class Sink(LocalServer):
    """Unlike the store, this receiver keeps a span that is sent twice. Replace `reply` to misbehave."""

    def __init__(self):
        self.spans, self.sizes = [], []
        self.open = threading.Event()  # cleared, requests hang
        self.open.set()
        self.reply = lambda headers, body: (200, {}, b"")
        super().__init__()

    def answer(self, path, headers, body):
        self.open.wait()
        reply = self.reply(headers, body)
        if reply[0] == 200:
            self.sizes.append(len(body))
            self.spans += spans_of(body)
        return reply

    def values(self, key):
        found = [pair.value for span in self.spans for pair in span.attributes if pair.key == key]
        return [getattr(value, value.WhichOneof("value")) for value in found]

    def __exit__(self, *exception):
        self.open.set()
        super().__exit__(*exception)
