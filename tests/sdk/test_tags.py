"""Tags, and splits that other senders record, from the SDK to every reader."""

import asyncio
import csv
import enum

import duckdb
import pytest

import spantrial as st
from spantrial_collector.ingest import attributes as attr
from tests.support.otlp import span
from tests.support.store import command, store_spans
from tests.support.tracing import rows, traces

ODD = 'it\'s a "$tag" {x}.0'


class Plan(enum.Enum):
    PRO = "pro"


@st.agent
def answer(question="Hello?"):
    st.outcome(True)
    return "done"


def tags():
    return [trace["tags"] and dict(trace["tags"]) for trace in traces()]


def serve():
    for version in "v1", "v2":
        st.init("shop", version)
        for number, plan in enumerate(["pro", "pro", "team", "free", None]):
            with st.using(tags={"plan": plan, ODD: number % 2 == 0}):
                answer(f"question {number}")


def test_nested_tags_merge_and_are_text(caplog):
    @st.agent
    def learns(user):
        with st.conversation("c-1", tags={"seats": 4}):
            return "done"

    st.init("shop")
    with st.using(tags={"plan": "free", "beta": True, "gone": None, "list": [1]}):
        with st.conversation("c-1", tags={"plan": Plan.PRO, "seats": 3, "a.0": 0.5}):
            answer()
        learns("u")
    with st.using(tags=["beta"]):
        answer()
    first = {"a.0": "0.5", "beta": "true", "plan": "pro", "seats": "3"}
    second = {"beta": "true", "plan": "free", "seats": "4"}
    assert tags() == [first, second, None]
    assert dict(rows("select tags from sessions")[0]["tags"]) == first | second
    assert caplog.text.count("list is ignored") == 2


def test_masks_apply_also_with_content_off():
    def mask(text):
        return {"ACC-1": "[account]", "breaks": None}.get(text, text)

    st.init("shop", capture_content=False, mask_pii=True, mask=mask)
    given = {
        "who": "ann@example.com",
        "account": "ACC-1",
        "password": "hunter2",
        "x": "breaks",
        "plan": "pro",
    }
    with st.using(tags=given):
        answer()
    assert tags() == [{"who": "[email]", "account": "[account]", "password": "[secret]", "plan": "pro"}]


def test_scopes_and_segments_read_them(either_way):
    serve()

    def count(**wanted):
        scope = {"tags": wanted, "agent_version": "v1"}
        return st.evals.run(scope, zero_configs=["task_completion_rate"]).trace_count

    assert [count(plan="pro"), count(plan=["pro", "team"]), count(plan="pro", **{ODD: True})] == [2, 3, 1]
    with pytest.raises(st.errors.NotFound, match=r"has tags.plan 'gold'; the latest that exist: free, team"):
        count(plan="gold")
    with pytest.raises(st.errors.InvalidInput, match="tags must be like"):
        st.evals.run({"tags": "pro"})

    for version in "v1", "v2":
        chosen = ["--version", version, "--name", version, "--rule", "task_completion_rate"]
        assert command("eval", *chosen, "--tag", "plan=pro", "--tag", "plan=team").exit_code == 0
    for by, expected in ("plan", {"pro": 2, "team": 1}), (f"tags.{ODD}", {"true": 2, "false": 1}):
        [rule] = st.evals.compare("v1", "v2", by=by).per_rule
        assert {segment.name: segment.a_total for segment in rule.segments} == expected
    with pytest.raises(st.errors.NotFound, match=r"a tag \(.*plan\)"):
        st.evals.compare("v1", "v2", by="tier")


def test_a_monitor_watches_one_tag(either_way):
    serve()
    options = {"zero_configs": ["task_completion_rate"], "trigger_mode": "on_trace_end"}
    st.flush()
    st.evals.attach("shop", tags={"plan": "pro"}, **options)
    assert st.evals.backfill("shop").seen == 4
    assert (
        command("monitors", "attach", "shop", "--tag", "plan=pro", "--rule", "task_completion_rate").exit_code
        == 0
    )
    with pytest.raises(st.errors.InvalidInput, match="other tags"):
        st.evals.attach("shop", tags={"plan": "free"}, **options)


def test_other_senders_record_tags_and_splits():
    agent = {attr.KIND: "agent", attr.SPLIT_KEY: "u-7"}
    langfuse = {"langfuse.trace.tags": ["beta"], "langfuse.trace.metadata.plan": "pro"}
    store_spans(
        [
            span("a", agent | {attr.SPLIT_SHARES: '{"v2": 10, "v1": 90}', "spantrial.tags.seats": 3}),
            span("b", {"spantrial.tags.seats": 9, "tag.tags": '["eu"]'}, id=2, parent=1),
            span("c", agent | langfuse, trace=2, start=5, resource={"spantrial.tags.region": "eu"}),
            span("d", agent | {attr.SPLIT_SHARES: '{"v1": -1}'}, trace=3, start=9),
        ]
    )
    assert tags() == [{"seats": "3", "eu": "true"}, {"beta": "true", "plan": "pro", "region": "eu"}, None]
    assert [(t["split_name"], t["split_key"], t["split_shares"]) for t in traces()] == [
        ("default", "c91956d5c42fa75d", '{"v1":0.9,"v2":0.1}'),
        *[(None, None, None)] * 2,
    ]


def test_exports_and_a_remap_keep_them(tmp_path, monkeypatch):
    st.init("shop")
    with st.split({"v2": 1}, key=1), st.conversation("c-1", tags={"z": 1, "plan": "pro"}):
        answer()
    before = traces()
    assert "0 " in command("remap").output and traces() == before
    for name in "all.parquet", "all.csv", "all.duckdb", "all.jsonl":
        assert command("export", tmp_path / name).exit_code == 0
    for source in f"'{tmp_path}/all.parquet'", "traces":
        with duckdb.connect(tmp_path / "all.duckdb") as exported:
            assert exported.sql(f"select tags['plan'], split_name from {source}").fetchall() == [
                ("pro", "default")
            ]
    [row] = csv.DictReader((tmp_path / "all.csv").read_text().splitlines())
    assert row["tags"] == '{"plan":"pro","z":"1"}'
    st.init(data_dir=tmp_path / "other")
    command("import", tmp_path / "all.jsonl", "--data-dir", tmp_path / "other")
    assert traces() == before


def test_a_python_rule_reads_tags_of_stored_traces_and_of_trials():
    @st.rule
    def is_pro(trace):
        return trace.tags.get("plan") == "pro"

    serve()
    answer()
    run = st.evals.run(agent_version="v2", rules=[is_pro])
    assert [(rule.passed, rule.failed) for rule in st.evals.summary(run).per_rule] == [(2, 4)]

    def agent(plan):
        with st.conversation("c-1", tags={"plan": plan}):
            return answer()

    tasks = st.EvalSet(
        name="plans", tasks=[st.Task(task_id=plan, input_data=plan) for plan in ("pro", "free")]
    )
    batch = asyncio.run(st.EvaluationRunner(st.SimpleAdapter(agent), [is_pro]).run(tasks))
    assert [trial.passed for trial in batch.trials] == [True, False]
