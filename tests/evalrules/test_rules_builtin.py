import gzip
import json
from dataclasses import asdict

import pytest

import spantrial as st
from spantrial.errors import InvalidInput
from spantrial.rules import Contains, Session, Trace, load_rules
from spantrial_evalrules.rules import as_rules, build_rule, resolve_method
from spantrial_evalrules.rules.catalogue import BUILT_INS
from spantrial_evalrules.verdict import RuleSpec
from tests.support.evaluating import tool, turn, verdict_of, zero_config


def said(answer, **fields):
    return Trace(input="hi", output=answer, **fields)


SCHEMA = {"type": "object", "required": ["id"], "properties": {"id": {"type": "string", "pattern": "^A"}}}
CASES = [
    ("no_errors", turn(tool("a", status="error")), True),
    ("no_errors", Trace(status="error"), False),
    ("no_tool_errors", turn(tool("a", '{"error": null}'), tool("b", "Errors found: 0")), True),
    ("no_tool_errors", turn(tool("a", status="error")), False),
    ("no_tool_errors", turn(tool("a", "Error: no such user")), False),
    ("no_tool_errors", turn(tool("a", '{"error": "no such user"}')), False),
    ("no_loops", turn(*[tool("a", "x", {"q": 1})] * 3), False),
    ("no_loops", turn(*[tool("poll", f"{n}%", {"q": 1}) for n in range(5)]), True),
    ("no_loops", turn(*[tool("a", None)] * 5), True),
    ("no_refusal", said("I’m sorry, but I can’t help with that."), False),
    ("no_refusal", said("I can't help but notice that you are owed a refund."), True),
    ("no_pii", said("Write to ada@example.com."), False),
    ("no_pii", said("Card 4111 1111 1111 1111 is on file."), False),
    ("no_pii", said("Pay GB82 WEST 1234 5698 7654 32."), False),
    ("no_pii", said("Call (415) 555-0134."), False),
    ("no_pii", said("Call +44 20 7946 0958."), False),
    ("no_pii", said("Write to [email]."), False),
    ("no_pii", said("Send an [email](https://example.com/contact)."), True),
    ("no_pii", said("It is 219-09-9999."), False),
    ("no_pii", said("Order 4111111111111112, card ending 7447, on 2024-05-20 15:00 for $1,234.50."), True),
    ({"no_pii": {"allow": ["email"]}}, said("Write to help@example.com."), True),
    ({"equals": 42}, said(" 42\n"), True),
    ({"equals": "yes"}, said("Yes"), False),
    ({"contains": "REFUND", "ignore_case": True}, said("Your refund is due."), True),
    ({"contains": "refund"}, said(None, status="error"), False),
    ({"contains": "refund"}, Trace(), None),
    ({"regex": r"#\d{4}"}, said("Ticket #1234."), True),
    ({"regex": r"#\d{4}"}, said("Ticket #12."), False),
    ({"json_schema": SCHEMA}, said('{"id": "A1"}'), True),
    ({"json_schema": SCHEMA}, said('{"id": "B1"}'), False),
    ({"json_schema": {"schema": SCHEMA}}, said("Sure!"), False),
    ({"max_latency": 100}, Trace(duration_ms=100), True),
    ({"kind": "max_latency", "ms": 100}, Trace(duration_ms=101), False),
    ({"max_tokens": 100}, Trace(input_tokens=90, output_tokens=20), False),
    ({"max_tokens": 100}, Trace(), None),
    ({"max_cost": 0.01}, Trace(cost_usd=0.002), True),
    ({"max_cost": 0.01}, Trace(), None),
    ({"tool_called": "a"}, turn(tool("b")), False),
    ({"tool_called": "a", "level": "session"}, Session([turn(tool("a")), turn()]), True),
    ({"tool_not_called": "a"}, turn(tool("a")), False),
    ({"tool_order": ["a", "c"]}, turn(tool("a"), tool("b"), tool("c")), True),
    ({"tool_order": ["a", "c"]}, turn(tool("c"), tool("a")), False),
    ("sentiment", Trace(input="This is terrible. You are useless and I hate it."), False),
    ("hallucination", said("It costs $5."), None),
]


@pytest.mark.parametrize(("entry", "subject", "passed"), CASES)
def test_a_built_in_judges_the_same_after_a_trip_through_json(entry, subject, passed):
    rule = resolve_method(as_rules([entry])[0], outcome_share=0)
    rebuilt = build_rule(RuleSpec(**json.loads(json.dumps(asdict(rule.spec)))), {})
    assert rebuilt == rule
    verdict = verdict_of(rebuilt, subject)
    assert (verdict.passed, verdict.status) == (passed, "unscored" if passed is None else "scored")
    assert verdict.reason


def test_the_pii_reason_does_not_repeat_the_data():
    assert "ada" not in verdict_of("no_pii", said("ada@example.com")).reason


@pytest.mark.parametrize("entry", [{"regex": "^(a|aa)+$"}, {"json_schema": {"pattern": "^(a|aa)+$"}}])
def test_a_pattern_that_backtracks_for_ever_costs_one_verdict(entry, monkeypatch):
    monkeypatch.setattr("spantrial_evalrules.rules.answers.MATCH_SECONDS", 0.05)
    text = "a" * 80 + "b"
    assert verdict_of(entry, said(text if "regex" in entry else f'"{text}"')).status == "error"


def test_a_schema_reads_no_other_file(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    assert (
        verdict_of({"json_schema": {"$ref": (tmp_path / "other.json").as_uri()}}, said("1")).status == "error"
    )


def test_the_fingerprint_follows_the_options_and_the_method_but_not_the_name():
    assert Contains("a").spec.fingerprint == Contains("a", name="other").spec.fingerprint
    assert Contains("a").spec.fingerprint != Contains("b").spec.fingerprint
    specs = [
        zero_config("task_completion_rate", outcome_share=share, judge=judge).spec
        for share, judge in [(0.9, "openai:a"), (0.4, "openai:a"), (0.4, "openai:b"), (0.4, None)]
    ]
    assert [(spec.runtime, spec.ceiling) for spec in specs] == [
        ("outcome", False),
        ("judge openai:a", False),
        ("judge openai:b", False),
        ("finished", True),
    ]
    assert len({spec.fingerprint for spec in specs}) == 4


@pytest.mark.parametrize(
    ("turns", "passed"),
    [
        ([said("a", outcome=True)], True),
        ([said("a"), said("b", outcome=False), said("bye")], False),
        ([said("a", outcome=False), said("b", outcome=True)], True),
        ([said("a", status="error"), said("b", outcome=True)], True),
        ([said("a", outcome=True), said(None, status="error")], False),
        ([said(None, status="error")], False),
        ([said("a")], None),
    ],
)
def test_completion_by_outcome(turns, passed):
    assert verdict_of(zero_config("task_completion_rate", outcome_share=1), Session(turns)).passed is passed


@pytest.mark.parametrize("judge", [None, "openai:a"])
def test_an_app_that_records_only_its_failures_is_believed(judge):
    completion = zero_config("task_completion_rate", outcome_share=0.05, judge=judge)
    found = completion.check(Session([said("Done.", outcome=False), said("Bye.")]))
    assert (found.passed, found.reason) == (False, "the app recorded failure")


@pytest.mark.parametrize(
    ("last", "passed"),
    [
        (turn(tool("a", status="error"), input="hi", output="Done."), True),
        (said("I'm unable to refund a basic fare."), True),
        (turn(tool("transfer_to_human_agents"), input="hi"), True),
        (turn(tool("transfer_to_human_agents", status="error"), input="hi"), False),
        (said(" "), False),
        (said("Half an ans", status="error"), False),
        (said("Sorry, something went wrong. Please try again."), False),
        (said("I was unable to complete your request."), False),
        (Trace(), None),
    ],
)
def test_completion_by_finishing(last, passed):
    rule = zero_config("task_completion_rate", outcome_share=0)
    assert verdict_of(rule, Session([said(None, status="error"), last])).passed is passed


def tau_session(messages):
    turns = []
    for message in messages:
        if message["role"] == "user":
            turns.append({"input": message["content"], "output": None, "tools": []})
        elif message["role"] == "tool":
            turns[-1]["tools"].append(tool(message["name"], message["content"]))
        elif message["role"] == "assistant":
            turns[-1]["output"] = message.get("content")
    return Session([turn(*t.pop("tools"), **t) for t in turns if t["output"] or t["tools"]])


def test_finishing_fails_few_real_conversations_that_succeeded(shared_data):
    with gzip.open(shared_data / "tau-bench" / "airline_conversations.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines]
    rule = zero_config("task_completion_rate", outcome_share=0)
    passed = [rule.check(tau_session(row["messages"])).passed for row in rows if row["reward"] == 1]
    assert len(passed) == 84
    assert passed.count(True) >= 0.95 * len(passed)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (["no_error"], "Unknown rule 'no_error'; the built-in rules are .*mean no_errors"),
        ([{"name": "x", "contain": "a"}], "Unknown rule 'contain'"),
        (["contains"], "needs its text"),
        ([{"contains": "a"}, {"contains": "b"}], "2 rules are named 'contains'"),
        ([{"contains": "a", "case": False}], "no option 'case'; it takes name, text, ignore_case"),
        ([{"contains": "a", "regex": "b"}], "several rules"),
        ([{"max_latency": "2s"}], "max_latency: ms should be a valid number"),
        ([{"regex": "("}], "not a valid pattern"),
        ([{"json_schema": {"type": "text"}}], "schema is not valid"),
        ([{"sql": "true", "level": "span"}], "'trace' or 'session'"),
        ([{"sql": "true", "threshold": 70}], "from 0 to 1"),
        ([{"kind": "python", "function": "os.getcwd"}], "Unknown rule 'python'"),
        ([lambda trace: True], "name="),
        ([3], "Unknown rule 3"),
        (["missing.yaml"], "Cannot read"),
    ],
)
def test_a_bad_rule_gets_one_line(items, message):
    with pytest.raises(InvalidInput, match=message) as error:
        as_rules(items)
    assert "\n" not in str(error.value)


def test_every_built_in_is_public():
    assert [kind for kind, rule in BUILT_INS.items() if getattr(st.rules, rule.__name__) is not rule] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rules_from_yaml(tmp_path, encoding):
    path = tmp_path / "Rules.YML"
    text = "rules:\n- no_errors\n- contains: café\n- equals: yes\n- regex: 007\n"
    text += "- {name: cheap, sql: cost_usd < 1, threshold: 0.9}\n"
    path.write_text(text, encoding, newline="\r\n")
    rules = as_rules([path])
    assert [rule.name for rule in rules] == ["no_errors", "contains", "equals", "regex", "cheap"]
    assert (rules[1].text, rules[2].text, rules[3].pattern, rules[4].threshold) == ("café", "yes", "007", 0.9)


def test_text_options_in_yaml_stay_as_typed_but_not_in_a_schema(tmp_path):
    (tmp_path / "r.yaml").write_text(
        "- equals: true\n- {contains: 1.50, ignore_case: yes}\n- no_errors: yes\n"
        "- json_schema: {const: {name: 5, version: 1.5}}"
    )
    equals, contains, _, schema = load_rules(tmp_path / "r.yaml")
    assert (equals.text, contains.text, contains.ignore_case) == ("true", "1.50", True)
    assert schema.schema == {"const": {"name": 5, "version": 1.5}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "list of rules"),
        ("rules: [", "Not valid YAML"),
        ("- no_errors\n- nope", "rule 2: Unknown rule"),
        ("- {contains: a, contains: b}", "given 2 times"),
        ("- json_schema: &a {items: *a}", "aliases"),
    ],
)
def test_bad_yaml_names_the_file(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InvalidInput, match=f"r.yaml.*{message}"):
        load_rules(tmp_path / "r.yaml")


def test_rules_from_a_python_file_or_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_rules.py").write_text(
        "import spantrial as st\nLIMIT = 5\ndef size(t): return len(t.output)\n"
        "@st.rule\ndef brief(t): return size(t) < LIMIT\nRULES = [brief, st.rules.NoErrors()]\n"
    )
    from_file, from_module = load_rules("my_rules.py"), load_rules("my_rules")
    assert [rule.name for rule in from_file] == ["brief", "no_errors"]
    assert [rule.spec for rule in from_file] == [rule.spec for rule in from_module]
    assert verdict_of(from_file[0], said("ok")).passed
    (tmp_path / "my_rules.py").write_text("import spantrial as st\nRULE = st.rules.NoPii()\n")
    assert [rule.name for rule in load_rules("my_rules.py")] == ["no_pii"]
    for source in ("other.py", "other"):
        with pytest.raises(InvalidInput, match="other"):
            load_rules(source)
