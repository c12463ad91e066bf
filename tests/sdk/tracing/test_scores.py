import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from time import tzset

import numpy as np
import pytest

import spantrial as st
from tests.support.sending import column, value
from tests.support.tracing import rows, run_app, spooled_bytes, traces

KEY, ADDRESS = "k" * 32, "zoe@example.com"


def scores(columns="trace_id, session_id, user_id, name, value"):
    return [tuple(row.values()) for row in rows(f"select {columns} from scores order by time")]


@st.agent
def answer(question):
    return st.current_trace_id()


def test_a_late_outcome_is_a_score_and_adds_no_turn():
    st.init(agent_name="support")
    with st.conversation("s1", user_id=7):
        st.agent(lambda question: st.outcome(True))("refund me")
        st.outcome(False)
    st.outcome(True, user_id=7)
    assert scores() == [(None, "s1", None, "outcome", 0), (None, None, "7", "outcome", 1)]
    assert rows("select turns, outcome from sessions")[0]["turns"] == value("select count(*) from spans") == 1


def test_ids_and_outcomes_from_a_data_frame_find_their_session():
    st.init(agent_name="support")
    for ticket, user in (7, 1.0), (8.0, float("nan")):
        with st.conversation(ticket, user_id=user):
            answer("refund me")
    st.outcome("No", session_id=np.float64(7))
    st.outcome("yes", session_id=8)
    st.outcome("perhaps", session_id=8)
    st.score("thumbs", 1, session_id=float("nan"), user_id=1)
    assert [
        tuple(row.values()) for row in rows("select session_id, user_id, outcome from sessions order by 1")
    ] == [
        ("7", "1", False),
        ("8", None, True),
    ]
    assert scores("session_id, user_id")[2:] == [(None, "1")]


def test_with_no_id_it_scores_the_current_trace_even_after_its_end(tracing):
    ended = threading.Event()

    def later():
        ended.wait()
        st.outcome(False)
        with st.conversation("another"):
            st.score("thumbs", False)

    with st.conversation("s1"), st.span("run", kind="agent") as run, st.span("step"):
        st.score("confidence", 0.25)
        pool = ThreadPoolExecutor(1)
        done = pool.submit(later)
    ended.set()
    done.result()
    assert st.current_trace_id() is None
    assert scores("trace_id, session_id, name, value") == [
        (run.trace_id, None, "confidence", 0.25),
        (run.trace_id, None, "outcome", 0),
        (None, "another", "thumbs", 0),
    ]


def test_every_spelling_of_a_trace_id_names_the_trace():
    st.init(agent_name="support", mask_pii=True)
    own = answer("hi")
    for spelling in own.upper(), uuid.UUID(own), str(uuid.UUID(own)), int(own, 16), f"0x{own}", f" {own}\n":
        st.score("thumbs", True, trace_id=spelling)
    assert column("select distinct trace_id from scores") == [traces()[0]["trace_id"]]
    draws = random.Random(0)
    digits = {"".join(draws.choices("0123456789" * 3 + "abcdef", k=32)) for _ in range(2000)}
    for trace_id in digits:  # none may be taken for a card or a phone number
        st.score("digits", 1, trace_id=trace_id)
    assert set(column("select trace_id from scores where name = 'digits'")) == digits


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        tzset()
        yield
    tzset()


def test_values_and_times(tracing, in_tokyo):
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    for given in np.True_, np.float32(0.5), Decimal(4), "Thumbs_Down", "👍🏽", "3", "rude":
        st.score("n", given, session_id=uuid.UUID(int=1))
    assert scores("value, label") == [*((n, None) for n in (1, 0.5, 4, 0, 1, 3)), (None, "rude")]
    for time in noon, noon.replace(tzinfo=None), noon.timestamp(), "2026-03-01T13:00+01:00":
        st.outcome(True, session_id="s", time=time)
    assert column("select time from scores where name = 'outcome'") == [noon] * 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"value": float("nan")}, "expected a finite number"),
        ({"value": None}, "the value is empty"),
        ({"value": [1]}, "the value is a list"),
        ({"name": 1}, "must be text"),
        ({"time": "soon"}, "is not a time"),
        ({"session_id": None}, "give trace_id=, session_id= or user_id="),
    ],
)
def test_one_that_cannot_be_used_is_logged(tracing, caplog, arguments, cause):
    st.score(**{"name": "n", "value": 1, "session_id": "s"} | arguments)
    assert cause in caplog.text and scores() == []


@pytest.mark.parametrize("capture_content", [True, False])
def test_masked_ids_match_and_comments_are_masked(data_dir, capture_content):
    st.init(agent_name="clinic", mask_pii=True, hash_key=KEY, capture_content=capture_content)
    with st.conversation("c", user_id=ADDRESS):
        answer("hi")
    st.init(mask_pii=True, hash_key=KEY, capture_content=capture_content)
    st.score("thumbs", False, user_id=ADDRESS, comment=f"write to {ADDRESS}")
    assert ADDRESS.encode() not in spooled_bytes(data_dir)
    comment = "write to [email]" if capture_content else None
    assert scores("user_id, name, value, comment") == [(traces()[0]["user_id"], "thumbs", 0, comment)]


def test_a_worker_that_never_called_init_loses_no_score(either_way):
    app = """
    st.outcome(False, session_id="s1", comment="private")
    answer("not traced")
    if os.fork() == 0:
        st.score("thumbs", True, session_id="s2")
        answer("not traced")
        os._exit(0)
    os.wait()
    """
    assert "st.init was not called" in run_app(app).stderr
    assert scores("session_id, value, comment") == [("s1", 0, None), ("s2", 1, None)] and traces() == []


def test_turned_off_it_records_nothing(data_dir):
    st.init(enabled=False)
    st.score("thumbs", True, session_id="s")
    assert st.flush().ok and not data_dir.exists()


def test_a_replay_scores_only_its_own_traces(tracing, caplog):
    with st.conversation("real", user_id="u"):
        recorded = answer("hi")

    def candidate(question):
        st.score("by session", 1, session_id="real")
        st.outcome(False, user_id="u")
        st.score("by trace", 1, trace_id=recorded)
        return "done"

    st.evals.replay({"agent_version": "v1"}, candidate, "v2", rules=[st.rules.Contains("done")])
    [replayed] = column("select trace_id from traces where purpose = 'replay'")
    assert scores() == [(replayed, None, None, "by session", 1), (replayed, None, None, "outcome", 0)]
    assert "can score only its own trace" in caplog.text
