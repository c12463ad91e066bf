import spantrial as st
from spantrial_collector.dashboard.console import EXAMPLES


def test_each_example_runs_and_a_call_traced_twice_counts_once():
    st.init(agent_name="booker")
    with st.span("booker", "agent"), st.span("book", "tool"), st.span("book", "tool"):
        pass
    results = {title: st.sql(sql).to_pylist() for title, sql in EXAMPLES.items()}
    assert results["Tools that fail"] == [{"tool_name": "book", "calls": 1, "errors": 0}]
