import asyncio
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import spantrial as st
from spantrial.client import service as current_service
from spantrial_collector.evaluation.runs.pages import cache_verdicts, cached_verdicts
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.records import Batch, RawLog
from spantrial_collector.server.bodies import Reservation
from spantrial_collector.server.receiver import TRACES, Receiver
from spantrial_collector.store.pruning import operations
from spantrial_collector.store.pruning.operations import Pruned, prune
from spantrial_collector.store.spool import Spool
from spantrial_evalrules.verdict import Verdict
from testkit.collector import spantrial
from tests.support.otlp import EPOCH_NS, agent_trace, request, span, span_id, trace_id
from tests.support.sending import column, value
from tests.support.store import store_spans

EPOCH = datetime.fromtimestamp(EPOCH_NS / 1e9, UTC)
# Too varied to compress, so the bytes of a file would show them.
SECRET, USER, SESSION = (random.Random(n).randbytes(4).hex() for n in range(3))


def files_holding(folder, *texts):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path.name for path in files if any(text.encode() in path.read_bytes() for text in texts)]


def test_a_pruned_user_leaves_no_bytes_and_everyone_else_keeps_theirs(either_way, request, data_dir):
    folder = request.getfixturevalue("collector").data_dir if either_way == "served" else data_dir
    theirs = agent_trace(1, input=SECRET, user=USER, session=SESSION, case=SECRET)
    unnamed_turn = agent_trace(2, output=SECRET, session=SESSION)
    replay = span("replay", {attr.KIND: "agent", attr.INPUT: SECRET, attr.PURPOSE: "replay"}, trace=3)
    ended = span("note", {attr.SIGNAL: attr.SESSION_ENDED, attr.CONVERSATION_ID: SESSION}, trace=4)
    others = [s for n in range(10, 40) for s in agent_trace(n, user="other", session=f"s{n}")]
    store_spans([*theirs, *unnamed_turn, replay, ended, *others])

    @st.rule
    def quotes(trace):
        return Verdict(passed=True, reason=f"{trace.input} {trace.output}")

    for scope in {"agent_id": "support-agent"}, {"session_id": SESSION}:
        st.evals.run(scope=scope, rules=[quotes])
    kept = st.sql("from spans semi join (from traces where user_id = 'other') using (trace_id) order by all")
    Spool(folder).append(b"\xff" + USER.encode(), 1)
    store_spans(agent_trace(5, input=SECRET, user=USER))
    assert "spantrial.duckdb" in " ".join(files_holding(folder, SECRET))

    assert spantrial("prune", "--user", USER).stdout == "Pruned 4 traces and 10 spans.\n"
    assert files_holding(folder, SECRET, USER, SESSION) == []
    assert st.sql("from spans order by all") == kept
    assert value("select count(*) from verdicts where rule_name = 'quotes'") == 30
    store_spans(theirs)  # what was pruned is not mistaken for a duplicate, and run numbers go on
    st.evals.run(scope={"session_id": SESSION}, rules=[quotes])
    assert column("select count(*) from verdicts where rule_name = 'quotes' group by run_id order by 1") == [
        1,
        30,
    ]


def test_verdicts_on_other_users_turns_of_a_session_no_longer_quote_an_erased_user():
    store_spans(
        [
            *agent_trace(1, input=SECRET, user=USER, session="kiosk"),
            *agent_trace(2, input="next", user="other", session="kiosk", start=60),
            *agent_trace(3, input="apart", user="other", session="home"),
        ]
    )

    @st.rule
    def history(trace):
        return Verdict(passed=False, reason=" ".join(turn.input for turn in [*trace.history, trace]))

    @st.rule(level="session")
    def whole(session):
        raise ValueError(session.traces[0].input)

    st.evals.run(rules=[history, whole])
    service = current_service()
    service.call(cache_verdicts, {f"k{n}": Verdict(True, reason="", trace_id=trace_id(n)) for n in (2, 3)})
    assert value("select count(*) from verdicts where contains(reason, ?)", [SECRET]) == 3

    service.call(prune, user=USER)
    left = "select concat_ws(' ', rule_name, status, passed, reason) from verdicts order by trace_id, 1"
    assert column(left) == [
        "history scored false (pruned)",
        "whole error (pruned)",
        "history scored false apart",
        "whole error ValueError: apart",
    ]
    assert list(service.call(cached_verdicts, ["k2", "k3"])) == ["k3"]


def test_a_user_is_erased_from_a_session_whose_turn_of_theirs_retention_took(data_dir):
    store_spans(
        [
            *agent_trace(1, input=SECRET, user=USER, session="kiosk"),
            *agent_trace(2, input="next", user="other", session="kiosk", start=60),
            *agent_trace(3, user=USER, session="home"),
            *agent_trace(4, input=SECRET, session="home", start=60),
        ]
    )
    quote = st.rule(lambda session: Verdict(False, reason=session.traces[0].input), name="q", level="session")
    st.evals.run(rules=[quote])
    call = current_service().call
    assert call(prune, EPOCH + timedelta(seconds=50)).traces == 2
    assert value("select count(*) from verdicts where reason = ?", [SECRET]) == 1
    assert call(prune, user=USER).traces == 1
    assert column("select reason from verdicts") == ["(pruned)"]
    assert files_holding(data_dir, SECRET, USER) == []


def test_every_table_is_covered_by_its_column_names(service):
    event = {"name": "gen_ai.user.message", "time_ns": 1, "attributes": {"content": SECRET}}
    spans = agent_trace(1, session=SESSION) + agent_trace(2, session="kept")
    service.writer.ingest(Batch(spans, [RawLog(trace_id(1), span_id(77), event)]))
    with service.database.transaction() as cursor:
        cursor.execute("create table later (source_trace_id varchar, note varchar)")
        cursor.execute("insert into later values (?, ?), (?, 'kept')", [trace_id(1), SECRET, trace_id(2)])
        cursor.execute("insert into verdict_cache values ('k', ?, to_json(?))", [trace_id(1), SECRET])
    assert service.call(prune, session=SESSION) == Pruned(1, 3)
    assert service.database.rows("select note from later") == [{"note": "kept"}]
    for table in "verdict_cache", "waiting_logs":
        assert service.database.rows(f"from {table}") == []
    assert files_holding(service.data_dir, SECRET, SESSION) == []


def test_conditions_combine_and_a_dry_run_only_counts():
    store_spans([s for n in range(1, 7) for s in agent_trace(n, agent="ab"[n % 2], start=n * 3600)])
    call, before = current_service().call, EPOCH + timedelta(hours=3.5)
    assert call(prune, before, dry_run=True) == Pruned(3, 9)
    assert call(prune, agent="") == Pruned(0, 0)
    assert call(prune, before, agent="b") == Pruned(2, 6)
    assert column("select distinct trace_id from spans order by 1") == list(map(trace_id, [2, 4, 5, 6]))


@pytest.mark.parametrize(
    "arguments", [[], ["--older-than", "30"], ["--older-than", "3M"], ["--older-than", "3mo"]]
)
def test_an_unclear_command_is_refused(arguments):
    result = spantrial("prune", *arguments)
    assert result.returncode == 2 and "--older-than" in result.stderr


def test_freed_space_is_used_again(service):
    rng, sizes = random.Random(0), []
    for day in range(5):
        texts = ({"text": rng.randbytes(20_000).hex()} for _ in range(200))
        spans = [
            span("step", text, trace=day * 200 + n, start=day * 86400) for n, text in enumerate(texts, 1)
        ]
        service.writer.ingest(Batch(spans))
        service.call(prune, EPOCH + timedelta(days=day))
        sizes.append(service.database.path.stat().st_size)
    assert service.database.rows("select count(*) as n from spans") == [{"n": 200}]
    assert sizes[-1] < 4 * 200 * 20_000


def test_spans_that_arrive_during_a_rewrite_are_acknowledged_and_kept(service, monkeypatch):
    started, go_on, rewrite = threading.Event(), threading.Event(), operations.rewrite
    monkeypatch.setattr(operations, "rewrite", lambda path: (started.set(), go_on.wait(60), rewrite(path)))
    receiver = Receiver(service)
    with ThreadPoolExecutor(1) as pool:
        pruning = pool.submit(prune, service, user=USER)
        assert started.wait(20), pruning.exception()
        asyncio.run(receiver.store(TRACES, request(agent_trace()), Reservation(receiver.budget)))
        assert not pruning.done()
        go_on.set()
    receiver.close()
    service.catch_up()
    assert service.database.rows("select span_count from traces") == [{"span_count": 3}]


def test_a_sessions_replay_goes_whole_even_where_others_said_the_same():
    st.init(agent_name="support-agent", instrument=False)
    orders = {SESSION: SECRET, "kept": "shipped"}

    @st.tool
    def my_orders(session_id):
        return orders[session_id]

    @st.agent
    def answer(message, session_id):
        return my_orders(session_id)

    for session, messages in (SESSION, ["my orders?", "thanks"]), ("kept", ["my orders?", "thanks", "bye"]):
        with st.conversation(session):
            for message in messages:
                answer(message, session)
    st.evals.replay({"agent_id": "support-agent"}, answer, "v2", rules=["no_errors"])
    assert value(f"select count(*) from traces where output = '{SECRET}'") == 4

    assert current_service().call(prune, session=SESSION).traces == 4
    assert column("select output from traces") == ["shipped"] * 6


def test_a_judge_that_answers_after_the_prune_leaves_nothing_in_the_cache(service):
    service.writer.ingest(Batch(agent_trace(1, user=USER) + agent_trace(2)))
    service.call(prune, user=USER)
    reasons = {1: SECRET, 2: "fine"}
    service.call(
        cache_verdicts, {str(n): Verdict(True, 1, why, trace_id=trace_id(n)) for n, why in reasons.items()}
    )
    assert service.database.rows("select key from verdict_cache") == [{"key": "2"}]


def test_a_rewrite_lets_a_read_of_several_statements_finish(service):
    database, reading = service.database, threading.Event()

    def read():
        with database.cursor():
            reading.set()
            while not service.rewriting.is_set():
                time.sleep(0.01)
            time.sleep(0.1)
            return database.rows("select 1 as n")

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(read)
        assert reading.wait(20)
        assert prune(service, user=USER) == Pruned(0, 0)
    assert result.result() == [{"n": 1}]


@pytest.mark.parametrize(
    "arguments",
    [("prune", "--user", "u"), ("backup", "copy"), ("export", "copy"), ("sql", "from traces"), ("runs",)],
)
def test_a_folder_with_no_store_is_not_taken_for_an_empty_one(arguments, data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = spantrial(*arguments)
    assert result.returncode == 2 and "There is no data folder" in result.stderr
    assert not data_dir.exists() and not (tmp_path / "copy").exists()
