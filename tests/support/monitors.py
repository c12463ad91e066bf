"""Traffic for monitors, and a receiver for their webhook."""

import json
import time

import spantrial as st
from spantrial_collector.ingest import attributes as attr
from testkit.collector import wait_until
from testkit.local_server import LocalServer
from tests.support.otlp import EPOCH_NS, agent_trace, span
from tests.support.store import store_spans

AGENT = "support-agent"
OUTCOME = ["task_completion_rate"]


def now():
    """As a `start` for agent_trace."""
    return time.time() - EPOCH_NS / 1e9


def ended(session, at):
    attributes = {attr.SIGNAL: attr.SESSION_ENDED, attr.AGENT_ID: AGENT, attr.CONVERSATION_ID: session}
    return span("ended", attributes, trace=time.time_ns(), start=at)


def traffic(version, numbers, passes=lambda n: True, **fields):
    """One trace for each number, outside any session."""
    store_spans(
        each
        for n in numbers
        for each in agent_trace(n, version=version, input=f"private words {n}", outcome=passes(n), **fields)
    )


def monitor():
    [only] = st.evals.monitors()
    return only


def counts(shown):
    return shown.seen, shown.sampled, shown.scored, shown.waiting, shown.skipped


def caught_up():
    st.evals.pass_rates(AGENT)
    return monitor()


def verdicts():
    rows = st.sql("select trace_id, rule_name, passed from verdicts order by all").to_pylist()
    return [(int(row["trace_id"], 16), row["rule_name"], row["passed"]) for row in rows]


class Webhook(LocalServer):
    """Answers with each of `statuses` in turn, and then with 200."""

    def __init__(self, *statuses):
        self.statuses, self.received, self.accepted = list(statuses), [], []
        super().__init__()

    def wait_for(self, count):
        wait_until(lambda: len(self.accepted) >= count)

    def answer(self, path, headers, body):
        status = self.statuses.pop(0) if self.statuses else 200
        self.received.append((headers["idempotency-key"], body.decode()))
        if status == 200:
            self.accepted.append(json.loads(body))
        return status, {}, b""
