from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import spantrial as st
from spantrial import target
from spantrial_collector.ingest.scores.reading import ReadOptions, read_scores
from spantrial_collector.ingest.scores.sheets import sheet_of
from spantrial_collector.store.pruning.operations import prune
from spantrial_collector.store.scores import store_scores
from tests.support.otlp import agent_trace
from tests.support.sending import column
from tests.support.store import command


def send(site, *records):
    store_scores(site.service, read_scores(sheet_of(records), ReadOptions()).table, None)
    site.round()


def test_a_reader_joins_one_collectors_scores_to_anothers_traces_and_sees_updates(sites):
    sites[0].take(agent_trace(1, session="s", outcome=True))
    sites[0].round()
    send(sites[1], {"id": "x", "session_id": "s", "outcome": False})
    assert column("select outcome from traces") == [False]
    assert st.evals.summary(st.evals.run(zero_configs=["task_completion_rate"])).per_rule[0].passed == 0
    send(sites[0], {"id": "x", "session_id": "s", "outcome": True})
    assert column("select value from scores") == [1] and column("select outcome from traces") == [True]
    assert command("scores", "--format", "csv").output.splitlines()[1].startswith("outcome,1,1,0")


def test_retention_waits_until_the_archive_has_a_score(sites):
    service = sites[0].service
    store_scores(service, read_scores(sheet_of([{"session_id": "s", "n": 1}]), ReadOptions()).table, None)
    for left in 1, 0:
        prune(service, before=datetime.now(UTC))
        assert len(service.database.rows("from scores")) == left
        sites[0].round()
    assert column("select name from scores") == ["n"]


@pytest.mark.parametrize(
    ("option", "name", "gone"), [("--session", "s", "mine"), ("--session", "untraced", "lone")]
)
def test_an_erasure_takes_scores_from_files_collectors_and_readers(
    sites, archive, tmp_path, option, name, gone
):
    sites[0].take(agent_trace(1, session="s", user="u"))
    sites[0].round()
    send(
        sites[1], {"user_id": "u", "mine": 1}, {"session_id": "untraced", "lone": 1}, {"user_id": "v", "n": 1}
    )
    left = sorted({"mine", "lone", "n"} - {gone})
    assert len(column("select name from scores")) == 3
    assert (
        "1 score" in command("prune", option, name, "--archive", archive, "--data-dir", tmp_path / "e").output
    )
    target.choose(None)
    for site in sites:
        site.round()
    files = [pq.read_table(file)["name"].to_pylist() for file in archive.glob("scores/**/*.parquet")]
    assert sorted(name for names in files for name in names) == left
    assert column("select name from scores order by 1") == left
    assert [row["name"] for row in sites[1].service.database.rows("from scores order by name")] == left
