"""Traffic as production has it, through real traces and the store."""

import itertools
import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import spantrial as st
from spantrial_collector.ingest import attributes as attr
from testkit import simulated_traffic
from testkit.simulated_traffic import DAY, UNTIDY, simulations
from tests.support.judge_server import judge_server, verdict
from tests.support.monitors import AGENT, OUTCOME, Webhook, ended, now, traffic
from tests.support.otlp import span
from tests.support.store import command, store_spans

RIGHT = {"name": "right", "sql": "output <> 'wrong'"}
SHAPES = {shape.name: shape for shape in UNTIDY}
_numbers = iter(range(1, 10**9))


def turn(version, start, *, agent=AGENT, session=None, user=None, input=None, passed=True, **more):
    number = next(_numbers)
    attributes = {
        attr.KIND: "agent",
        attr.ROOT: True,
        attr.AGENT_ID: agent,
        attr.AGENT_VERSION: version,
        attr.CONVERSATION_ID: session,
        attr.USER_ID: user,
        attr.INPUT: input or f"request {number}",
        attr.OUTPUT: "ok" if passed else "wrong",
        attr.OUTCOME: passed,
    }
    return span("agent", attributes | more, trace=number, start=start)


def store(simulated, agent):
    began = now() - 30 * DAY
    columns = (getattr(simulated, name).tolist() for name in ("is_b", "start", "session", "user", "value"))
    store_spans(
        turn(
            f"v{1 + is_b}",
            began + start,
            agent=agent,
            session=str(session),
            user=(user and str(user)) or None,
            passed=bool(value),
        )
        for is_b, start, session, user, value in zip(*columns, strict=True)
    )


def compared(agent=AGENT, rules=(RIGHT,), **options):
    runs = [st.evals.run({"agent_id": agent}, agent_version=version, rules=rules) for version in ("v1", "v2")]
    return st.evals.compare(*runs, **options)


@pytest.mark.parametrize(
    ("name", "drop", "says"),
    [
        ("heavy users, 120", 0, "The unit is the user"),
        ("days differ by 5, 8 then 1", 0, "how much periods differed over 8 days of v1"),
        ("ramp, traffic gets harder", 0, "within the periods in which both ran"),
        ("ramp, traffic gets easier", 0.12, "in which they met different traffic"),
        ("3 harmless turns more", 0.15, "passes if all its turns do"),
    ],
)
def test_stored_traffic_gets_the_verdict_of_its_arrays(collector, name, drop, says):
    verdicts = Counter()
    for number, simulated in enumerate(simulations(SHAPES[name], drop, 3)):
        store(simulated, f"agent-{number}")
        found, expected = compared(f"agent-{number}"), simulated_traffic.significance(simulated)
        assert (found.verdict, found.ci_lower) == (
            expected.verdict,
            pytest.approx(expected.ci_lower, abs=1e-4),
        )
        assert says in str(found)
        verdicts[found.verdict] += 1
    assert verdicts["regression"] == 3 if drop else verdicts["regression"] + verdicts["improvement"] <= 1


@pytest.mark.parametrize("shape", UNTIDY[::3], ids=lambda shape: shape.name)
def test_false_alarms_and_false_passes_are_rare(shape):
    found = [
        [simulated_traffic.significance(t).verdict for t in simulations(shape, drop, 60)]
        for drop in (0, 0.03)
    ]
    # More than 8 in 60 would happen to a true rate of 5% less than 3 times in 1,000.
    assert sum(verdict in ("regression", "improvement") for verdict in found[0]) <= 8
    assert (
        sum(verdict not in ("regression", "inconclusive", "insufficient_evidence") for verdict in found[1])
        <= 8
    )


@pytest.mark.parametrize(
    "name", ["ramp 5, 25, 50%, steady", "independent turns, 95% of 420", "heavy users, split by session"]
)
def test_a_real_drop_is_found(name):
    found = [
        simulated_traffic.significance(t).verdict for t in simulations(SHAPES[name], SHAPES[name].drop, 40)
    ]
    assert found.count("regression") >= 36


def test_200_looks_at_a_ramp_raise_few_false_alarms():
    shape = replace(SHAPES["ramp, traffic gets harder"], per_day=400)
    looks = map(simulated_traffic.verdicts_over_looks, simulations(shape, 0, 25))
    assert sum(bool(found & {"regression", "improvement"}) for found in looks) <= 3


def test_one_id_for_all_guests_is_not_one_unit():
    store_spans(
        turn(version, n, user="guest", passed=n % fails > 0)
        for version, fails in (("v1", 10), ("v2", 2))
        for n in range(200)
    )
    found = compared()
    assert (found.verdict, found.per_rule[0].significance.unit) == ("regression", "conversation")


def test_a_user_who_is_named_in_a_later_turn_is_the_unit():
    store_spans(
        turn(version, 10 * n + step, session=str(n), user=f"{version}-{n % 3}" if step else None)
        for version in ("v1", "v2")
        for n in range(60)
        for step in (0, 1)
    )
    assert "a verdict needs 6 users a side, and there are 3 and 3" in str(compared())


def test_a_short_history_is_reported():
    store_spans(turn(version, start + n) for version, start in (("v1", 0), ("v2", 500)) for n in range(300))
    assert "the history of v1 is too short to show how much periods differ" in str(compared())


def test_sessions_that_end_first_do_not_decide():
    st.evals.attach(AGENT, zero_configs=OUTCOME, idle_seconds=3600)
    chance, spans = random.Random(1), []
    for version, rate, began in ("v1", 0.8, now() - 9000), ("v2", 0.6, now() - 700):
        for n in range(600):
            passed = chance.random() < rate
            spans.append(turn(version, began + n, session=f"{version}-{n}", passed=passed))
            if passed or version == "v1":
                spans.append(ended(f"{version}-{n}", began + n + 5))
    store_spans(spans)
    found = st.evals.drift(AGENT)
    assert found.drift == "wait" and "wait for the open conversations to end" in str(found)
    store_spans(ended(f"v2-{n}", now()) for n in range(600))
    assert st.evals.drift(AGENT).drift == "worse"


def test_a_run_leaves_out_conversations_that_may_still_go_on():
    """Failures come in the second turn, a minute after the first, and v2's latest have not had it yet."""
    began, spans = now(), []
    for version, count, since in ("v1", 300, 4000), ("v2", 100, 1000), ("v2", 400, 20):
        for n in range(count):
            start, session = began - since + n / 100, f"{since}-{n}"
            spans.append(turn(version, start, session=session))
            if since > 20:
                spans.append(
                    turn(version, start + 60, session=session, passed=n % (5 if version == "v1" else 2) > 0)
                )
    store_spans(spans)
    found = compared(rules=OUTCOME)
    assert (found.verdict, found.per_rule[0].significance.too_recent) == ("regression", 400)


@pytest.mark.parametrize("scores", [False, True])
def test_harmless_turns_do_not_hide_failed_conversations_in_a_paired_test(scores):
    store_spans(
        turn(
            version,
            10 * n + step,
            session=str(n),
            passed=step > 0 or n % 10 >= failing,
            **{attr.CASE_ID: str(n)},
        )
        for version, failing, turns in (("v1", 2, 1), ("v2", 3, 4))
        for n in range(200)
        for step in range(turns)
    )
    graded = {"name": "graded", "sql": "case when output = 'wrong' then 0.3 when outcome then 0.9 end"}
    found = compared(rules=[graded], metric="mean_score" if scores else "pass_rate")
    assert (found.design, found.verdict) == ("paired", "regression")


@pytest.mark.parametrize(("tasks", "trials"), [(20, 1), (12, 3), (50, 1)])
def test_a_small_suite_of_scores_may_have_missed_rare_zeros(tasks, trials):
    chance = np.random.default_rng(0)
    a, b = (
        st.TrialBatch.from_scores(dict(enumerate(chance.normal(0.9, 0.02, (tasks, trials))))) for _ in "ab"
    )
    found = st.compare_runs(a, b, "mean_score")
    assert found.verdict == "inconclusive" and "a sample this small could hide a drop" in str(found)


@pytest.mark.parametrize(
    ("opening", "user", "later", "design"),
    [
        (lambda chance, n: chance.randrange(8), lambda version, n: None, False, "unpaired"),
        (lambda chance, n: n % 8, lambda version, n: f"{version}-{n}", False, "unpaired"),
        (lambda chance, n: n % 8, lambda version, n: None, True, "unpaired"),
        (lambda chance, n: n % 8, lambda version, n: None, False, "paired"),
        (lambda chance, n: n, lambda version, n: f"{version}-{n}", True, "paired"),
    ],
    ids=["greetings", "strangers", "other later turns", "a script with repeats", "unique openings"],
)
def test_only_the_same_script_is_paired(opening, user, later, design):
    chance, spans = random.Random(0), []
    for version in "v1", "v2":
        for n in range(160):
            of = {"session": str(n), "user": user(version, n)}
            spans.append(turn(version, n, input=f"hello {opening(chance, n)}", **of))
            spans += [turn(version, n + 0.5, **of)] * later
    store_spans(spans)
    assert compared().design == design


def test_one_answer_of_a_judge_counts_once():
    store_spans(
        turn(
            version,
            n,
            input=f"question {min(n, 130)}",
            **{attr.OUTPUT: f"Perhaps {version}" if n >= 130 else "Yes"},
        )
        for version in ("v1", "v2")
        for n in range(140)
    )
    with judge_server(lambda question: verdict("Perhaps v2" not in question)) as server:
        judge = st.JudgeConfig("openai:judge", base_url=f"{server.url}/v1")
        rubric = st.rules.Rubric("It helps.", name="helps", judge=judge)
        for pairing in "auto", "unpaired":
            [rule] = compared(rules=[rubric], pairing=pairing).per_rule
            assert rule.b_total - rule.b_passed == 10
            assert (
                rule.traffic or rule.significance
            ).p_value > 0.05 and rule.significance.verdict != "regression"


def test_a_stray_version_hides_nothing():
    with Webhook() as hook:
        st.evals.attach(AGENT, zero_configs=OUTCOME, webhook=hook.url)
        traffic("v1", range(1, 201))
        traffic("v2", range(201, 206))
        traffic("v3-dev", [206])
        traffic("v2", range(207, 507), lambda n: n % 2 == 0)
        for stray in [], [507]:
            traffic("v4-dev", stray)
            found = st.evals.drift(AGENT)
            assert (found.a.label, found.b.label, found.drift) == ("v1", "v2", "worse")
    assert [alert["b"]["agent_version"] for alert in hook.accepted] == ["v2"]


def test_a_version_that_has_just_begun_gets_no_pass_from_the_one_before():
    st.evals.attach(AGENT, zero_configs=OUTCOME)
    traffic("v1", range(1, 401))
    traffic("v2", range(401, 801))
    assert st.evals.drift(AGENT).drift == "no worse"
    traffic("v3", range(801, 806))
    found = st.evals.drift(AGENT)
    assert (found.a.label, found.b.label, found.drift) == ("v2", "v3", "wait")


def test_each_version_in_a_split_is_held_against_the_baseline():
    with Webhook() as hook:
        st.evals.attach(AGENT, zero_configs=OUTCOME, webhook=hook.url)
        store_spans(
            turn(version, n, passed=version in ("v1", "v4") or n % 8 > 3)
            for n in range(1600)
            for version in [("v3", "v2", "v1", "v4")[n % 4]]
        )
        found = st.evals.drift(AGENT)
    assert (found.a.label, found.b.label, found.drift) == ("v1", "v3", "worse")
    assert {"v2 is under test too, against v1: worse.", "v4 is under test too, against v1: no worse."} <= {
        *found.notes
    }
    assert [(a["event"], a["a"]["agent_version"], a["b"]["agent_version"]) for a in hook.accepted] == [
        ("regression", "v1", "v2"),
        ("regression", "v1", "v3"),
        ("safe_to_ramp", "v1", "v4"),
    ]


def test_every_route_to_a_live_bucket_is_valid_at_every_look():
    st.evals.attach(AGENT, zero_configs=OUTCOME)
    traffic("v1", range(1, 201), lambda n: n % 10 > 0)
    traffic("v2", range(201, 401), lambda n: n % 5 > 0)
    drift, buckets = st.evals.drift(AGENT), (f"{AGENT}@v1", f"{AGENT}@v2")
    printed = json.loads(command("compare", *buckets, "--format", "json").stdout)
    assert printed["ci_lower"] == st.evals.compare(*buckets).ci_lower == drift.ci_lower
    assert (drift.drift, compared(rules=OUTCOME).verdict) == ("wait", "regression")
    assert st.compare_runs(*buckets).ci_lower == drift.ci_lower


def test_a_trace_with_no_model_call_costs_nothing():
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 1000,
    }
    for version, every in ("v1", 1), ("v2", 10):
        roots = [turn(version, n) for n in range(100)]
        calls = [
            span("chat", call, trace=int(root.trace_id, 16), id=2, parent=1, start=n)
            for n, root in enumerate(roots)
            if n % every == 0
        ]
        store_spans(roots + calls)
    for metric in "cost", "tokens":
        found = compared(metric=metric)
        result = found.per_rule[0].significance
        assert (found.verdict, result.b_mean / result.a_mean) == ("improvement", pytest.approx(0.1))
        assert "e-0" not in str(found)


def test_runs_of_two_agents_name_both():
    store_spans(
        turn(v, n, agent=agent, passed=v == "v1")
        for agent, v in (("shop", "v1"), ("bank", "v7"))
        for n in range(40)
    )
    text = str(
        st.evals.compare(*(st.evals.run({"agent_id": agent}, rules=[RIGHT]) for agent in ("shop", "bank")))
    )
    assert text.startswith(
        "bank v7 is worse than shop v1 on right: pass rate went from 100.0% to 0.0%, a change of"
    )
    assert "of two different agents, shop and bank" in text


def test_the_words_of_a_small_sample_agree_with_its_figures():
    store_spans(turn(v, n, input=f"question {n}", passed=v == "v1") for v in ("v1", "v2") for n in range(5))
    text = str(compared())
    assert "0.0040" in text and "too few conversations to rely on p" in text
    assert "not significant" not in text and "5 in both" not in text


@pytest.mark.parametrize(("share", "drop"), [(0.15, 0), (0.85, 0), (0.15, 0.15)])
def test_routing_each_turn_does_not_pose_as_a_change_of_length(share, drop):
    chance, served = random.Random(2), [itertools.count(), itertools.count()]
    store_spans(
        turn(
            f"v{1 + is_b}",
            100 * n + 20 * step,
            session=str(n),
            passed=next(served[is_b]) * 7 % 20 >= 3 + 20 * drop * is_b,
        )
        for n in range(300)
        for step in range(5)
        for is_b in [chance.random() < share]
    )
    found = compared()
    assert found.ci_lower < -drop < found.ci_upper
    assert (found.verdict == "regression") == bool(drop)


def test_threads_that_outlive_a_deploy_do_not_favour_the_newer_version():
    chance = random.Random(0)
    store_spans(
        turn(
            f"v{1 + (day == 6)}",
            day * DAY + n,
            session=str(n),
            passed=chance.random() < 0.9 - 0.2 * (day == 6),
        )
        for day in range(7)
        for n in range(200)
    )
    assert compared().verdict == "regression"


def test_session_ids_that_are_used_again_do_not_let_harmless_turns_count():
    store_spans(
        turn(version, began + 10 * n + step, session=str(n), passed=step > 0 or n % 10 >= failing)
        for version, began, failing, turns in (("v1", 0, 2, 1), ("v2", 3000, 4, 4))
        for n in range(200)
        for step in range(turns)
    )
    assert compared().verdict == "regression"


@pytest.mark.parametrize("falls", [False, True])
def test_a_good_canary_does_not_vouch_for_what_follows_the_rollout(falls):
    st.evals.attach(AGENT, zero_configs=OUTCOME)
    store_spans(
        turn("v2" if n >= 1000 or n % 2 else "v1", n, passed=not (falls and n >= 1000 and n % 2))
        for n in range(1300)
    )
    found = st.evals.drift(AGENT)
    assert (found.drift, found.sessions_needed) == ("wait" if falls else "no worse", None)
    assert ("since v2 took all the traffic it is at 50.0%, against 100.0% for v1" in str(found)) == falls


@pytest.mark.parametrize("fails_every", [3, 1000])
def test_a_fix_that_leaves_part_of_the_loss_is_named(fails_every):
    st.evals.attach(AGENT, zero_configs=OUTCOME)
    traffic("v1", range(1, 201))
    traffic("v2", range(201, 401), lambda n: n % 4 == 0)
    traffic("v3", range(401, 601), lambda n: n % fails_every > 0)
    found = st.evals.drift(AGENT)
    assert (found.a.label, found.drift) == ("v2", "better")
    assert ("v3 is still worse than v1, the version before v2." in found.notes) == (fails_every == 3)


@pytest.mark.parametrize(("share", "drop"), [(0.3, 0), (0.7, 0), (0.3, 0.25), (0.01, 0)])
def test_a_rule_on_conversations_does_not_favour_the_version_with_their_shorter_parts(share, drop):
    @st.rule(level="session")
    def never_wrong(session):
        return all(trace.output != "wrong" for trace in session.traces)

    chance = random.Random(0)
    store_spans(
        turn(f"v{1 + is_b}", 100 * n + 20 * step, session=str(n), passed=chance.random() < 0.85 - drop * is_b)
        for n in range(300)
        for step in range(5)
        for is_b in [chance.random() < share]
    )
    found = compared(rules=[never_wrong])
    assert found.exit_code == (1 if drop else 2) and found.per_rule[0].significance.same_length
