import gzip
import json
import random
from base64 import b64encode
from datetime import UTC, datetime

import pytest

import spantrial as st
from testkit.collector import Collector
from tests.support.otlp import trace_id
from tests.support.sending import JSON, column, metric, post, value, wait_until
from tests.support.store import store_traces
from tests.support.tracing import rows, run_app

KEY, ADDRESS = "k" * 32, "zoe@example.com"
THUMBS = {"name": "thumbs", "value": True, "session_id": "s"}


def send(collector, document, path="/api/v1/scores", **headers):
    return post(collector, json.dumps(document).encode(), path=path, kind=JSON, **headers)


def scores(columns):
    return [tuple(row.values()) for row in rows(f"select {columns} from scores order by time")]


@pytest.fixture
def keyed(tmp_path, monkeypatch):
    arguments = "--api-key", "full", "--ingest-key", "ingest", "--hash-key", KEY
    with Collector(tmp_path / "collector", *arguments) as running:
        monkeypatch.setenv("SPANTRIAL_ENDPOINT", running.url)
        monkeypatch.setenv("SPANTRIAL_API_KEY", "full")
        yield running
        st.shutdown()


def test_an_acknowledged_score_survives_a_kill_and_needs_only_the_ingest_key(keyed):
    assert send(keyed, THUMBS).status == 401
    several = [THUMBS, {"name": "stars", "value": 4.5, "userId": 7, "comment": "-"}, THUMBS | {"value": "no"}]
    body = gzip.compress(json.dumps(several).encode())
    headers = {"authorization": "Bearer ingest", "content_encoding": "gzip"}
    reply = post(keyed, body, path="/api/v1/scores/", kind=JSON, **headers)
    assert (reply.status, reply.json()) == (200, {"accepted": 3})
    keyed.kill()
    keyed.start()
    assert scores("session_id, user_id, name, value, comment") == [
        ("s", None, "thumbs", 1, None),
        (None, "7", "stars", 4.5, "-"),
        ("s", None, "thumbs", 0, None),
    ]


def test_an_id_makes_a_resend_harmless_and_a_new_value_an_update(collector):
    store_traces(1, outcome=True)
    score = {"id": "t-9", "name": "outcome", "value": False, "trace_id": trace_id(1).upper()}
    send(collector, score)
    first = rows("from stored_scores")
    send(collector, [score, score])
    assert rows("from stored_scores") == first and column("select outcome from traces") == [False]
    send(collector, [score | {"value": True}, score | {"name": "thumbs"}, score | {"trace_id": trace_id(2)}])
    send(collector, score | {"time": "2020-01-01"})  # a late copy of an older value
    assert scores("name, value") == [("outcome", 1), ("thumbs", 0), ("outcome", 0)]
    assert column("select outcome from traces") == [True]
    wait_until(lambda: (metric(collector, "scores_stored"), metric(collector, "scores_unmatched")) == (3, 1))
    assert metric(collector, "scores_accepted_total") == 7


def test_a_bad_score_is_named_and_its_list_is_not_stored(collector):
    for bad, cause in [
        ({"session_id": None}, "Score 2: it has no trace_id, session_id or user_id"),
        ({"name": " "}, "Score 2: it has no name"),
        ({"value": None}, "Score 2: it has no value"),
        ({"value": float("nan")}, "not JSON"),
        ({"value": "inf"}, "expected a finite number"),
        ({"value": {"up": 1}}, "is unclear"),
        ({"time": "soon"}, "'soon' is not a time"),
        ({"name": "outcome", "value": 0.5}, "an outcome must be true or false"),
        ({"coment": "x"}, "no field coment"),
    ]:
        reply = send(collector, [THUMBS, THUMBS | bad])
        assert reply.status == 400 and cause in reply.json()["message"]
    for document in 5, None, [[]], {}, "text", {"": 1}:
        assert send(collector, document).status == 400
    assert post(collector, b"{}", path="/api/v1/scores", kind="text/plain").status == 415
    assert send(collector, []).json() == {"accepted": 0} and scores("name") == []


def test_langfuses_client(keyed):
    app = """
    from datetime import datetime
    from langfuse import Langfuse

    client = Langfuse(public_key="pk", secret_key="ingest", base_url=os.environ["SPANTRIAL_ENDPOINT"])
    with client.start_as_current_observation(name="support", as_type="agent", input="hi"):
        client.score_current_trace(name="relevance", value=0.8, comment="close")
        client.score_current_span(name="safe", value=True, data_type="BOOLEAN")
    noon = datetime(2026, 3, 1, 12)
    for tone in "polite", "rude":
        client.create_score(
            name="tone", value=tone, data_type="CATEGORICAL", session_id="s", score_id="x", timestamp=noon
        )
        client.flush()
    client.create_score(name="of a data set", value=1, dataset_run_id="d")
    client.shutdown()
    """
    logged = run_app(app).stderr
    assert logged.count("\n") == 1 and "it has no trace_id, session_id or user_id" in logged
    assert scores("name, value, label, comment, session_id") == [
        ("tone", None, "rude", None, "s"),
        ("relevance", 0.8, None, "close", None),
        ("safe", 1, None, None, None),
    ]
    assert value("select time from scores where name = 'tone'") == datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert value("select count(*) from matched_scores join traces using (trace_id)") == 2


def test_the_requests_of_langfuses_older_clients(keyed):
    basic = {"authorization": "Basic " + b64encode(b"pk:ingest").decode()}
    body = {"id": "a", "traceId": trace_id(1), "name": "n", "value": 1, "dataType": "BOOLEAN", "metadata": {}}
    events = [
        {"id": "1", "type": "trace-create", "body": {"id": "t"}},
        {"id": "2", "type": "score-create", "timestamp": "2026-03-01T12:00:00Z", "body": body},
        {"id": "3", "type": "score-create", "body": {"traceId": "t"}},
    ]
    reply = send(keyed, {"batch": events, "metadata": {}}, "/api/public/ingestion", **basic)
    results = {key: [(each["id"], each["status"]) for each in found] for key, found in reply.json().items()}
    assert (reply.status, results) == (207, {"successes": [("2", 201)], "errors": [("1", 400), ("3", 400)]})
    assert scores("trace_id, year(time)") == [(trace_id(1), 2026)]
    assert send(keyed, body | {"value": 0}, "/api/public/scores", **basic).json() == {"id": "a"}
    assert scores("value") == [(0,)]


@st.agent
def answer(question):
    return "Done."


def talk(*users):
    st.init(agent_name="clinic", mask_pii=True, mask=lambda text: text.replace("MRN", "?"), hash_key=KEY)
    for user in users:
        with st.conversation(f"of {user}", user_id=user):
            answer("hi")
    st.flush()


def test_clear_ids_match_masked_ones_before_and_after_the_trace(keyed):
    def score(*users):
        body = [{"name": "n", "value": 1, "session_id": f"of {user}", "user_id": user} for user in users]
        assert send(keyed, body, authorization="Bearer ingest").status == 200

    score(ADDRESS, "u-1")
    talk(ADDRESS, "u-1", "MRN 7")
    score("MRN 7", "ann@example.com")
    run_app("st.score('n', 1, user_id='MRN 7')")  # a worker that knows nothing of the masks
    talk("ann@example.com")
    assert value("select count(trace_id) from matched_scores") == 5
    keyed.stop()
    stored = b"".join(path.read_bytes() for path in keyed.data_dir.glob("*.duckdb*"))
    assert b"u-1" in stored and b"MRN" not in stored and b"@example.com" not in stored


def test_without_the_key_an_id_that_spans_hide_is_refused(collector):
    talk(ADDRESS)
    reply = send(collector, THUMBS | {"user_id": ADDRESS})
    assert reply.status == 400 and "SPANTRIAL_HASH_KEY" in reply.json()["message"]
    assert send(collector, THUMBS | {"user_id": "u-1"}).status == 200
    talk(*(f"MRN {number}" for number in range(20)))
    assert send(collector, THUMBS | {"user_id": "MRN 99"}).status == 400
    assert scores("user_id") == [("u-1",)]


def test_no_mix_of_odd_fields_is_a_server_error(collector):
    draws = random.Random(0)
    odd = [None, "", " ", "x", 0, -1, 1e308, 2**63, True, [], {"a": 1}, "\0", "1/2/3", "9" * 400, "," * 10**5]
    odd += ["0001-01-01T00:00+14:00", "99999", "31/02/2026", "13:61", "2026-03-01 25:00", "1e999", "%", "'"]
    fields = "id", "traceId", "observationId", "sessionId", "name", "value", "comment", "timestamp"
    base = {"name": "n", "value": 1, "sessionId": "s"}
    body = [base | {field: draws.choice(odd) for field in draws.sample(fields, 2)} for _ in range(600)]
    reply = send(collector, body, "/api/public/scores").json()
    assert reply["accepted"] + reply["rejected"] == 600 and min(reply["accepted"], reply["rejected"]) > 100
    assert value("select count(*) from scores where not isfinite(value) or name = ''") == 0


def test_a_secret_in_a_comment_is_masked(collector):
    assert send(collector, THUMBS | {"comment": "my password is hunter2x"}).status == 200
    assert scores("comment") == [("my password is [secret]",)]
