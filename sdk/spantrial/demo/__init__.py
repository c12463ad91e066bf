"""Two versions of a simulated agent, through the real SDK, store and rules."""

import time
from pathlib import Path

import spantrial as st
from spantrial import target
from spantrial.demo.agent import NAME, VERSIONS, SimulatedAgent
from spantrial.demo.tickets import make_tickets

TICKETS = 400
ENVIRONMENT = "demo"
DAY_NS = 86_400 * 10**9
DAYS_A_VERSION = 3


def run_demo(data_dir: Path) -> tuple[st.Comparison, st.Explanation]:
    target.choose(target.Target(None, data_dir, None))
    if not len(st.sql("from traces where environment = ? limit 1", [ENVIRONMENT])):
        _simulate(data_dir)
    scope = {"agent_id": NAME, "environment": ENVIRONMENT}
    baseline = st.evals.run(scope, agent_version="v1", name="v1 baseline")
    candidate = st.evals.run(scope, agent_version="v2", name="v2 candidate", compare_with=baseline)
    comparison = st.evals.compare(baseline.id, candidate.id)
    return comparison, st.evals.explain(comparison, rule="task_completion_rate")


def monitor_demo() -> None:
    """After `run_demo`: score its traffic as a monitor would have, so that the agent's page shows drift."""
    st.evals.attach(NAME, trigger_mode="on_trace_end", environment=ENVIRONMENT)
    st.evals.backfill(NAME)


def _simulate(data_dir: Path) -> None:
    tickets = make_tickets(TICKETS)
    gap = DAYS_A_VERSION * DAY_NS // TICKETS
    start = time.time_ns() - len(VERSIONS) * TICKETS * gap
    st.init(NAME, environment=ENVIRONMENT, data_dir=data_dir, instrument=False)
    for version in VERSIONS:
        with st.using(agent_version=version.name, spec=version.spec):
            for ticket in tickets:
                SimulatedAgent(version, ticket, start).converse()
                start += gap
    st.shutdown()
