"""Histories from other tools."""

import csv
import gzip
import json
import re

import pyarrow.parquet as pq
import pytest

import spantrial as st
from tests.support.otlp import DIALECTS
from tests.support.sending import column, value
from tests.support.store import command, import_files, traces_as_rules_see_them

LOGS = DIALECTS.parent / "imports"
TIME = "2026-12-24T06:01:17.850Z"
TRACE = {
    "id": "run-7",
    "projectId": "p",
    "name": "support",
    "timestamp": TIME,
    "sessionId": "s1",
    "userId": "u1",
}
TRACE |= {"release": "v3", "input": {"question": "1+1?"}, "output": "2"}
STEP = {"id": "step", "traceId": "run-7", "type": "SPAN", "name": "plan", "startTime": TIME}
STEP |= {"endTime": "2026-12-24T06:01:19.850Z", "level": "ERROR", "statusMessage": "boom"}
CALL = STEP | {
    "id": "call",
    "type": "GENERATION",
    "parentObservationId": "step",
    "model": "acme",
    "level": "DEFAULT",
}
CALL |= {"usageDetails": {"input": 40, "output": 9, "total": 49}, "costDetails": {"total": 0.42}}
SCORES = [
    {"id": "a", "traceId": "run-7", "name": "thumbs", "value": 1, "dataType": "BOOLEAN", "comment": "good"},
    {
        "id": "b",
        "traceId": "run-7",
        "name": "tone",
        "value": 0,
        "stringValue": "curt",
        "dataType": "CATEGORICAL",
    },
    {"id": "c", "traceId": None, "sessionId": "s1", "name": "csat", "value": 4.5, "dataType": "NUMERIC"},
]
SCORES = [score | {"timestamp": TIME} for score in SCORES]


def rows(sql):
    return [tuple(row.values()) for row in st.sql(sql).to_pylist()]


def lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def as_csv(path, records):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list({key: None for record in records for key in record}))
        writer.writeheader()
        writer.writerows(
            {k: json.dumps(v) if isinstance(v, dict) else v for k, v in r.items()} for r in records
        )
    return path


def snake_case(records):
    return [{re.sub("[A-Z]", lambda m: "_" + m[0].lower(), key): v for key, v in r.items()} for r in records]


TABLES = {"scores": SCORES, "observations": [CALL, STEP], "traces": [TRACE]}
LANGFUSE = {
    "download": lambda folder: [
        lines(folder / "a", [{"trace": TRACE | {"scores": SCORES}, "observations": [STEP, CALL]}])
    ],
    "api": lambda folder: [lines(folder / "a", [TRACE | {"scores": SCORES, "observations": [STEP, CALL]}])],
    "api pages": lambda folder: [
        lines(folder / name, [{"data": table, "meta": {}}]) for name, table in TABLES.items()
    ],
    "blob storage": lambda folder: [
        lines(folder / name, snake_case(table)) for name, table in TABLES.items()
    ],
    "csv": lambda folder: [as_csv(folder / name, table) for name, table in TABLES.items()],
}


@pytest.mark.parametrize("form", LANGFUSE)
def test_langfuse(tmp_path, form):
    import_files(*LANGFUSE[form](tmp_path) * 2)
    columns = "agent_id, agent_version, session_id, user_id, input, output, status, "
    columns += "duration_ms, input_tokens, cost_usd"
    assert rows(f"select {columns}, span_count, complete from traces") == [
        ("support", "v3", "s1", "u1", "1+1?", "2", "error", 2000, 40, 0.42, 3, True)
    ]
    assert rows(
        "select s.name, value, label, comment, s.session_id, t.input from scores s "
        "left join traces t using (trace_id) order by 1"
    ) == [
        ("csat", 4.5, None, None, "s1", None),
        ("thumbs", 1, None, "good", None, "1+1?"),
        ("tone", None, "curt", None, None, "1+1?"),
    ]


def test_langfuses_traces_table_has_scores_as_columns(tmp_path):
    import_files(
        lines(tmp_path / "a", [TRACE | {"tags": ["a"], "answer_relevance": [0.5, 1]}]), "--agent", "mine"
    )
    assert rows("select agent_id, s.name, value from scores s join traces using (trace_id) order by 3") == [
        ("mine", "answer_relevance", 0.5),
        ("mine", "answer_relevance", 1),
    ]


def test_a_langfuse_trace_that_came_as_otlp_is_read_by_its_own_dialect(tmp_path):
    state = '{"init_state": {"is_running": false}, "start_event": "Start()"}'
    sent = {"attributes": {"openinference.span.kind": "CHAIN", "input.value": state}}
    sent["scope"] = {"name": "openinference.instrumentation.llama_index"}
    root = STEP | {"name": "FunctionAgent.run", "input": state, "metadata": json.dumps(sent)}
    document = {
        "trace": TRACE | {"input": json.dumps(state)},
        "observations": [root, CALL | {"input": "1+1?"}],
    }
    import_files(lines(tmp_path / "a", [document]))
    assert rows("select agent_id, session_id, input, complete from traces") == [
        ("support", "s1", "1+1?", True)
    ]


def test_a_real_langfuse_download(shared_data):
    import_files(shared_data / "peer-files" / "langfuse-export-pydantic-ai-gemini.json")
    assert rows(
        "select input[:12], output ->> 'answer', model, llm_calls, input_tokens, output_tokens, "
        "cost_usd from traces"
    ) == [("what is 1+1?", "2", "gemini-2.5-flash", 1, 40, 159, 0.0004095)]


@pytest.mark.parametrize("whose", [("--user", "u1"), ("--session", "s1"), ("--older-than", "1s")])
def test_scores_are_exported_and_pruned_with_what_they_are_about(either_way, tmp_path, whose):
    other = TRACE | {
        "id": "other",
        "userId": "u2",
        "sessionId": "s2",
        "timestamp": "2200-01-01",
        "scores": [],
    }
    other["scores"] = [SCORES[0] | {"id": "d", "traceId": "other", "comment": "theirs"}]
    import_files(*LANGFUSE["api"](tmp_path), lines(tmp_path / "b", [other]))
    command("export", tmp_path / "u1.parquet", "--table", "scores", "--where", "user_id = 'u1'")
    assert sorted(pq.read_table(tmp_path / "u1.parquet")["name"].to_pylist()) == ["csat", "thumbs", "tone"]
    command("prune", *whose)
    assert column("select comment from scores") == ["theirs"]


def call(name, call_id):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": '{"id": 7}'}}


OPENAI = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Où est 7?"},
    {"role": "assistant", "content": None, "tool_calls": [call("status", "a"), call("eta", "b")]},
    {"role": "tool", "tool_call_id": "b", "content": "Friday"},
    {"role": "tool", "tool_call_id": "a", "content": "shipped"},
    {"role": "assistant", "content": "On Friday."},
    {"role": "user", "content": [{"type": "text", "text": "Thanks"}]},
    {"role": "assistant", "content": "Welcome."},
]
ANTHROPIC = [
    *OPENAI[:2],
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": n, "name": n, "input": {"id": 7}} for n in ("status", "eta")],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": n, "content": c}
            for n, c in (("eta", "Friday"), ("status", "shipped"))
        ],
    },
    *OPENAI[5:],
]


@pytest.mark.parametrize("messages", [OPENAI, ANTHROPIC])
def test_a_chat_transcript_is_a_session(tmp_path, messages):
    chat = {
        "log": {"turns": messages},
        "task_id": 4,
        "user_id": "u",
        "model": "gpt-4o",
        "reward": 0.0,
        "timestamp": 1790000000,
    }
    import_files(
        lines(tmp_path / "a", [chat]),
        "--agent",
        "shop",
        "--field",
        "messages=log.turns",
        "--field",
        "outcome=reward",
    )
    assert rows(
        "select agent_id, agent_version, user_id, case_id, turns, outcome, llm_calls, "
        "epoch(start_time) from sessions"
    ) == [("shop", "gpt-4o", "u", "4", 2, False, 3, 1790000000)]
    (first, spans), (second, _) = traces_as_rules_see_them()
    assert (first.input, first.output, second.input, second.output) == (
        "Où est 7?",
        "On Friday.",
        "Thanks",
        "Welcome.",
    )
    assert [(s.tool_name, s.tool_arguments, s.output) for s in spans if s.kind == "tool"] == [
        ("eta", {"id": 7}, "Friday"),
        ("status", {"id": 7}, "shipped"),
    ]
    assert spans[1].input_messages[0].text == "Be kind."


def test_the_reply_to_an_empty_message_is_kept(tmp_path):
    import_files(lines(tmp_path / "a", [{"messages": [{"role": "user", "content": ""}, OPENAI[-1]]}]))
    assert rows("select input, output from traces") == [(None, "Welcome.")]


def test_a_transcript_has_no_duration_for_a_limit_to_pass_on(tmp_path):
    chats = [{"messages": OPENAI, "version": v, "task_id": n} for v in ("v1", "v2") for n in range(40)]
    import_files(lines(tmp_path / "a", chats))
    assert column("select distinct duration_ms from traces") == [0]
    rules = [st.rules.MaxLatency(5), {"name": "any", "sql": "true"}]
    a, b = (st.evals.run(agent_version=version, rules=rules) for version in ("v1", "v2"))
    assert st.evals.summary(a).per_rule[0].unscored == 80
    [guard] = st.evals.compare(a, b, guards=["mean<=2s"]).guards
    assert (guard.status, guard.reason) == ("undecided", "no trace of v2 has its duration")


def test_chats_that_are_alike_are_all_kept_and_a_second_import_adds_only_new_ones(tmp_path):
    share_gpt = {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]}
    import_files(lines(tmp_path / "a", [{"messages": OPENAI}] * 2))
    import_files(lines(tmp_path / "a", [share_gpt, *[{"messages": OPENAI}] * 2]))
    assert sorted(column("select output from sessions")) == ["Hello", "Welcome.", "Welcome."]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ({"dialog": OPENAI}, [], "--field messages=KEY"),
        ({"messages": [{"role": "Maria", "content": "Hi"}]}, [], "the role 'Maria'"),
        ({"messages": OPENAI, "timestamp": "03/04/2026"}, [], "'03/04/2026' is not a time"),
        ({"messages": OPENAI, "outcome": "meh"}, [], "the outcome 'meh'"),
        ({"messages": OPENAI}, ["--field", "reward=r"], "it sets messages, agent"),
        ({"messages": OPENAI}, ["--field", "outcome=rewrad"], "has the key 'rewrad'"),
        (json.dumps({"messages": OPENAI}, ensure_ascii=False).encode("cp1252"), [], "save it as UTF-8"),
        (b"ID;Trace ID;Type;Start Time;Total Cost\na;t;SPAN;2026-01-01;0,42", [], "the cost '0,42'"),
        ({"eval": {"task": "t", "model": "m"}}, [], "holds no samples"),
        ((LOGS / "orders.eval").read_bytes()[:-99], [], "damaged ZIP"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_is_explained(tmp_path, content, options, message):
    (tmp_path / "a").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    result = command("import", tmp_path / "a", *options)
    assert result.exit_code == 2 and message in result.output


def test_a_rating_is_not_taken_for_an_outcome(tmp_path):
    (tmp_path / "a").write_text("\n".join(json.dumps({"messages": OPENAI, "stars": n}) for n in (1, 5)))
    result = command("import", tmp_path / "a", "--field", "outcome=stars")
    assert result.exit_code == 2 and "The outcome 5 is above 1" in result.output
    assert st.sql("select * from traces").num_rows == 0


def test_inspect_logs_are_runs_that_can_be_compared(either_way, tmp_path):
    worse = json.loads(gzip.decompress((LOGS / "orders.json.gz").read_bytes()))
    better = json.loads(json.dumps(worse))
    better["eval"]["eval_id"] = "better"
    for log, passed in (worse, "I"), (better, "C"):
        sample = log["samples"][0]
        log["samples"] = [
            sample | {"id": n, "scores": {"includes": {"value": passed}, "words": {"value": 12}}}
            for n in range(20)
        ]
    output = import_files(LOGS / "orders.eval", LOGS / "orders.eval").output
    [run] = set(re.findall(r"Run (\w+)", output))
    assert rows(
        "select case_id, rule_name, count(*), sum(passed::int) from verdicts where rule_name = "
        "'includes' group by all order by all"
    ) == [
        ("1", "includes", 2, 2),
        ("2", "includes", 2, 0),
    ]
    assert set(
        rows(
            "select agent_id, agent_version, purpose, input[:14], output, tools[1], llm_calls, "
            "input_tokens, cache_read_tokens, output_tokens from traces"
        )
    ) == {
        (
            "orders",
            "openai/gpt-4o-mini",
            "trial",
            "Where is order",
            "Order 1042 has shipped.",
            "order_status",
            2,
            2000,
            1200,
            100,
        )
    }
    assert value("select count(*) from spans where input like '%attachment://%'") == 0
    output = import_files(lines(tmp_path / "a", [better]), lines(tmp_path / "b", [worse])).output
    assert command("compare", *re.findall(r"Run (\w+)", output)).exit_code == 1
    assert (
        run not in output and value("select count(*) from scores where name = 'words' and value = 12") == 40
    )


def test_an_older_inspect_log(shared_data):
    import_files(shared_data / "peer-files" / "inspect-log.json")
    assert rows(
        "select t.agent_version, input[:16], output, input_tokens, cost_usd, rule_name, passed from "
        "traces t join verdicts using (trace_id)"
    ) == [("ollama/gemma3", "Is the following", "Yes\n", 66, None, "match", True)]


CALL_PART = {"type": "tool-find", "toolCallId": "1", "state": "output-available", "input": {}, "output": "x"}


@pytest.mark.parametrize(
    "steps",
    [
        [{"from": "function_call", "value": '{"name": "find"}'}, {"from": "observation", "value": "x"}],
        [{"role": "assistant", "parts": [CALL_PART]}],
    ],
)
def test_chats_with_other_roles_and_tool_calls(tmp_path, steps):
    messages = [{"role": "Customer", "content": "Where?"}, *steps, {"role": "agent", "content": "Here."}]
    import_files(lines(tmp_path / "chats.jsonl", [{"messages": messages}]))
    assert rows("select input, output, tools from traces") == [("Where?", "Here.", ["find"])]
    assert column("select output from spans where kind = 'tool'") == ["x"]


@pytest.mark.parametrize(("lengths", "stored"), [([1, 2, 3], "012"), ([3, 2, 1], "012"), ([1, 1], "00")])
def test_history_that_each_line_of_a_session_repeats_is_stored_once(tmp_path, lengths, stored):
    history = [{"role": role, "content": str(n)} for n in range(3) for role in ("user", "assistant")]
    log = [{"session_id": "s", "messages": history[: 2 * length]} for length in lengths]
    import_files(lines(tmp_path / "log.jsonl", log))
    assert column("select input from traces order by input") == list(stored)


def test_a_langfuse_trace_without_its_observations_keeps_its_cost(tmp_path):
    import_files(lines(tmp_path / "traces.jsonl", [TRACE | {"totalCost": 0.42}]))
    assert rows("select cost_usd, input_tokens from traces") == [(0.42, None)]
    import_files(lines(tmp_path / "observations.jsonl", [CALL, STEP]))
    assert rows("select cost_usd, input_tokens from traces") == [(0.42, 40)]
