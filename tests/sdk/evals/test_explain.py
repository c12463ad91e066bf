"""st.evals.explain and `spantrial explain`, on traces that went through the SDK and the store."""

import asyncio
import json
from dataclasses import replace

import pytest
import urllib3

import spantrial as st
from testkit.shop_traffic import evaluated, record, shop
from tests.support.judge_server import judge_server
from tests.support.monitors import AGENT, now
from tests.support.otlp import agent_trace, score
from tests.support.pages import Site
from tests.support.store import command, store_spans

GIFT_CARDS = 'requests that say "gift card"'


def canary(size=300):
    """v2 refunds gift cards as store credit. Returns each side's conversations by trace id."""
    sides = shop(size, 1), shop(size, 2, "argument", how_often=1)
    prompts = "Help the shop's customers.", "Help the shop's customers. Prefer store credit."
    return [
        dict(zip(record(chats, version, prompt=prompt), chats, strict=True))
        for chats, version, prompt in zip(sides, ("v1", "v2"), prompts, strict=True)
    ]


def test_it_says_where_why_and_what_was_edited(either_way):
    a, b = canary()
    found = st.evals.explain(evaluated("v1"), evaluated("v2"))

    group, behaviour = found.slices
    a_own, b_own = ({i: chat for i, chat in side.items() if chat.kind == "voucher"} for side in (a, b))
    assert (group.kind, group.label) == ("request", GIFT_CARDS)
    assert (set(group.a_trace_ids), set(group.b_trace_ids)) == (set(a_own), set(b_own))
    assert set(group.trace_ids) == {*a_own, *b_own}
    assert group.b_rate == pytest.approx(sum(chat.passed for chat in b_own.values()) / len(b_own), abs=0.02)
    assert group.ci_lower < group.delta < group.ci_upper < -0.3
    assert group.share == pytest.approx(group.traffic_share * group.delta / found.overall.delta)
    assert group.p_adjusted < 0.001
    assert {(each.side, each.passed) for each in group.examples} == {("a", True), ("b", False)}
    assert all((a | b)[each.trace_id].request == each.request for each in group.examples)
    assert group.behaviours[0].label == behaviour.label == "calls refund with method=store_credit"
    assert behaviour.kind == "behaviour"
    assert "{+ Prefer store credit.+}" in str(found)
    assert "associations, not proof of cause" in str(found)


def test_the_request_is_the_opening_one_and_what_the_agent_sets_marks_no_group():
    st.init(agent_name="shop", instrument=False)
    for number in range(120):
        version, about = f"v{number % 2 + 1}", ("voucher", "parcel", "invoice")[number % 3]
        failed = version == "v2" and about == "voucher"
        with st.using(agent_version=version), st.conversation(number):
            for message in "Hello!", f"about my {about}", "useless robot" if failed else "thanks":
                attributes = {"escalated": failed, "final_result": "Sorry" if failed else "Done"}
                with st.span("shop", "agent", input=message, attributes=attributes):
                    st.outcome(not failed)
    found = st.evals.explain(evaluated("v1"), evaluated("v2"))

    [group] = [each for each in found.slices if each.kind == "request"]
    assert "voucher" in group.label
    assert (group.a_rate, group.b_rate, len(group.b_trace_ids)) == (1, 0, 60)
    assert {each.request for each in group.examples} == {"about my voucher"}
    assert "has the attribute escalated=true" in [each.label for each in found.slices]
    assert "final_result" not in str(found)  # pydantic-ai's copy of the answer


def test_a_group_that_took_options_to_find_can_be_saved(tmp_path):
    st.init(agent_name="shop", instrument=False)
    for number in range(120):
        version, about = f"v{number % 2 + 1}", ("voucher", "parcel", "invoice")[number % 3]
        amount = {"description": "In cents." if version == "v1" else "In euros."}
        tool = {
            "name": "refund",
            "description": "Pay back.",
            "parameters": {"properties": {"amount": amount}},
        }
        offered = {"gen_ai.tool.definitions": json.dumps([tool])}
        with st.using(agent_version=version), st.span("shop", "agent", input=f"{about} {number}"):
            st.outcome(False)
            with st.span("chat", "llm", attributes=offered) as call:
                call.set_usage(
                    input_tokens=900 if (version, about) == ("v2", "voucher") else 100, output_tokens=5
                )
    [edit] = st.evals.explain(evaluated("v1"), evaluated("v2")).edits
    assert (edit.name, edit.a, edit.b) == ("description of refund's amount", "In cents.", "In euros.")

    save = "tasks", "v2", tmp_path / "tasks.yaml", "--group", 1, "--against", "v1"
    with pytest.raises(st.errors.NotFound, match="no group 1"):
        command(*save)
    assert "--found-with: No such option" in command(*save, "--found-with", "--metre tokens").stderr
    assert 'Group 1: requests that say "voucher"' in command(*save, "--found-with", "--metric tokens").stderr
    assert len(st.EvalSet.load(tmp_path / "tasks.yaml")) == 20


def test_a_tag_marks_a_group():
    broken = [replace(chat, passed=chat.passed and chat.tags["plan"] != "pro") for chat in shop(200, 2)]
    record(shop(200, 1), "v1")
    record(broken, "v2")
    [group] = st.evals.explain(evaluated("v1"), evaluated("v2")).slices
    assert (group.label, group.b_rate) == ("requests with plan=pro", 0)


def test_a_printed_comparison_reads_attributes_only_among_few_traces(monkeypatch):
    st.init(agent_name="shop", instrument=False)
    for number in range(400):
        version, region = f"v{number % 2 + 1}", ("north", "south", "east", "west", "isles")[number % 5]
        given = {"input": f"order {number}", "attributes": {"region": region}}
        with st.using(agent_version=version), st.span("shop", "agent", **given):
            st.outcome((version, region) != ("v2", "isles"))
    runs = evaluated("v1"), evaluated("v2")
    assert "region=isles" in str(st.evals.compare(*runs))

    monkeypatch.setattr("spantrial_evalrules.explain.search.TRACES_SCANNED_BRIEFLY", 399)
    assert "region=isles" not in str(st.evals.compare(*runs))
    assert "region=isles" in str(st.evals.explain(*runs))


def test_a_monitor_a_comparison_and_one_run_are_explained_too():
    st.evals.attach("shop", zero_configs=["task_completion_rate"], trigger_mode="on_trace_end")
    canary(500)
    assert st.evals.explain("shop").slices[0].label == GIFT_CARDS
    a, b = evaluated("v1"), evaluated("v2")
    assert st.evals.explain(st.evals.compare(a, b)).slices[0].label == GIFT_CARDS

    alone = st.evals.explain(b)
    assert alone.failure_rate == pytest.approx(1 - st.evals.summary(b).per_rule[0].pass_rate)
    assert [each.label for each in alone.slices[:2]] == [GIFT_CARDS, "calls refund with method=store_credit"]
    assert alone.slices[0].b_rate > 0.3 > alone.slices[0].a_rate


def test_trials_files_are_explained_from_their_stored_traces(tmp_path):
    @st.tool
    def refund(method):
        return "ok"

    def agent(broken):
        def answer(request):
            wrong = broken and "gift" in request
            refund("store_credit" if wrong else "original")
            return "no" if wrong else "yes"

        return answer

    chats = [chat for chat in shop(400, 1) if chat.kind in ("voucher", "refund")][:80]
    tasks = st.EvalSet(
        name="shop", tasks=[st.Task(task_id=f"t{n}", input_data=c.request) for n, c in enumerate(chats)]
    )
    for version in "v1", "v2":
        st.init(agent_name="shop", agent_version=version, instrument=False)
        runner = st.EvaluationRunner(agent(version == "v2"), [st.rules.Contains("yes")])
        asyncio.run(runner.run(tasks)).save(tmp_path / f"{version}.json")

    found = st.evals.explain(tmp_path / "v1.json", tmp_path / "v2.json")
    assert (found.unit, found.notes) == ("task", [])
    assert [each.label for each in found.slices] == [GIFT_CARDS, "calls refund with method=store_credit"]
    assert (found.slices[0].a_rate, found.slices[0].b_rate) == (1, 0)


def test_users_text_stays_text_in_every_format(tmp_path):
    hostile = " <script>x</script> \x1b[2J [a](b) @all"
    for version, fault in ("v1", None), ("v2", "argument"):
        chats = shop(250, version, fault, how_often=1)
        record(
            [replace(c, request=hostile + c.request, answer=hostile) for c in chats],
            version,
            prompt=version + hostile,
        )
        evaluated(version)
    done = command("explain", "v1", "v2", "--format", "markdown", "--output", tmp_path / "report.html")
    page, found = (tmp_path / "report.html").read_text(), st.evals.explain("v1", "v2")

    assert done.exit_code == 0, done.stderr
    assert r"\<script\>x\</script\> \\x1b\[2J \[a\](b) @&#8203;all" in done.stdout
    assert "&lt;script&gt;" in page and "<script" not in page
    assert "\x1b" not in str(found)
    assert json.loads(json.dumps(found.to_dict()))["slices"][0]["examples"][0]["request"].startswith(hostile)


def test_with_nothing_to_explain_it_says_why():
    record(shop(3, 1, failing=0), "v1")
    run = evaluated("v1")
    assert "no rule has both failures and passes" in str(st.evals.explain(run))
    assert "a trace is no evidence about itself" in str(st.evals.explain(run, run))
    with pytest.raises(st.errors.NotFound, match="no rule or grader 'polite'"):
        st.evals.explain(run, rule="polite")
    with pytest.raises(st.errors.NotFound, match="no run 'v9'"):
        st.evals.explain("v9")


def test_a_gain_does_not_hide_a_worse_group_on_any_page_or_over_http(collector):
    st.evals.attach("shop", zero_configs=["task_completion_rate"], trigger_mode="on_trace_end")
    record(shop(400, 1, failing=0.35), "v1")
    chats = [replace(chat, passed=chat.kind != "voucher") for chat in shop(400, 2)]
    broken = {trace_id for trace_id, chat in zip(record(chats, "v2"), chats, strict=True) if not chat.passed}
    comparison = st.evals.compare(evaluated("v1"), evaluated("v2"))
    assert comparison.verdict == "improvement"
    assert f"v2 is worse for {GIFT_CARDS}" in str(comparison)

    sent = urllib3.request("POST", f"{collector.url}/api/v1/explain", json={"a": "v1", "b": "v2"}, timeout=60)
    assert set(sent.json()["slices"][0]["b_trace_ids"]) == broken
    site = Site(collector.url)
    pages = site.get("/compare", a="v1", b="v2"), site.get("/agent", id="shop"), site.get("/explain", id="v2")
    for page in pages:
        assert GIFT_CARDS in page.text
        group = site.get(page.links("/slice")[0])
        assert len(broken & {link.rpartition("=")[2] for link in group.links("/trace?")}) >= 25
        assert "--group 1" in group.text


def test_sessions_whose_scores_are_yet_to_come_are_left_out():
    spans, hour = [], 3_600
    for n in range(600):
        version, about, ago = f"v{n % 2 + 1}", ("voucher", "parcel", "invoice")[n % 3], n * hour / 12 + 60
        start = now() - ago
        spans += agent_trace(n + 1, version=version, session=str(n), input=f"{about} {n}", start=start)[-1:]
        if version == "v2" and about == "voucher" and ago > 20 * hour:
            spans.append(score("reopened", 1, at=start + 20 * hour, session=str(n)))
    store_spans(spans)
    rule = st.rules.Score("reopened", good=False, absent="pass", within="24h")
    a, b = (st.evals.run({"agent_id": AGENT}, agent_version=v, rules=[rule]) for v in ("v1", "v2"))

    found, alone = st.evals.explain(a, b), st.evals.explain(b)
    assert found.overall == st.evals.compare(a, b).per_rule[0].significance
    assert (found.slices[0].b_rate, found.slices[0].b_conversations) == (0, 52)
    assert "leaves out 288 conversations" in str(found)
    assert (alone.failure_rate, alone.too_recent) == (pytest.approx(1 / 3), 144)


def test_only_traffic_that_the_split_placed_is_explained():
    st.init(agent_name="shop", instrument=False)

    def serve(version, number, fails):
        about = ("voucher", "parcel", "invoice")[number % 3]
        with st.span("shop", "agent", input=f"{about} {number}"):
            st.outcome(version != "v2" or about != fails)

    for number in range(240):
        with st.split({"v1": 50, "v2": 50}, key=number // 2) as version:
            serve(version, number, "voucher")
        with st.using(agent_version="v2"):  # staff, who chose v2
            serve("v2", number + 3_000, "parcel")
        with st.using(agent_version="v1"):
            serve("v1", number + 6_000, None)
    found = st.evals.explain(evaluated("v1"), evaluated("v2"))
    [group] = [each for each in found.slices if each.kind == "request"]
    assert (found.unit, group.label) == ("split key", 'requests that say "voucher"')
    assert len(group.trace_ids) == 80


def test_a_judge_names_the_groups_only_when_it_is_given(monkeypatch):
    canary(200)
    a, b = evaluated("v1"), evaluated("v2")
    replies = iter([json.dumps({"message": "Gift card\nrefunds"}), 401, 401])
    with judge_server(lambda transcript: next(replies)) as server:
        monkeypatch.setenv("SPANTRIAL_JUDGE", "openai:m")
        monkeypatch.setenv("SPANTRIAL_JUDGE_BASE_URL", server.url)
        assert (st.evals.explain(a, b).slices[0].label, server.requests) == (GIFT_CARDS, [])
        assert st.evals.explain(a, b, judge="openai:m").slices[0].label == f"Gift card refunds: {GIFT_CARDS}"
        assert "gift card" in server.requests[0]["messages"][-1]["content"]
        refused = command("explain", "v1", "v2", "--judge", "openai:m")
    assert f"[1] {GIFT_CARDS}" in refused.stdout
    assert "left a group unnamed" in refused.stdout


def test_real_failures_of_a_few_tasks_give_hints(shared_data):
    file = shared_data / "tau-bench" / "airline_conversations.jsonl.gz"
    assert command("import", file, "--agent", "airline", "--field", "outcome=reward").exit_code == 0
    found = st.evals.explain(st.evals.run({"agent_id": "airline"}, zero_configs=["task_completion_rate"]))
    assert found.slices == []
    assert "payment amount does not add up" in " ".join(found.slice(1).echoes)
