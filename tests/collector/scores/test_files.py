import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import spantrial as st
from spantrial_collector.store import scores as operations
from spantrial_evalrules.errors import InvalidInput
from tests.support.otlp import trace_id
from tests.support.sending import column
from tests.support.store import command, store_traces
from tests.support.tracing import rows

KEY = "k" * 32


@pytest.fixture
def load(tmp_path):
    def load(content, *options):
        (tmp_path / "s.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        result = command("scores", "import", tmp_path / "s.txt", *options)
        return result.exit_code, result.output.replace(str(tmp_path / "s.txt"), "FILE")

    return load


def scores(columns="session_id, name, value"):
    return [tuple(row.values()) for row in rows(f"select {columns} from scores order by all")]


FORMS = {
    "long": "session_id,name,value\n7,thumbs,1\n7,stars,4.5\nb,thumbs,0\nb,stars,\n",
    "wide": "session_id,customer,thumbs,stars\n7,Ann Lee,yes,4.5\nb,Bo,No,N/A\n",
    "excel": "Feedback;;\r\n\r\n"
    "Session ID;Thumbs;Stars\r\n7;TRUE;4,5\r\nb;FALSE;\r\nTotal;1;4,5\r\n;;\r\n".encode("utf-16"),
    "pandas": ",conversation_id,thumbs,stars\n0,7.0,👍,4.5\n1,b,thumbs down,NaN\n",
    "lines": '{"sessionId": 7, "thumbs": true, "stars": 4.5}\n\n'
    '{"session_id": "b", "thumbs": "down", "stars": NaN}\n',
    "array": json.dumps(
        [
            {"session_id": 7, "name": "thumbs", "value": 1},
            {"session_id": 7, "name": "stars", "value": "4.5"},
            {"session_id": "b", "name": "thumbs", "value": False},
        ],
        indent=1,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_scores(load, form):
    assert load(FORMS[form])[0] == 0
    assert scores() == [("7", "stars", 4.5), ("7", "thumbs", 1), ("b", "thumbs", 0)]


def test_it_counts_what_it_did_and_a_second_import_changes_nothing(load, monkeypatch):
    monkeypatch.setattr(operations, "BYTES_PER_COMMIT", 150)
    store_traces(1, session="a")
    text = "session_id,email,reopened\na,x@y.z,no\nb,x@y.z,no\nc,x@y.z,no\na,x@y.z,yes\n"
    assert load(text) == (
        0,
        "FILE: 4 scores (3 new, 1 replaced by a later row)\n  Names: reopened.\n"
        "  With no stored trace so far: 2. They count once it arrives.\n"
        "  With no time, so counted from their first import: 4. "
        "--field time=COLUMN names a column of times.\n"
        "  Columns left out: email.\n",
    )
    before = rows("from stored_scores order by score_id")
    assert "3 already stored" in load(text)[1] and rows("from stored_scores order by score_id") == before
    assert "(1 updated)" in load("session_id,reopened\nb,yes\n")[1]
    store_traces(1, first=2, session="b")
    [counts] = json.loads(command("scores", "--format", "json").output)
    assert list(counts.values())[:5] == ["reopened", 3, 2, 1, 0.6667]


def test_grouped_thousands_and_an_undefined_id_are_read(load):
    rows = ['undefined,a,"1,234.5"', 'undefined,b,"1.234,5"', ",c,1 234.5", ',d,"-1,001,234.5"']
    assert load("\n".join(["trace_id,session_id,refund", *rows]))[0] == 0
    assert scores("trace_id, value") == [(None, -1_001_234.5), *[(None, 1234.5)] * 3]


def test_it_names_what_is_wrong_with_a_value_a_time_or_the_header(load):
    output = load("session_id,stars,time\na,4,2099-01-01\nb,5,2020-01-01 09:30 EST\nc,good,\nd,3,\n")[1]
    assert "Dated in the future: 1." in output and "import with --timezone" in output
    assert "line 4: stars is 'good', where most are numbers" in output
    with pytest.raises(InvalidInput, match="trace_id or session_id or user_id"):
        load("Ticket,stars\n1,4\n")


def test_a_bad_row_is_named_by_its_line_and_the_rest_are_stored(load):
    code, output = load(
        'session_id,name,value,time,comment\na,n,1,,"two\nlines"\n,n,1,,\nb,n,"1,234",,\nc,n,1,soon,\n'
        "1.23457E+15,n,1,,\nd,outcome,maybe,,\ne,,1,,\nf,tone,rude,,\n"
    )
    assert code == 2 and [line for line in output.splitlines() if "Error" in line] == [
        "Error: FILE, line 4: it has no trace_id, session_id or user_id.",
        "Error: FILE, line 5: the value '1,234' is unclear; write a number as 1234.5.",
        "Error: FILE, line 6: 'soon' is not a time; write it as 2027-01-31T09:30:00Z.",
        "Error: FILE, line 7: a spreadsheet has rounded the id 1.23457E+15; "
        "export it again, with that column as text.",
        "Error: FILE, line 8: an outcome must be true or false.",
        "Error: FILE, line 9: it has no name.",
    ]
    assert scores("session_id, label, comment") == [("a", None, "two\nlines"), ("f", "rude", None)]
    code, output = load('{"user_id": 1, "n": 1}\n{"user_id": 2, "n"\n[]\n')
    assert code == 2 and "line 2: not valid JSON" in output and "line 3: expected an object" in output
    assert "line 4: thumbs is 'maybe'" in load("session_id,thumbs\na,up\nb,up\nc,maybe\n")[1]
    assert "line 4: n is 'about 3'" in load("user,name,value\na,n,1\nb,n,2\nc,n,about 3\n")[1]


def test_other_headings(load):
    text = "Ticket,age,mood\nT-1,41,calm\n"
    with pytest.raises(InvalidInput, match="--field session_id=COLUMN"):
        load(text)
    with pytest.raises(InvalidInput, match="no column tone; there are: ticket, age, mood"):
        load(text, "--field", "session_id=Ticket", "--score", "tone")
    load(text, "--field", "session_id=Ticket", "--score", "mood")
    assert scores("session_id, name, label") == [("T-1", "mood", "calm")]


def test_spellings_of_a_time(load):
    moment = datetime(2026, 3, 14, 13, 30, tzinfo=UTC)
    spellings = [
        *("2026-03-14T13:30:00Z", "2026-03-14 14:30:00+01", "2026-03-14 13:30:00 UTC", "2026/3/14 13:30"),
        *("3/14/2026 1:30 PM", "3/14/26 13:30", "14-Mar-26 13:30", "March 14th, 2026 at 1:30pm"),
        *("Sat, 14 Mar 2026 13:30:00 GMT", "Sat Mar 14 2026 14:30:00 GMT+0100 (CET)", "46095.5625"),
        *(moment.timestamp(), int(moment.timestamp() * 1000)),
    ]
    assert load("session_id,n,time\n" + "".join(f'{n},1,"{t}"\n' for n, t in enumerate(spellings)))[0] == 0
    assert column("select time from scores") == [moment] * len(spellings)


def test_a_date_that_could_be_two_is_not_guessed(load):
    text = "session_id,n,date\na,1,01/02/2026 09:00\n"
    assert "line 2: in '01/02/2026' the day or the month may be first" in load(text)[1]
    load(text + "b,1,13/02/2026 09:00\n")
    load(text.replace("a,", "c,"), "--month-first", "--timezone", "Asia/Tokyo")
    assert [f"{t:%m-%d %H}" for t in column("select time from scores order by session_id")] == [
        *("02-01 09", "02-13 09", "01-02 00")
    ]


def test_a_users_score_with_a_date_alone_finds_that_days_session(load):
    store_traces(1, session="a", user="u")
    [start] = column("select start_time from traces")
    load(f"user_id,churned,date\nu,yes,{start:%Y-%m-%d}\n")
    assert column("select trace_id from matched_scores") == [trace_id(1)]


def test_masked_ids_match_with_the_key_which_the_collector_need_not_have(load, collector):
    st.init(agent_name="clinic", mask_pii=True, hash_key=KEY)
    with st.conversation("c", user_id="zoe@example.com"):
        st.agent(lambda question: "Done.")("hi")
    text = "user_id,thumbs\nzoe@example.com,up\nann@example.com,up\n"
    with pytest.raises(InvalidInput, match="SPANTRIAL_HASH_KEY"):
        load(text)
    assert "no stored trace so far: 1." in load(text, "--hash-key", KEY)[1]
    assert [user[:7] for user in column("select user_id from scores")] == ["masked-"] * 2
    erased = command("prune", "--user", "ann@example.com", "--hash-key", KEY)
    assert erased.output == "Pruned 0 traces, 0 spans and 1 score.\n" and len(scores()) == 1


def test_the_latest_stands_in_whatever_order_and_batches_rows_come(load):
    draws, expected = random.Random(3), {}
    for _ in range(4):
        part = [(draws.randrange(8), draws.randrange(1, 4), draws.randrange(99)) for _ in range(20)]
        load("id,session_id,time,n\n" + "".join(f"x,{s},2026-03-0{day},{n}\n" for s, day, n in part))
        for session, day, number in part:
            if day >= expected.get(str(session), (0,))[0]:
                expected[str(session)] = day, number
    assert scores("session_id, value") == sorted((s, number) for s, (_, number) in expected.items())


@pytest.mark.parametrize("ids", ["", "id"])
@pytest.mark.parametrize("hours_ago", [1, 100])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Lima"])
def test_importing_again_with_the_zone_corrects_the_times(load, zone, hours_ago, ids):
    given = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=hours_ago)
    sheet = f"session_id,thumbs,time,{ids}\n7,up,{given.astimezone(ZoneInfo(zone)):%F %T},{ids}\n"
    load(sheet)
    assert "1 updated" in load(sheet, "--timezone", zone)[1]
    assert "1 already stored" in load(sheet, "--timezone", zone)[1]
    assert scores("session_id, time") == [("7", given)]


def test_ids_of_which_none_matches_get_a_hint(load):
    store_traces(1, session="007")
    assert "check the ids" in load("session_id,thumbs\n7,up\n8,down\n")[1]
    assert "check the ids" not in load("session_id,thumbs\n007,up\n8,down\n")[1]
