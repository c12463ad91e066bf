from datetime import UTC, datetime, timedelta

import pytest

import spantrial as st
from spantrial import target
from spantrial.client import service
from spantrial_collector.store.pruning.operations import prune
from tests.support.otlp import EPOCH_NS, agent_trace, score
from tests.support.sending import column
from tests.support.store import command, store_spans
from tests.support.tracing import rows

EVERY = "from scores order by name"


@pytest.fixture
def stored():
    """Two sessions of one user, with scores of every kind."""
    store_spans(
        [
            *agent_trace(1, session="old", user="u"),
            *agent_trace(2, session="new", user="u"),
            score("of trace", 1, at=11, trace=1),
            score("of session", 1, at=11, session="old"),
            score("of user then", 1, at=11, user="u"),
            score("of user now", 0, at=21, user="u"),
            score("of nobody", 0.5, at=21, session="-absent"),
        ]
    )
    return rows(EVERY)


def names():
    return column("select name from scores order by name")


def test_an_export_imports_as_it_was(stored, tmp_path):
    command("export", tmp_path / "scores.csv", "--table", "scores")
    command("scores", "import", tmp_path / "scores.csv", "--data-dir", tmp_path / "other")
    assert target.current().data_dir.name == "other" and rows(EVERY) == stored


def test_an_export_of_some_traces_has_only_their_scores(stored, tmp_path):
    command("export", tmp_path / "scores.csv", "--table", "scores", "--where", "session_id = 'old'")
    assert command("scores", "--data-dir", tmp_path, "import", tmp_path / "scores.csv").exit_code == 2
    command("scores", "import", tmp_path / "scores.csv", "--data-dir", tmp_path / "other")
    assert names() == ["of session", "of trace", "of user then"]


def test_a_backup_restores_them_matched(stored, tmp_path):
    command("backup", tmp_path / "backup")
    command("restore", tmp_path / "backup", "--data-dir", tmp_path / "other")
    target.choose(target.resolve(data_dir=tmp_path / "other"))
    assert rows(EVERY) == stored and column("select count(trace_id) from matched_scores") == [4]


def test_retention_takes_a_score_with_its_trace_and_an_unmatched_one_by_its_arrival(stored):
    service().call(prune, datetime.fromtimestamp(EPOCH_NS / 1e9 + 15, UTC))
    assert names() == ["of nobody", "of user now"]
    service().call(prune, datetime.now(UTC) + timedelta(seconds=1))
    assert names() == [] and rows("from score_matches") == []


@pytest.mark.parametrize(
    ("option", "name", "left"),
    [
        ("--session", "old", ["of nobody", "of user now"]),
        ("--user", "u", ["of nobody"]),
        ("--session", "-absent", ["of session", "of trace", "of user now", "of user then"]),
    ],
)
def test_erasure(stored, data_dir, option, name, left):
    assert f"and {5 - len(left)} score" in command("prune", f"{option}={name}").output and names() == left
    on_disk = b"".join(path.read_bytes() for path in data_dir.rglob("*") if path.is_file())
    assert [row["name"] for row in stored if row["name"].encode() in on_disk] == left


def test_a_score_dated_in_the_future_counts_from_its_arrival(tmp_path):
    store_spans(agent_trace(1, session="s"))
    file = tmp_path / "scores.csv"
    file.write_text("session_id,outcome,time\ns,no,2172-01-02\ns,yes,2172-01-01\n")
    command("scores", "import", file)
    assert column("select outcome from sessions") == [False]
    st.outcome(True, session_id="s")
    assert column("select outcome from sessions") == [True]
    assert "2 already stored" in command("scores", "import", file).output
    assert column("select outcome from sessions") == [True]
    st.outcome(True, session_id="s", time="2172-01-03")  # both wait in the spool
    st.outcome(False, session_id="s")
    assert column("select outcome from sessions") == [False]


def test_secrets_in_comments_and_categories_are_masked_whoever_sends_them(tmp_path):
    key = "sk-" + "a1B2" * 8
    (tmp_path / "scores.csv").write_text(f"session_id,mood,comment\ns,{key},my password is hunter2x\n")
    for said in "1 new", "1 already stored":
        assert said in command("scores", "import", tmp_path / "scores.csv", "--score", "mood").output
    assert rows("select label, comment from scores") == [
        {"label": "[secret]", "comment": "my password is [secret]"}
    ]
