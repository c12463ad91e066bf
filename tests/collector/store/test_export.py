import csv

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spantrial as st
from spantrial.client import service
from spantrial.errors import InvalidInput
from spantrial_collector.store.export.files import export
from spantrial_collector.store.export.operations import TABLES
from spantrial_collector.store.export.tabular import as_table
from testkit.collector import spantrial
from tests.support.otlp import DIALECTS, agent_trace
from tests.support.store import command, import_files, store_spans


def test_parquet_duckdb_and_csv(either_way, tmp_path):
    store_spans(agent_trace(1, input="=HYPERLINK(1)", session="s", user="u") + agent_trace(2, session="t"))
    traces = st.sql("from traces")
    result = spantrial("export", tmp_path / "tables")
    assert "traces 2, spans 6, sessions 2" in result.stdout
    assert {path.name for path in (tmp_path / "tables").iterdir()} == {f"{table}.parquet" for table in TABLES}
    assert pq.read_table(tmp_path / "tables" / "traces.parquet").to_pylist() == traces.to_pylist()

    result = command("export", tmp_path / "mine.duckdb", "--where", "user_id = 'u' -- theirs")
    assert "traces 1, spans 3, sessions 1" in result.stdout
    with duckdb.connect(tmp_path / "mine.duckdb") as connection:
        assert connection.sql("select distinct attributes ->> 'user.id' from spans").fetchall() == [("u",)]

    command("export", tmp_path / "Traces.CSV")
    with (tmp_path / "Traces.CSV").open(newline="", encoding="utf-8") as file:
        assert {row["input"] for row in csv.DictReader(file)} == {"'=HYPERLINK(1)", "Where is my order?"}


def test_otlp_imports_back_unchanged(tmp_path, monkeypatch):
    def everything():
        return [st.sql(f"from {table} order by all").to_pylist() for table in ("spans", "traces")]

    import_files(*DIALECTS.glob("*.pb"), *DIALECTS.glob("vercel*.json"))
    original, names = everything(), ["all.jsonl", "all.pb.gz"]
    assert len(original[0]) > 100
    for name in names:
        command("export", tmp_path / name)
    for name in names:
        monkeypatch.setenv("SPANTRIAL_DATA_DIR", str(tmp_path / f"from-{name}"))
        import_files(tmp_path / name)
        assert everything() == original


@pytest.mark.parametrize(
    ("name", "tables", "where", "message"),
    [
        ("taken.csv", [], None, "exists already"),
        ("out.xlsx", [], None, ".parquet"),
        ("out.csv", ["traces", "spans"], None, "one table"),
        ("out.csv", ["stored_spans"], None, "there are: traces"),
        ("out.jsonl", ["traces"], None, "only spans"),
        ("out.duckdb", [], "user = 1 and nothing", "nothing"),
        ("out.duckdb", [], "exists (from duckdb_settings())", "not allowed"),
    ],
)
def test_a_failed_export_leaves_nothing(tmp_path, name, tables, where, message):
    (folder := tmp_path / "out").mkdir()
    (folder / "taken.csv").write_text("mine")
    with pytest.raises(InvalidInput, match=message):
        export(service(), folder / name, None, tables, where)
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("taken.csv", "mine")]


def test_a_session_that_only_shares_its_id_is_not_exported(tmp_path):
    store_spans(agent_trace(1, session="1", user="u") + agent_trace(2, session="1", user="v", agent="other"))
    command("export", tmp_path / "theirs.parquet", "--table", "sessions", "--where", "user_id = 'u'")
    assert pq.read_table(tmp_path / "theirs.parquet")["user_id"].to_pylist() == ["u"]


def test_a_table_is_aligned_across_batches():
    batches = [pa.record_batch({"agent": [name], "n": [n]}) for name, n in [("a", 1), ("longer one", 300)]]
    text = "".join(as_table(pa.RecordBatchReader.from_batches(batches[0].schema, batches)))
    assert text.splitlines()[2:] == ["a             1", "longer one  300"]
