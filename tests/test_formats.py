"""What a release stored must open, whole, in every later one. Never regenerate these files."""

import json
import tarfile
from pathlib import Path

import duckdb
import pytest

import spantrial as st
from testkit.collector import wait_until
from tests.support.store import command, store_traces

DATA = Path(__file__).parent / "data"
every_format = pytest.mark.parametrize("unpacked", ["format-1", "format-2"], indirect=True)
format_2 = pytest.mark.parametrize("unpacked", ["format-2"], indirect=True)


@pytest.fixture
def unpacked(request, tmp_path):
    """A data folder with two versions in its store and a third in its spool, and the store's archive."""
    with tarfile.open(DATA / getattr(request, "param", "format-1") / "folders.tar.xz") as folders:
        folders.extractall(tmp_path, filter="data")
    return tmp_path


def traces_by_version():
    rows = st.sql(
        "select agent_version, count(*), sum(span_count)::integer, sum(input_tokens)::integer, "
        "count(*) filter (outcome) from traces "
        "where agent_id = 'shop' and complete and output like '%谢谢' group by 1"
    )
    return {version: counts for version, *counts in (row.values() for row in rows.to_pylist())}


@every_format
def test_the_store_and_its_spool_open(unpacked):
    assert traces_by_version() == {"v1": [20, 60, 2000, 20], "v2": [20, 60, 2000, 10], "v3": [5, 15, 500, 5]}
    calls = (
        "from spans where agent_version like 'v_' and tool_name = 'find_order' and output like '%shipped%'"
    )
    assert len(st.sql(calls)) == 45
    assert st.sql("select note from labels where note <> ''").to_pylist() == [{"note": "it was fine"}]

    comparison = st.evals.compare("v1", "v2")
    flips = [flip for flip in comparison.flips if flip.rule_name != "thumbs"]
    assert (comparison.verdict, len(flips)) == ("regression", 10)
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


@every_format
def test_the_store_takes_new_traces_and_runs(unpacked):
    store_traces(4, agent="shop", version="v4", outcome=True)
    run = st.evals.run(agent_version="v4", compare_with="v1")
    assert [(rule.rule_name, rule.passed) for rule in st.evals.summary(run).per_rule[:2]] == [
        ("task_completion_rate", 4),
        ("short", 4),
    ]


@every_format
def test_the_archive_opens(unpacked, monkeypatch):
    monkeypatch.setenv("SPANTRIAL_ARCHIVE", str(unpacked / "archive"))
    assert traces_by_version() == {"v1": [20, 60, 2000, 20], "v2": [20, 60, 2000, 10]}


@every_format
def test_the_store_takes_scores_for_the_traces_that_it_had(unpacked):
    failed = st.sql("select trace_id from traces where not outcome")[0].to_pylist()
    (unpacked / "late.csv").write_text("trace_id,outcome\n" + "".join(f"{each},yes\n" for each in failed))
    assert "10 scores (10 new)" in command("scores", "import", unpacked / "late.csv").output
    assert traces_by_version()["v2"] == [20, 60, 2000, 20]


@every_format
def test_its_monitor_judges_again_when_a_late_outcome_comes(unpacked):
    [monitor] = st.evals.monitors()
    assert st.evals.drift(monitor.name, a="v1", b="v2").per_rule[0].b_pass_rate == 0.5
    for trace_id in st.sql("select trace_id from traces where not outcome")[0].to_pylist():
        st.outcome(True, trace_id=trace_id)
    wait_until(lambda: st.evals.drift(monitor.name, a="v1", b="v2").per_rule[0].b_pass_rate == 1)


def thumbs_by_version():
    rows = st.sql(
        "select agent_version, count(*), sum(value), count(*) filter (comment = 'très bien') "
        "from scores join traces using (session_id) where scores.name = 'thumbs' group by 1"
    )
    return {version: counts for version, *counts in (row.values() for row in rows.to_pylist())}


@format_2
@pytest.mark.parametrize("source", ["store", "archive"])
def test_scores_tags_splits_and_prices_are_kept(unpacked, monkeypatch, source):
    spooled = {"v3": [5, 5, 5]}
    if source == "archive":
        monkeypatch.setenv("SPANTRIAL_ARCHIVE", str(unpacked / "archive"))
        spooled = {}
    assert thumbs_by_version() == {"v1": [20, 20, 20], "v2": [20, 10, 10]} | spooled
    assert st.sql("select label from scores where name = 'mood'")[0].to_pylist() == ["calm"]
    priced = st.sql("select distinct tags['plan'], round(cost_usd, 6) from traces where agent_id = 'shop'")
    assert [list(row.values()) for row in priced.to_pylist()] == [["pro", 0.0002]]
    [shares] = st.sql("select split_shares from traces where split_key is not null")[0].to_pylist()
    assert json.loads(shares) == {"a": 0.5, "b": 0.5}


@format_2
def test_labellers_guards_and_metrics_are_kept(unpacked):
    labels = st.sql("select labeller, passed from labels order by 1").to_pylist()
    assert labels == [{"labeller": "first", "passed": True}, {"labeller": "second", "passed": False}]
    drift = st.evals.drift("shop", a="v1", b="v2")
    assert (drift.threshold, [guard.guard for guard in drift.guards]) == (0.05, ["cost<=+10%"])
    assert {rule.rule_name: rule.b_passed for rule in drift.per_rule}["thumbs"] == 10
    lengths = [each.metrics for each in st.evals.verdicts("measured")]
    assert lengths == [{"length": 18}] * 20


def test_the_trials_file_of_format_2_is_read():
    batch = st.TrialBatch.load(DATA / "format-2" / "trials.json")
    answered, diverged = batch.trials
    assert (answered.passed, answered.output, answered.tokens) == (True, "It has shipped. 谢谢", 120)
    assert answered.outcomes[0].metrics == {"length": 18}
    assert (diverged.status, diverged.passed) == ("diverged", None)
    assert list(batch.provenance.stubs_to_write) == ["find_order"]
