"""Under load, requests are decoded in worker processes."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import psutil

import spantrial as st
from spantrial_collector.store.spool import Spool
from testkit.collector import Collector
from tests.support.otlp import agent_trace, request, span
from tests.support.sending import JSON, column, metric, post, value
from tests.support.store import command


def test_workers_store_what_the_collector_would_and_their_death_loses_nothing(data_dir):
    numbers = itertools.count(1, 300)

    def send(_):
        """Traces that are cut between two requests, of which the second comes twice."""
        first = next(numbers)
        spans = [each for n in range(first, first + 300) for each in agent_trace(n, input="é" * 200)]
        for body, kind in (
            (request(spans[:451], json=True), JSON),
            *[(request(spans[451:]), "application/x-protobuf")] * 2,
        ):
            while (status := post(collector, body, kind=kind).status) != 200:
                assert status == 503

    def at_work():
        """Workers that have answered a request."""
        return [
            each
            for each in psutil.Process(collector.process.pid).children()
            if each.io_counters().write_chars > 100_000
        ]

    assert command("prices", "set", "gpt-4o-mini", "--input", 1000, "--output", 0).exit_code == 0
    with Collector(data_dir, "--workers", 2) as collector, ThreadPoolExecutor(8) as pool:
        while not (workers := at_work()):
            assert metric(collector, "requests_accepted_total") < 2000
            list(pool.map(send, range(8)))
        invalid = request([*(span("x" * 100, trace=n) for n in range(10**9, 10**9 + 200)), span(trace=0)])
        assert b"trace" in post(collector, invalid).data and metric(collector, "spans_rejected_total") == 1
        assert post(collector, b"\xff" * 20_000).status == 400
        for worker in workers:
            worker.kill()
        list(pool.map(send, range(2)))

        traces = next(numbers) - 1
        rows = st.sql(
            "select span_count, complete, round(cost_usd, 6), length(input), count(*) "
            "from traces where agent_id is not null group by all"
        )
        assert [tuple(row.values()) for row in rows.to_pylist()] == [(3, True, 0.1, 200, traces)]
        assert value("select count(*) from spans") == 3 * traces + 200
        assert column("select count(*) from spans group by trace_id, span_id having count(*) > 1") == []


def test_what_is_acknowledged_before_its_commit_can_be_read_and_erased_and_outlives_a_kill(data_dir):
    numbers, spool = itertools.count(1, 100), Spool(data_dir)
    stored = "select count(*) from spans"

    def send(user):
        first = next(numbers)
        spans = [each for n in range(first, first + 100) for each in agent_trace(n, user=user)]
        while (status := post(collector, request(spans)).status) != 200:
            assert status == 503

    def send_until_one_waits(user):
        """How many spans it took."""
        for requests in range(9, 2000, 9):
            list(pool.map(send, [user] * 8))
            send(user)
            if spool.names():
                return 300 * requests
        raise AssertionError("Every request waited for its commit.")

    with Collector(data_dir, "--workers", 2) as collector, ThreadPoolExecutor(8) as pool:
        kept = send_until_one_waits("kept")
        assert value(stored) == kept
        send_until_one_waits("to-be-forgotten")
        assert command("prune", "--user", "to-be-forgotten").exit_code == 0
        files = [path for path in data_dir.rglob("*") if path.is_file()]
        assert not [path for path in files if b"to-be-forgotten" in path.read_bytes()]
        kept += send_until_one_waits("kept")
        collector.kill()
    assert value(stored) == value("select sum(span_count) from traces") == kept
    assert not spool.names()
