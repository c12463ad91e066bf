"""The API as other programs see it: its description, its rows as JSON, and what a read key may do."""

import os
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
from tests.support.sending import JSON, get, post
from tests.support.team import AGENT, API_KEY, CASES, INGEST_KEY, READ_KEY, RULE

ARROW = "application/vnd.apache.arrow.stream"
# Values for the arguments that reading operations require.
ARGUMENTS = {
    **{"a": "v1", "b": "v2", "run_id": "v2", "run": 1, "start": 0, "rule": RULE, "count": 3},
    **{"baseline": "v1", "candidates": ["v2"], "scope": {"agent_id": AGENT}},
    **{"monitor": AGENT, "agent_id": AGENT, "sql": "from traces", "table": "verdicts"},
    **{"ids": [trace_id(1)], "trace_ids": [trace_id(1)], "pairs": [[trace_id(2), trace_id(1002)]]},
}
CARELESS = """
import spantrial as st
from spantrial_collector.store.service import Service, read_operation

@st.rule
def fine(trace):
    return True

@read_operation
def careless(service: Service) -> None:
    with service.database.transaction() as cursor:
        cursor.execute("create table mark (n integer)")
"""
STATE = "select " + ", ".join(
    f"(select sum(hash(t)) from {table} t)"
    for table in ("traces", "eval_runs", "verdicts", "labels", "scores", "label_draws", "model_prices")
)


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
    label = {"trace_id": trace_id(1001), "rule_name": RULE, "passed": True}
    assert call(team, "save_labels", API_KEY, labels=[label]).status == 200
    before = call(team, "query", sql=STATE).json()
    assert call(team, "calibrate_rule", run_id="v2", rule=RULE).status == 200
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


def test_python_reads_with_a_read_key(team, monkeypatch):
    monkeypatch.setenv("SPANTRIAL_ENDPOINT", team.url)
    monkeypatch.setenv("SPANTRIAL_READ_KEY", READ_KEY)
    assert st.evals.compare("v1", "v2").exit_code == 1
    assert st.evals.drift(AGENT).drift == "worse"
    assert st.evals.explain(AGENT).slices and len(st.evals.pass_rates(AGENT))
    with pytest.raises(SpantrialError, match="needs the collector's API key"):
        st.evals.run(agent_version="v1")


@pytest.fixture(scope="module")
def rotating(tmp_path_factory):
    """Two keys of each kind, and an operation that is wrongly declared as reading."""
    folder = tmp_path_factory.mktemp("rotating")
    (folder / "careless.py").write_text(CARELESS)
    keys = ["--read-key", "r1", "--read-key", "r2", "--api-key", "a1", "--api-key", "a2"]
    env = os.environ | {"SPANTRIAL_INGEST_KEY": "the-new-ingest-key, the-old-ingest-key"}
    with Collector(folder / "data", "--rules", folder / "careless.py", *keys, env=env) as collector:
        yield collector


def test_old_and_new_keys_work_together(rotating):
    for number, key in enumerate(["the-old-ingest-key", "the-new-ingest-key", "a1", "a2"], 1):
        assert post(rotating, request(agent_trace(number)), authorization=f"Bearer {key}").status == 200
    for key in "r1", "r2", "a1", "a2":
        assert call(rotating, "query", key, sql="select count(*) n from traces").json() == [{"n": 4}]


def test_a_key_with_a_comma_does_not_become_a_short_one(monkeypatch):
    monkeypatch.setenv("SPANTRIAL_INGEST_KEY", "a,key-that-holds-a-comma")
    assert "Commas separate the keys" in spantrial("serve", "--port", 0).stderr


def test_a_wrong_declaration_changes_nothing(rotating):
    for key, status, tables in ("r1", 403, 0), ("a1", 200, 1):
        assert call(rotating, "careless", key).status == status
        assert (
            len(call(rotating, "query", key, sql="from (show tables) where name = 'mark'").json()) == tables
        )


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
        reply = call(team, "query", READ_KEY, accept, sql="from traces where agent_id = ?", params=[AGENT])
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
