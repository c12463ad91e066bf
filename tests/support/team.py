"""A collector with each kind of key, on a small store in which v2 is worse than v1 at refunds."""

from contextlib import contextmanager

import spantrial as st
from spantrial import target
from testkit.collector import Collector
from tests.support.otlp import agent_trace
from tests.support.store import store_spans

API_KEY, READ_KEY, INGEST_KEY = "the-full-key", "the-read-key", "the-ingest-key"
KEYS = "--api-key", API_KEY, "--read-key", READ_KEY, "--ingest-key", INGEST_KEY
AGENT, CASES, RULE = "support", 80, "done"


@contextmanager
def team_collector(data_dir):
    """It has runs named v1 and v2, and a monitor. Traces are numbered from 1 in v1, and from 1001 in v2."""
    with Collector(data_dir, *KEYS) as collector:
        target.choose(target.Target(None, data_dir, None))
        try:
            store_spans(span for first in (1, 1001) for case in range(CASES) for span in _trace(first, case))
            rules = [st.rules.Sql("output = 'Done.'", name=RULE)]
            for version in "v1", "v2":
                st.evals.wait(
                    st.evals.run({"agent_id": AGENT}, agent_version=version, name=version, rules=rules)
                )
            st.evals.attach(AGENT, rules=rules, trigger_mode="on_trace_end")
            st.evals.backfill(AGENT)
            st.evals.pass_rates(AGENT)  # which waits for the monitor
        finally:
            target.choose(None)
        yield collector


def _trace(first, case):
    refund, v2 = case % 2, first > 1
    return agent_trace(
        first + case,
        agent=AGENT,
        version="v2" if v2 else "v1",
        input=f"I want a refund for order {case}" if refund else f"Where is parcel {case}?",
        output="No." if refund and v2 else "Done.",
    )
