import shutil
import time
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import spantrial as st
from spantrial.client import service
from spantrial_collector.client.archive_copy import LocalCopy
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.records import RawLog
from spantrial_collector.store.archive import location
from spantrial_collector.store.archive.location import Archive
from spantrial_collector.store.pruning.operations import Choice, prune
from spantrial_evalrules.errors import InvalidInput
from testkit.collector import spantrial
from tests.support.otlp import EPOCH_NS, agent_trace, span, span_id, trace_id
from tests.support.sending import column

USER, SESSION, TEXT = "user-to-forget", "session-to-forget", "text-to-forget"


def theirs(number):
    """Only the root names the user, so the collector that has the rest cannot tell whose it is."""
    *_, root = agent_trace(number, input=TEXT, user=USER, session=SESSION)
    return [root], [span("tool", {attr.INPUT: TEXT}, trace=number, id=2, parent=1)]


def archived(archive):
    return repr([pq.read_table(file).to_pylist() for file in archive.rglob("*.parquet")])


def erase(archive, data_dir):
    return LocalCopy(str(archive), data_dir).erase(Choice(user=USER), False)


def test_a_user_goes_from_the_archive_the_collectors_and_the_readers(sites, archive, data_dir, tmp_path):
    a, b = sites
    ended = span("x", {attr.SIGNAL: attr.SESSION_ENDED, attr.CONVERSATION_ID: SESSION}, trace=9)
    said = RawLog(trace_id(1), span_id(7), {"name": "m", "time_ns": 1, "attributes": {"content": TEXT}})
    a.take([*theirs(1)[0], *agent_trace(5, user="stays"), ended])
    b.take([*theirs(1)[1], *theirs(2)[1]], [said])
    for site in sites:
        site.round()
    a.take(theirs(2)[0])  # acknowledged, and not archived yet
    st.evals.run(rules=["no_errors"])
    shutil.copytree(archive, tmp_path / "backup")
    leftover = next(archive.glob("spans/*")) / ".killed.partial"
    leftover.write_text(TEXT)

    with pytest.raises(InvalidInput, match=f"--archive {archive}"):
        prune(a.service, user=USER)
    elsewhere = ["prune", "--user", USER, "--archive", archive, "--data-dir", tmp_path / "eraser"]
    assert spantrial(*elsewhere, "--dry-run").stdout == "Would prune 1 trace and 2 spans.\n"
    assert USER in archived(archive)
    assert spantrial(*elsewhere).stdout == "Pruned 1 trace and 2 spans.\n"
    assert USER not in archived(archive) and not leftover.exists()

    for site in a, b:
        site.round()
    assert (a.trace_numbers(), b.trace_numbers()) == ([5], [])
    assert not b.service.database.rows("from waiting_logs")
    assert column("select trace_id from verdicts") == column("select trace_id from traces") == [trace_id(5)]
    b.take(theirs(1)[1])  # a sender tries again
    b.round()
    assert "to-forget" not in archived(archive)
    b.round()
    for folder in a.folder, b.folder, data_dir:
        assert not [
            file for file in folder.rglob("*") if file.is_file() and b"to-forget" in file.read_bytes()
        ]

    shutil.copytree(tmp_path / "backup", archive, dirs_exist_ok=True)
    shutil.rmtree(data_dir)
    assert column("select distinct trace_id from spans") == [trace_id(5)]


def test_an_erasure_outlasts_a_collector_that_clears_partial_files(sites, archive, data_dir, monkeypatch):
    def sync_and_let_the_collector_in(path):
        sync(path)
        if path.suffix == location.PARTIAL and path.parts[-3] == "spans" and not interrupted:
            interrupted.append(path)
            site.round()  # which applies the same erasure

    site, sync, interrupted = sites[0], location.sync, []
    site.take([*theirs(1)[0], *agent_trace(5, user="stays")])
    site.round()
    monkeypatch.setattr(location, "sync", sync_and_let_the_collector_in)
    assert erase(archive, data_dir).traces == 1
    assert interrupted and TEXT not in archived(archive) and "stays" in archived(archive)


def test_later_traffic_of_the_user_is_kept(sites, archive, data_dir):
    a = sites[0]
    a.take(agent_trace(1, user=USER))
    a.round()
    assert erase(archive, data_dir).traces == 1
    a.take(s._replace(start_ns=time.time_ns(), end_ns=time.time_ns()) for s in agent_trace(2, user=USER))
    a.round()
    assert column("select trace_id from traces") == [trace_id(2)]


def test_what_was_pruned_from_the_local_copy_is_still_erased(sites, archive, data_dir):
    sites[0].take(theirs(1)[0])
    sites[0].round()
    pruned = service().call(prune, datetime.now(UTC))
    assert (pruned.traces, pruned.archives) == (1, [str(archive)])
    assert column("select trace_id from traces") == [] and TEXT in archived(archive)
    assert erase(archive, data_dir).traces == 1
    assert TEXT not in archived(archive)


def test_a_file_that_was_being_uploaded_during_the_erasure_is_scrubbed(sites, archive, data_dir, monkeypatch):
    a, b = sites
    a.take(theirs(1)[0])
    a.round()
    b.take(theirs(1)[1])
    add = Archive.add

    def late(*arguments):
        monkeypatch.setattr(Archive, "add", add)
        erase(archive, data_dir)
        add(*arguments)

    monkeypatch.setattr(Archive, "add", late)
    b.round()
    assert TEXT in archived(archive) and column("select trace_id from spans") == []
    b.round()
    assert TEXT not in archived(archive)


@pytest.mark.parametrize("theirs_first", [True, False])
def test_a_run_goes_from_a_trace_that_other_users_share(sites, archive, data_dir, theirs_first):
    def run(number, user, text):
        root = {attr.KIND: "agent", attr.USER_ID: user, attr.INPUT: text}
        tool = span("tool", {attr.INPUT: text}, id=number + 1, parent=number, start=number)
        return [tool, span("run", root, id=number, parent=1, start=number, end=number + 2)]

    site = sites[0]
    gone, kept = run(10 if theirs_first else 30, USER, TEXT), run(20, "stays", "kept")
    site.take([*gone, *kept, span("job", end=99)])
    site.service.catch_up()
    site.round()
    ids = "select trace_id from traces order by 1"
    assert column(ids) == [row["trace_id"] for row in site.service.database.rows(ids)]
    assert erase(archive, data_dir).traces == 1
    site.take(gone)  # sent again
    for _ in range(2):
        site.round()
    assert TEXT not in archived(archive) and "kept" in archived(archive)
    assert column("select input from traces") == ["kept"]
    assert site.service.database.rows("select distinct input from spans where input > ''") == [
        {"input": "kept"}
    ]


def test_a_collector_erases_the_unnamed_turns_of_a_user_whose_own_it_no_longer_has(sites, archive, data_dir):
    a, _ = sites
    a.take(agent_trace(1, user=USER, session=SESSION))
    a.round()
    a.take(agent_trace(2, input=TEXT, session=SESSION) + agent_trace(3, user="stays"))  # not archived yet
    assert prune(a.service, datetime.fromtimestamp(EPOCH_NS / 1e9 + 15, UTC)).traces == 1
    erase(archive, data_dir)
    a.round()
    assert a.trace_numbers() == [3] and a.service.database.rows("from former_users") == []
