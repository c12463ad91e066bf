"""Which trace a score belongs to, whatever the order of arrival."""

import random

import pytest

import spantrial as st
from spantrial_collector.ingest import attributes as attr
from tests.support.otlp import agent_trace, score, span
from tests.support.store import store_spans


def matches():
    rows = st.sql("select name, trace_id from trace_scores order by all").to_pylist()
    return [(row["name"], int(row["trace_id"], 16)) for row in rows]


def outcomes():
    return st.sql("select outcome from traces order by trace_id")[0].to_pylist()


def test_a_score_goes_to_its_trace_or_to_the_last_turn_before_it():
    for number in 1, 2, 3:  # at 10, 20 and 30 seconds
        store_spans(agent_trace(number, session="s", user="u"))
    store_spans(agent_trace(4, user="u"))
    store_spans(
        [
            score("by trace", 1, at=99, trace=1, session="s"),
            score("by session", 1, at=25, session="s"),
            score("early", 1, at=5, session="s"),
            score("by user", 1, at=35, user="u"),
            score("lone", 1, at=45, user="u"),
            score("before the user came", 1, at=5, user="u"),
            score("nobody", 1, at=50, session="other"),
        ]
    )
    assert matches() == [("by session", 2), ("by trace", 1), ("by user", 3), ("early", 1), ("lone", 4)]
    assert st.sql("select count(*), count(trace_id) from matched_scores").to_pylist()[0] == {
        "count_star()": 7,
        "count(trace_id)": 5,
    }


def test_each_agent_of_a_session_gets_its_score_and_only_the_version_that_was_serving():
    store_spans(agent_trace(1, session="s", agent="triage"))
    store_spans(agent_trace(2, session="s", version="v1"))
    store_spans(agent_trace(3, session="s", version="v2"))
    store_spans([score("thumbs", 0, at=60, session="s")])
    assert matches() == [("thumbs", 1), ("thumbs", 3)]


def test_a_late_outcome_replaces_the_traced_one_until_it_moves_to_a_later_turn():
    store_spans(agent_trace(1, session="s", outcome=True))
    store_spans([score("outcome", 0, at=60, session="s")])
    assert outcomes() == [False]
    assert st.sql("select turns, outcome from sessions").to_pylist() == [{"turns": 1, "outcome": False}]
    store_spans(agent_trace(2, session="s"))
    assert outcomes() == [True, False]


def test_the_latest_outcome_stands_and_outlives_a_late_span():
    store_spans(agent_trace(1, outcome=False))
    store_spans([score("outcome", 1, at=90, trace=1)])
    assert outcomes() == [True]
    store_spans([score("outcome", 0, at=60, trace=1)])
    assert outcomes() == [True]
    store_spans([span("late", {attr.KIND: "tool"}, trace=1, id=9, parent=1, start=10)])
    assert outcomes() == [True]


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_gives_the_matches_of_a_plain_search(seed):
    rng = random.Random(seed)
    sessions = {number: rng.randrange(6) for number in range(1, 25)}
    turns = [agent_trace(n, session=f"s{s}", user=f"u{s % 3}") for n, s in sessions.items()]
    scores, expected = [], []
    for number in range(20):
        at, session, name = rng.randrange(260) + 0.5, rng.randrange(7), f"n{number:02}"
        if rng.random() < 0.5:
            scores.append([score(name, 1, at=at, user=f"u{session}")])
            own = [n for n, s in sessions.items() if s % 3 == session and 10 * n < at]
        else:
            scores.append([score(name, 1, at=at, session=f"s{session}")])
            own = [n for n, s in sessions.items() if s == session]
            own = [n for n in own if 10 * n < at] or own[:1]
        expected += [(name, n) for n in own[-1:]]
    parts = turns + scores + scores[:5]
    rng.shuffle(parts)
    for start in range(0, len(parts), 10):
        store_spans(each for part in parts[start : start + 10] for each in part)
        matches()
    assert matches() == expected
