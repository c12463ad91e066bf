"""What a release stored must open, whole, in every later one. Never regenerate these files."""

import tarfile
from pathlib import Path

import duckdb
import pytest

import spantrial as st
from testkit.collector import wait_until
from tests.support.store import command, store_traces

FORMAT_1 = Path(__file__).parent / "data" / "format-1"


@pytest.fixture
def unpacked(tmp_path):
    """A data folder with two versions in its store and a third in its spool, and the store's archive."""
    with tarfile.open(FORMAT_1 / "folders.tar.xz") as folders:
        folders.extractall(tmp_path, filter="data")
    return tmp_path


def traces_by_version():
    rows = st.sql(
        "select agent_version, count(*), sum(span_count)::integer, sum(input_tokens)::integer, "
        "count(*) filter (outcome) from traces where complete and output like '%谢谢' group by 1"
    )
    return {version: counts for version, *counts in (row.values() for row in rows.to_pylist())}


def test_the_store_and_its_spool_open(unpacked):
    assert traces_by_version() == {"v1": [20, 60, 2000, 20], "v2": [20, 60, 2000, 10], "v3": [5, 15, 500, 5]}
    assert len(st.sql("from spans where tool_name = 'find_order' and output like '%shipped%'")) == 45
    assert st.sql("select note from labels").to_pylist() == [{"note": "it was fine"}]

    comparison = st.evals.compare("v1", "v2")
    assert (comparison.verdict, len(comparison.flips)) == ("regression", 10)
    assert comparison.what_changed == ["prompts"]
    [monitor] = st.evals.monitors()
    assert [bucket.scored for bucket in monitor.buckets[:2]] == [20, 20]


def test_a_monitors_threshold_of_100_points_becomes_one_that_is_still_allowed(unpacked, data_dir):
    with duckdb.connect(data_dir / "spantrial.duckdb") as store:
        store.execute("update stored_monitors set threshold = 1")
    [monitor] = st.evals.monitors()
    assert monitor.threshold == st.evals.drift(monitor.name, a="v1", b="v2").threshold == 0.99


def test_its_label_is_unnamed_and_stands_beside_a_named_one(unpacked):
    [old] = st.sql("from labels").to_pylist()
    assert old["labeller"] == ""
    st.evals.label(old["trace_id"], old["rule_name"], old["passed"], labeller="ann")
    [version] = st.sql("select agent_version from traces semi join labels using (trace_id)")[0].to_pylist()
    found = st.evals.calibrate(version, old["rule_name"])
    assert (found.labels, found.overlap) == (1, 1)
    assert "(unnamed) and ann agree on 1 of 1" in str(found)
    st.evals.label(old["trace_id"], old["rule_name"], None)  # as a program that names nobody withdrew it
    assert st.sql("select labeller from labels")[0].to_pylist() == ["ann"]


def test_the_store_takes_new_traces_and_runs(unpacked):
    store_traces(4, agent="shop", version="v4", outcome=True)
    run = st.evals.run(agent_version="v4", compare_with="v1")
    assert [(rule.rule_name, rule.passed) for rule in st.evals.summary(run).per_rule] == [
        ("task_completion_rate", 4),
        ("short", 4),
    ]


def test_the_archive_opens(unpacked, monkeypatch):
    monkeypatch.setenv("SPANTRIAL_ARCHIVE", str(unpacked / "archive"))
    assert traces_by_version() == {"v1": [20, 60, 2000, 20], "v2": [20, 60, 2000, 10]}


def test_the_store_takes_scores_for_the_traces_that_it_had(unpacked):
    failed = st.sql("select trace_id from traces where not outcome")[0].to_pylist()
    (unpacked / "late.csv").write_text("trace_id,outcome\n" + "".join(f"{each},yes\n" for each in failed))
    assert "10 scores (10 new)" in command("scores", "import", unpacked / "late.csv").output
    assert traces_by_version()["v2"] == [20, 60, 2000, 20]


def test_its_monitor_judges_again_when_a_late_outcome_comes(unpacked):
    [monitor] = st.evals.monitors()
    assert st.evals.drift(monitor.name, a="v1", b="v2").per_rule[0].b_pass_rate == 0.5
    for trace_id in st.sql("select trace_id from traces where not outcome")[0].to_pylist():
        st.outcome(True, trace_id=trace_id)
    wait_until(lambda: st.evals.drift(monitor.name, a="v1", b="v2").per_rule[0].b_pass_rate == 1)
