import random
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow.parquet as pq
import pytest

import spantrial as st
from spantrial_collector.client.connection import Local
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.records import Batch, RawLog
from spantrial_collector.store.archive import archiver as archiver_module
from spantrial_collector.store.pruning.operations import prune
from spantrial_collector.store.queries.operations import query
from spantrial_evalrules.errors import InvalidInput, NotFound, Unavailable
from testkit.collector import spantrial
from tests.support.otlp import agent_trace, span, span_id, trace_id
from tests.support.sending import column, value

TABLES = [
    "from spans order by trace_id, span_id",
    "from traces order by trace_id",
    "from sessions order by session_id",
    "select fingerprint, spec from specs order by 1",
    "select * exclude (received_at, batch) from signals order by span_id",
]


def message(number, text):
    event = {"name": "gen_ai.user.message", "time_ns": len(text), "attributes": {"content": text}}
    return RawLog(trace_id(number), span_id(3), event)


@pytest.mark.parametrize("seed", range(4))
def test_any_split_of_the_traffic_reads_as_one_store(sites, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(archiver_module, "FILE_BYTES", 4000)
    chance = random.Random(seed)
    spans = [s for n in range(1, 25) for s in agent_trace(n, input=f"é\0 {n}", session=f"c{n // 3}")]
    spans += [span("x", {attr.SPEC: f'{{"n": {n}}}'}, trace=n, id=9, parent=1) for n in range(1, 5)]
    spans += [
        span("x", {attr.SIGNAL: attr.SPANS_DROPPED, attr.SIGNAL_COUNT: n}, trace=90 + n) for n in range(5)
    ]
    logs = [message(n, text) for n in range(1, 25) for text in ("one", "three")]
    with Local(tmp_path / "single").hold() as single:
        single.writer.ingest(Batch(spans, logs))
        expected = [single.call(query, select).read_all() for select in TABLES]

    sent = [*spans, *logs, *chance.sample([*spans, *logs], 40)]
    chance.shuffle(sent)
    for step in range(12):
        site, items = chance.choice(sites), sent[step::12]
        site.take(
            [i for i in items if not isinstance(i, RawLog)], [i for i in items if isinstance(i, RawLog)]
        )
        if chance.random() < 0.5:
            site.round()
        if chance.random() < 0.5:
            site.service.catch_up()
        if step == 6:
            site.round()
            st.sql(["from traces", "from spans"][seed % 2])
    for site in sites:
        site.round()
    assert all(expected)
    assert [st.sql(select).to_pylist() for select in TABLES] == [table.to_pylist() for table in expected]


def test_retention_waits_for_the_archive(sites, archive):
    site, tomorrow = sites[0], datetime.now(UTC) + timedelta(days=1)
    site.take(agent_trace(1))
    site.round()
    site.take([*agent_trace(2), span("x", {attr.SIGNAL: attr.SESSION_ENDED}, trace=9)], [message(3, "waits")])
    archive.rename(archive.with_name("away"))
    with pytest.raises(Unavailable, match="Cannot use the archive"):
        site.round()
    assert prune(site.service, tomorrow).traces == 1
    assert site.trace_numbers() == [2]

    archive.with_name("away").rename(archive)
    site.round()
    assert prune(site.service, tomorrow).traces == 1
    assert value("select [(select count(*) from spans), (select count(*) from signals)]") == [6, 1]
    assert value("select count(*) from waiting_logs") == 1


def test_own_duckdb_reads_the_files_and_since_skips_days(sites, archive, monkeypatch):
    sites[0].take(agent_trace(1, input="old"))
    sites[0].round()
    next(archive.glob("spans/day=*")).rename(archive / "spans/day=2020-01-31")
    sites[0].take(agent_trace(2, input="new"))
    sites[0].round()
    select = f"select input from '{archive}/spans/*/*.parquet' where kind = 'agent' order by day"
    assert duckdb.connect().execute(select).fetchall() == [("old",), ("new",)]

    monkeypatch.setenv("SPANTRIAL_ARCHIVE", f"{archive}?since=2020-02-01")
    assert column("select input from traces") == ["new"]
    monkeypatch.setenv("SPANTRIAL_ARCHIVE", f"{archive}/?since=2020-01-31")
    assert column("select input from traces order by start_time") == ["old", "new"]
    with pytest.raises(InvalidInput):
        st.sql(select)
    monkeypatch.delenv("SPANTRIAL_ARCHIVE")
    assert value("select count(*) from traces") == 0


def test_a_file_of_another_format_or_a_damaged_one_is_named(sites, archive):
    sites[0].take(agent_trace(1))
    sites[0].round()
    [file] = archive.glob("spans/*/*")
    pq.write_table(pq.read_table(file).replace_schema_metadata({"spantrial.archive.format": "3"}), file)
    with pytest.raises(Unavailable, match=f"{file.name} has archive format 3"):
        st.sql("from spans")
    file.write_bytes(b"not Parquet")
    with pytest.raises(Unavailable, match=file.name):
        st.sql("from spans")


def test_a_wrong_place_is_one_line(archive, monkeypatch):
    with pytest.raises(NotFound, match="holds no archive files"):
        st.sql("from traces")
    refused = spantrial("import", "spans.pb")
    assert refused.returncode == 2 and "Only collectors write" in refused.stderr
    for address in "gs://bucket", "s3://", "s3://key:secret@bucket", f"{archive}?since=monday":
        monkeypatch.setenv("SPANTRIAL_ARCHIVE", address)
        with pytest.raises(InvalidInput, match=r"^An archive"):
            st.sql("from traces")


def test_splits_and_tags_are_read_beside_rows_without_them(sites):
    marked = {attr.SPLIT_KEY: "u-7", attr.SPLIT_SHARES: '{"v1": 1}', attr.TAG_PREFIX + "plan": "pro"}
    for spans in agent_trace(1), [*agent_trace(2), span("x", marked, trace=2, id=9, parent=1)]:
        sites[0].take(spans)
        sites[0].round()
    select = "select list([split_name, tags['plan']] order by trace_id) from traces"
    assert value(select) == [[None, None], ["default", "pro"]]
