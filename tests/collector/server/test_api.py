"""The API as other programs see it: its description, its rows as JSON, and what a read key may do."""

import re
from pathlib import Path

import jsonschema
import pyarrow as pa
import pytest
from openapi_spec_validator import validate
from orjson import dumps

import spantrial as st
import spantrial_collector
from spantrial.errors import SpantrialError
from testkit.collector import Collector, spantrial
from tests.support.otlp import agent_trace, request, trace_id
from tests.support.sending import JSON, get, post, value
from tests.support.team import AGENT, API_KEY, CASES, INGEST_KEY, READ_KEY, RULE, team_collector

ARROW = "application/vnd.apache.arrow.stream"
# Values for the arguments that reading operations require.
ARGUMENTS = {
    **{"a": "v1", "b": "v2", "run_id": "v2", "run": 1, "start": 0, "rule": RULE, "count": 3},
    **{"baseline": "v1", "candidates": ["v2"], "scope": {"agent_id": AGENT}},
    **{"monitor": AGENT, "agent_id": AGENT, "sql": "from traces", "table": "verdicts"},
    **{"ids": [trace_id(1)], "trace_ids": [trace_id(1)], "pairs": [[trace_id(2), trace_id(1002)]]},
}
STATE = "select " + ", ".join(
    f"(select sum(hash(t)) from {table} t)"
    for table in ("traces", "eval_runs", "verdicts", "labels", "scores", "label_draws", "model_prices")
)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with team_collector(tmp_path_factory.mktemp("team")) as collector:
        call(
            collector,
            "save_labels",
            API_KEY,
            labels=[{"trace_id": trace_id(1001), "rule_name": RULE, "passed": True}],
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SPANTRIAL_DATA_DIR", str(collector.data_dir))
            st.evals.drift(AGENT)  # which waits for the monitor
        yield collector


@pytest.fixture(scope="module")
def description(team):
    return get(team, "/api/v1/openapi.json", authorization=f"Bearer {READ_KEY}").json()


def call(collector, name, key=READ_KEY, accept=JSON, /, **arguments):
    headers = {"authorization": f"Bearer {key}", "accept": accept}
    return post(collector, dumps(arguments), path=f"/api/v1/{name}", kind=JSON, **headers)


def operations(description, tag):
    return [path["post"] for path in description["paths"].values() if path["post"]["tags"] == [tag]]


def test_the_description_is_valid_and_has_every_operation_in_the_source(description):
    validate(description)
    source = "".join(path.read_text() for path in Path(spantrial_collector.__file__).parent.rglob("*.py"))
    for tag, mark in ("read", "read_operation"), ("write", "operation"):
        marked = re.findall(rf"^@{mark}\ndef (\w+)", source, re.M)
        assert sorted(marked) == [each["operationId"] for each in operations(description, tag)]


def test_a_read_key_calls_what_reads_and_nothing_else_and_results_are_as_described(team, description):
    before = call(team, "query", sql=STATE).json()
    for each in operations(description, "write") + operations(description, "ingest"):
        refused = call(team, each["operationId"])
        assert refused.status == 403 and "read key cannot" in refused.json()["message"]
    for each in operations(description, "read"):
        name = each["operationId"]
        required = description["components"]["schemas"][f"{name}_arguments"].get("required", [])
        assert call(team, name, INGEST_KEY).status == 403
        if not set(required) <= set(ARGUMENTS):
            assert "Field required" in call(team, name).json()["message"]  # so the key was let in
            continue
        answer = call(team, name, **{argument: ARGUMENTS[argument] for argument in required})
        assert answer.status == 200, (name, answer.data)
        schema = each["responses"]["200"]["content"][JSON]["schema"]
        jsonschema.Draft202012Validator(schema | {"components": description["components"]}).validate(
            answer.json()
        )
    assert post(team, request(agent_trace(5000)), authorization=f"Bearer {READ_KEY}").status == 403
    assert get(team, "/metrics", authorization=f"Bearer {READ_KEY}").status == 200
    assert call(team, "query", sql=STATE).json() == before


def test_a_wrong_declaration_changes_nothing(data_dir, tmp_path):
    (rules := tmp_path / "careless.py").write_text(
        "import spantrial as st\n"
        "from spantrial_collector.store.service import Service, read_operation\n"
        "@st.rule\ndef fine(trace): return True\n"
        "@read_operation\n"
        "def careless(service: Service) -> None:\n"
        "    with service.database.transaction() as cursor: cursor.execute('delete from stored_traces')\n"
    )
    with Collector(data_dir, "--rules", rules, "--read-key", READ_KEY, "--api-key", API_KEY) as collector:
        post(collector, request(agent_trace()), authorization=f"Bearer {API_KEY}")
        for key, status, left in (READ_KEY, 403, 1), (API_KEY, 200, 0):
            assert call(collector, "careless", key).status == status
            assert value("select count(*) from traces") == left


def test_python_reads_with_a_read_key(team, monkeypatch):
    monkeypatch.setenv("SPANTRIAL_ENDPOINT", team.url)
    monkeypatch.setenv("SPANTRIAL_READ_KEY", READ_KEY)
    assert st.evals.compare("v1", "v2").exit_code == 1
    assert st.evals.drift(AGENT).drift == "worse"
    assert st.evals.explain(AGENT).slices and len(st.evals.pass_rates(AGENT))
    with pytest.raises(SpantrialError, match="needs the collector's API key"):
        st.evals.run(agent_version="v1")


def test_old_and_new_keys_work_together(data_dir, monkeypatch):
    old, new = "the-old-ingest-key", "the-new-ingest-key"
    monkeypatch.setenv("SPANTRIAL_INGEST_KEY", f"{new}, {old}")
    keys = ["--read-key", "r1", "--read-key", "r2", "--api-key", "a1", "--api-key", "a2"]
    with Collector(data_dir, *keys) as collector:
        for number, key in enumerate([old, new, "a1", "a2"], 1):
            assert post(collector, request(agent_trace(number)), authorization=f"Bearer {key}").status == 200
        for key in "r1", "r2", "a1", "a2":
            assert call(collector, "query", key, sql="select count(*) n from traces").json() == [{"n": 4}]
    monkeypatch.setenv("SPANTRIAL_INGEST_KEY", "a,key-that-holds-a-comma")
    assert "Commas separate the keys" in spantrial("serve", "--port", 0).stderr


def test_rows_come_as_json_when_asked_for(team):
    sql = (
        "select 1 as n, 2 as n, 3 as n_1, 'nan'::double as x, 'hi'::blob as b, sum(2) total, [1, null] l, "
        "map {'k': 'é'} as m, timestamptz '2027-01-31 09:30:00Z' as t"
    )
    expected = {
        "n": 1,
        "n_2": 2,
        "n_1": 3,
        "x": None,
        "b": "aGk=",
        "total": 2,
        "l": [1, None],
        "m": {"k": "é"},
    }
    for accept in JSON, f"{JSON}, text/plain, */*", f"{ARROW};q=0.5, {JSON}":
        assert call(team, "query", READ_KEY, accept, sql=sql).json() == [
            expected | {"t": "2027-01-31T09:30:00+00:00"}
        ]
    assert call(team, "query", sql="from traces where false").json() == []
    for accept in "*/*", ARROW, f"{JSON};q=0.5, {ARROW}":
        reply = call(team, "query", READ_KEY, accept, sql="from traces")
        assert len(pa.ipc.open_stream(reply.data).read_all()) == 2 * CASES


def test_large_json_is_whole_or_an_error(team):
    sql = "select if(i = ?, error('a late fault'), lpad(i::text, 50, '0')) n from range(100000) t(i)"
    assert [int(row["n"]) for row in call(team, "query", sql=sql, params=[-1]).json()] == [*range(100_000)]
    failed = call(team, "query", sql=sql, params=[99_999])
    assert failed.status == 400 and "a late fault" in failed.json()["message"]


def test_a_syntax_error_gives_its_place(team):
    failed = call(team, "query", sql="select 1,\n  'żółć😀', from from")
    assert failed.json()["message"].startswith(
        'Parser Error at line 2, column 17: syntax error at or near "from"'
    )
    assert (
        "line 1, column 10"
        in call(team, "export_table", table="traces", where="status = = 1").json()["message"]
    )
