import random
import resource
import subprocess
import sys
from contextlib import closing

import duckdb
import pytest

import spantrial as st
from spantrial.errors import Unavailable
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.records import Batch
from spantrial_collector.store import file, large_spans
from spantrial_collector.store.pruning.operations import prune
from spantrial_collector.store.queries.operations import query
from spantrial_collector.store.service import Service
from spantrial_collector.store.write import prepare, refresh, trace_index, waiting
from tests.support.otlp import agent_trace, span
from tests.support.sending import value
from tests.support.store import store_spans


def tables(service):
    service.catch_up()
    return [service.database.rows(f"from {table} order by all") for table in ("spans", "traces", "sessions")]


def tokens(count):
    return {"gen_ai.usage.input_tokens": count}


@pytest.mark.parametrize("seed", range(3))
def test_order_batches_repeats_and_restarts_change_nothing(service, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(trace_index, "MERGE_AT", 5)
    monkeypatch.setattr(refresh, "BYTES_AT_ONCE", 5_000)
    spans = [s for n in range(1, 31) for s in agent_trace(n, session=f"s{n % 4}")]
    service.writer.ingest(Batch(spans))
    rng = random.Random(seed)
    sent = rng.sample(spans * 2, len(spans) * 2)
    (tmp_path / "other").mkdir()
    other, receipts = Service(tmp_path / "other"), []
    while sent:
        size = rng.randint(1, 8)
        receipts.append(other.writer.enqueue(Batch(sent[:size])))
        sent = sent[size:]
        if not sent or rng.random() < 0.6:
            other.writer.commit_waiting()
            if (chance := rng.random()) < 0.15:
                other.catch_up()
            elif chance < 0.25:
                other.close()
                other = Service(tmp_path / "other")
    with closing(other):
        assert tables(other) == tables(service)
    assert sum(receipt.result().duplicates for receipt in receipts) == len(spans)


def enqueue_to_wait(service, spans):
    return service.writer.enqueue_prepared(
        prepare.prepare(Batch(spans), service.writer.prices), can_wait=True
    )


@pytest.mark.parametrize("seed", range(4))
def test_requests_that_are_cut_at_a_row_group_are_stored_whole_and_once(service, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(waiting, "ROW_GROUP_SIZE", rng.randint(7, 50))
    spans = [s for n in range(1, 201) for s in agent_trace(n, session=f"s{n % 4}")]
    service.writer.ingest(Batch(spans))
    (tmp_path / "other").mkdir()
    with closing(Service(tmp_path / "other")) as other:
        sent, receipts = spans + spans[:100], []
        while sent:
            size = rng.choice([2, 9, 30, 100])
            receipts.append(enqueue_to_wait(other, sent[:size]))
            sent = sent[size:]
            other.writer.commit_due()
        other.writer.commit_waiting()
        assert tables(other) == tables(service)
    assert [sum(counts) for counts in zip(*(each.result() for each in receipts), strict=True)] == [700, 100]


def test_only_whole_row_groups_are_committed_until_the_rest_is_due(service, monkeypatch):
    def stored_after_commit():
        service.writer.commit_due()
        return service.database.rows("select count(*) as n from stored_spans")[0]["n"]

    monkeypatch.setattr(waiting, "ROW_GROUP_SIZE", 4)
    monkeypatch.setattr(waiting.time, "monotonic", lambda: now)
    now = 100.0
    first = enqueue_to_wait(service, agent_trace(1))
    assert stored_after_commit() == 0
    second = enqueue_to_wait(service, agent_trace(2))
    assert (stored_after_commit(), first.done(), second.done()) == (4, True, False)
    now += 0.3
    assert (stored_after_commit(), second.result()) == (6, (3, 0))


def test_a_request_fails_as_a_whole_if_its_first_part_cannot_be_stored(service, monkeypatch):
    monkeypatch.setattr(waiting, "ROW_GROUP_SIZE", 2)
    bad = enqueue_to_wait(service, [span(trace=9)._replace(flags=None), *agent_trace(1)[:2]])
    service.writer.commit_due()
    assert bad.exception(0) and service.writer.ingest(Batch(agent_trace(1))) == (3, 0)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_a_parents_total_is_not_added_to_its_calls(service, order):
    chat = {"gen_ai.operation.name": "chat"}
    spans = [
        span("run", {"gen_ai.operation.name": "invoke_agent"} | tokens(300)),
        span("chat", chat | tokens(100), id=2, parent=1),
        span("chat", chat | tokens(200), id=3, parent=1),
    ]
    for place in order:
        service.writer.ingest(Batch([spans[place]]))
        service.catch_up()
    assert service.database.rows("select input_tokens from traces") == [{"input_tokens": 300}]


def test_cached_tokens_are_counted_once_at_their_own_price():
    call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"} | tokens(1000)
    store_spans([span("chat", call | {"gen_ai.usage.cache_read.input_tokens": 900})])
    [row] = st.sql("select input_tokens, cache_read_tokens, cost_usd from traces").to_pylist()
    assert list(row.values()) == [1000, 900, pytest.approx((100 * 2.5 + 900 * 1.25) / 1e6)]


def test_a_trace_without_its_root_or_a_middle_span_is_listed_and_can_be_evaluated():
    store_spans([*agent_trace(1)[:2], *agent_trace(2), span(trace=2, id=9, parent=8)])
    assert st.sql("select complete, span_count from traces order by trace_id").to_pydict() == {
        "complete": [False, False],
        "span_count": [2, 4],
    }

    @st.rule
    def calls_a_tool(trace):
        return bool(trace.tools)

    st.evals.run(scope={"agent_id": "support-agent"}, rules=[calls_a_tool])
    assert value("select count(*) from verdicts where passed and rule_name = 'calls_a_tool'") == 2


def test_specs_and_signals_are_kept_once(service):
    spec = span("run", {attr.SPEC: '{"model": "a"}', attr.SPEC_FINGERPRINT: "abc"})
    signal = span("note", {attr.SIGNAL: attr.SPANS_DROPPED, attr.SIGNAL_COUNT: 5}, trace=2)
    for _ in range(2):
        service.writer.ingest(Batch([spec, signal]))
        service.writer.forget()
    assert service.database.rows("select fingerprint, spec ->> 'model' as m from specs") == [
        {"fingerprint": "abc", "m": "a"}
    ]
    assert service.database.rows("select count from signals") == [{"count": 5}]


def test_a_request_that_cannot_be_stored_does_not_sink_its_group(service):
    bad = service.writer.enqueue(Batch([span(trace=9)._replace(flags=None)]))
    assert service.writer.ingest(Batch(agent_trace())) == (3, 0)
    assert bad.exception()


def test_it_opens_again_after_a_checkpoint_fails(tmp_path, monkeypatch):
    """DuckDB then refuses everything. The log fits under the limit on a file's size; the store does not."""
    monkeypatch.setattr(file, "CHECKPOINT_BYTES", 1 << 19)
    service, rng = Service(tmp_path), random.Random(0)
    acknowledged, unlimited = 0, resource.getrlimit(resource.RLIMIT_FSIZE)

    def write(number):
        service.writer.ingest(Batch([span("large", {"text": rng.randbytes(20_000).hex()}, trace=number)]))

    resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, unlimited[1]))
    try:
        with pytest.raises(Unavailable):
            for number in range(1, 1000):
                write(number)
                acknowledged = number
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    for number in acknowledged + 1, acknowledged + 2:
        write(number)
    service.close()
    with closing(Service(tmp_path)) as service:
        assert service.database.rows("select count(*) as n from spans") == [{"n": acknowledged + 2}]


def test_calls_from_several_processes_take_turns():
    store_spans(agent_trace())
    command = [sys.executable, "-m", "spantrial", "sql", "select count(*) from spans"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate(timeout=120)[0].split()[-1] for process in processes] == ["3"] * 3


def test_a_newer_format_or_another_file_is_refused(data_dir):
    st.sql("select 1")
    with duckdb.connect(data_dir / "spantrial.duckdb") as connection:
        connection.execute("update store_format set version = 99")
    with pytest.raises(Unavailable, match="format 99"):
        st.sql("select 1")
    (data_dir / "spantrial.duckdb").write_text("not a store")
    with pytest.raises(Unavailable, match="Cannot open"):
        st.sql("select 1")


def test_a_store_of_large_spans_is_read_and_rewritten_in_less_memory_than_they_take(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "store_memory", lambda: 100_000_000)
    monkeypatch.setattr(large_spans, "MOST_TO_MERGE", 4 << 20)
    monkeypatch.setattr(large_spans, "ROW_GROUP_BYTES", 2 << 20)
    for first in 1, 251:
        with closing(Service(tmp_path)) as service:
            for start in range(first, first + 250, 10):
                images = [
                    span("call", {"image": f"{n:04}" * 75_000}, trace=n) for n in range(start, start + 10)
                ]
                service.writer.ingest(Batch(images))
    with closing(Service(tmp_path)) as service:
        service.call(prune, user="nobody")
        total = service.call(query, "select sum(length(attributes ->> 'image')) from spans").read_all()
        assert total[0][0].as_py() == 500 * 300_000
