"""Rules made of scores and outcomes that come later."""

from datetime import timedelta

import numpy as np
import pytest

import spantrial as st
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rules import as_rules
from tests.support.monitors import AGENT, OUTCOME, caught_up, eventually, now, verdicts
from tests.support.otlp import agent_trace, score
from tests.support.store import command, store_spans

HOUR, DAY = 3_600, 86_400
REOPENED = st.rules.Score("reopened", good=False, absent="pass", within="24h")


def sessions(version, starts, name=None, scored=lambda n: None, **fields):
    """`starts` are seconds ago. `scored` gives a session's value and delay, and it is sent if due."""
    spans, first = [], 1 + 10**6 * int(version[1:])
    for n, ago in enumerate(starts):
        at, session = now() - ago, f"{version}-{n}"
        given = {key: value(n) for key, value in fields.items()}
        spans += agent_trace(first + n, version=version, session=session, input=session, start=at, **given)[
            -1:
        ]
        if (sent := scored(n)) and sent[1] < ago:
            spans.append(score(name, sent[0], at=at + sent[1], session=session))
    store_spans(spans)


def compared(rule):
    runs = (st.evals.run({"agent_id": AGENT}, agent_version=v, rules=[rule]) for v in ("v1", "v2"))
    return st.evals.compare(*runs)


def judged(rule, *scores):
    trace = st.Trace(scores=[st.rules.ReceivedScore(name=rule.score, **each) for each in scores])
    return rule.check(st.Session([trace]))


def test_what_passes():
    thumbs = st.rules.Score("thumbs")
    assert judged(thumbs, {"value": 0}, {"value": 1}).passed is True
    assert judged(thumbs, {"value": -1, "comment": "wrong order"}).reason == "thumbs is -1: wrong order"
    assert judged(thumbs).passed is None
    stars = st.rules.Score("stars", threshold=4)
    assert [judged(stars, {"value": value}).passed for value in (1, 3.9, 4)] == [False, False, True]
    assert [judged(REOPENED, *scores).passed for scores in ([], [{"value": 0}], [{"value": 2}])] == [
        True,
        True,
        False,
    ]
    state = st.rules.Score("state", good=["Solved", "closed"], absent="fail")
    assert [judged(state, *s).passed for s in ([], [{"label": "solved"}], [{"label": "open"}])] == [
        False,
        True,
        False,
    ]


def test_a_scale_or_a_category_that_the_rule_cannot_read_is_an_error_and_no_pass():
    assert "threshold=" in judged(st.rules.Score("stars"), {"value": 2}).reason
    assert judged(st.rules.Score("state"), {"label": "open"}).status == "error"
    for options, cause in ({"within": "soon"}, "within must be a time"), ({"absent": "skip"}, "absent"):
        with pytest.raises(InvalidInput, match=cause):
            st.rules.Score("thumbs", **options)


def test_python_yaml_and_the_command_line_make_one_rule(tmp_path):
    file = tmp_path / "rules.yaml"
    file.write_text("rules:\n  - score: reopened\n    good: No\n    absent: pass\n    within: 1 day\n")
    same = st.rules.Score("reopened", good=False, absent="pass", within=timedelta(days=1))
    assert as_rules(file)[0].spec == same.spec == REOPENED.spec
    assert (
        command(
            "monitors", "attach", AGENT, "--score", "reopened good=false, absent=pass within=24h"
        ).exit_code
        == 0
    )
    assert st.evals.monitors()[0].rules == [REOPENED.spec]


def test_within_counts_only_old_sessions_and_early_scores():
    # One in five is reopened after 20 hours, and as many after three days. v2 has run for 30 hours.
    def reopened(n):
        return {0: (1, 20 * HOUR), 1: (1, 3 * DAY)}.get(n % 5)

    sessions("v1", np.linspace(6 * DAY, 30 * HOUR, 1000), "reopened", reopened)
    sessions("v2", np.linspace(30 * HOUR, 60, 1000), "reopened", reopened)
    result = compared(REOPENED)
    [rule] = result.per_rule
    assert (rule.a_pass_rate, rule.b_pass_rate) == pytest.approx((0.8, 0.8), abs=0.01)
    assert rule.significance.b_units == pytest.approx(200, abs=2)
    assert not rule.significance.significant
    assert "a session counts once it is 24 hours old" in str(result)


def test_a_young_version_is_not_flattered_by_reversals_that_are_yet_to_come():
    def reversed_later(n):
        return (0, (2 + n % 7) * HOUR) if n % 5 == 0 else None

    sessions("v1", np.linspace(3 * DAY, 3 * HOUR, 1000), "outcome", reversed_later, outcome=lambda n: True)
    sessions("v2", np.linspace(3 * HOUR, 60, 1000), "outcome", reversed_later, outcome=lambda n: True)
    result = compared("task_completion_rate")
    assert result.per_rule[0].delta_pass_rate > 0.15
    assert result.verdict == "insufficient_evidence"
    assert "no session of v2 is 8 hours old" in str(result)


@pytest.mark.parametrize(
    ("b_answers_every", "b_fails_every", "verdict"),
    [(10, 10**6, "equivalent_within_threshold"), (10, 3, "regression"), (20, 10**6, "inconclusive")],
)
def test_few_answers_are_enough_unless_one_version_gets_fewer(b_answers_every, b_fails_every, verdict):
    ago = np.linspace(3 * DAY, DAY, 2500)
    sessions("v1", ago, "outcome", lambda n: n % 10 == 5 and (1, HOUR))
    sessions("v2", ago + 1, "outcome", lambda n: n % b_answers_every == 5 and (n % b_fails_every > 0, HOUR))
    result = compared("task_completion_rate")
    assert (result.per_rule[0].runtime, result.verdict) == ("outcome", verdict)
    assert ("lacks sound evidence" in str(result)) == (verdict == "inconclusive")


def test_a_week_of_scores_imported_at_once_counts_at_once():
    ago = np.linspace(7 * DAY, HOUR, 400)
    sessions("v1", ago[:200], "thumbs", lambda n: (1, ago[n] - 1))
    sessions("v2", ago[200:], "thumbs", lambda n: (n % 2, ago[200 + n] - 1))
    [rule] = compared(st.rules.Score("thumbs")).per_rule
    assert (rule.significance.verdict, rule.significance.b_units) == ("regression", 200)


def test_a_score_that_never_came_clears_nothing():
    for version in "v1", "v2":
        sessions(version, np.linspace(3 * DAY, 2 * DAY, 300))
    for rule in REOPENED, st.rules.Score("reopened"):
        runs = (
            st.evals.run({"agent_id": AGENT}, agent_version=v, rules=[rule, "no_errors"])
            for v in ("v1", "v2")
        )
        result = st.evals.compare(*runs)
        assert result.exit_code == 2
        assert "no score named reopened has come" in str(result)


def test_sessions_from_before_scores_were_sent_and_after_they_stopped_are_no_passes():
    def reopened(n):
        return 300 <= n < 700 and n % 4 == 0 and (1, HOUR)

    sessions("v1", np.linspace(12 * DAY, 2 * DAY, 1000), "reopened", reopened)
    sessions("v2", np.linspace(9 * DAY, 2 * DAY, 700), "reopened", lambda n: reopened(n + 300))
    test = compared(REOPENED).per_rule[0].significance
    assert (test.a_mean, test.b_mean) == pytest.approx((0.75, 0.75), abs=0.02)


def test_crashes_count_for_their_share_among_sparse_outcomes():
    ago = np.linspace(3 * DAY, DAY, 3000)
    sessions(
        "v1", ago, "outcome", lambda n: n % 10 == 5 and (1, HOUR), error=lambda n: "down" * (n % 10 == 0)
    )
    sessions("v2", ago + 1, "outcome", lambda n: n % 10 == 5 and (n % 100 > 30, HOUR))
    test = compared("task_completion_rate").per_rule[0].significance
    assert (test.a_mean, test.b_mean) == pytest.approx((0.9, 0.7), abs=0.06)


def test_a_monitor_scores_again_when_a_score_comes_and_keeps_other_verdicts(either_way):
    sql = st.rules.Sql("coalesce(outcome, true)", name="sql")
    st.evals.attach(AGENT, rules=[st.rules.Score("thumbs"), "no_errors", sql], idle_seconds=0.01)
    store_spans(agent_trace(1, session="s") + agent_trace(2, session="s") + agent_trace(3))
    eventually(lambda: caught_up().scored == 3)
    before = verdicts()
    assert [each for each in before if each[1] == "thumbs"] == [(2, "thumbs", None), (3, "thumbs", None)]
    for value, at in (0, 50), (1, 60):
        store_spans([score("thumbs", value, at=at, session="s"), score("outcome", value, at=at, trace=3)])
        changed = {(2, "thumbs"): bool(value), (3, "sql"): bool(value)}
        expected = [(trace, rule, changed.get((trace, rule), passed)) for trace, rule, passed in before]
        eventually(lambda expected=expected: caught_up() and verdicts() == expected)


def test_a_monitor_scores_a_session_once_it_is_old_enough(either_way):
    st.evals.attach(AGENT, rules=[st.rules.Score("reopened", good=False, absent="pass", within="1h")])
    store_spans(agent_trace(1, start=now() - HOUR + 2) + agent_trace(2, start=now() - 60))
    eventually(lambda: caught_up() and verdicts() == [(1, "reopened", True), (2, "reopened", None)])


def test_a_busy_monitor_turns_to_outcomes_when_they_begin_to_come():
    st.evals.attach(AGENT, zero_configs=OUTCOME, idle_seconds=1)
    for version in "v1", "v2":
        sessions(version, np.linspace(3 * HOUR, 2 * HOUR, 600))
    assert st.evals.drift(AGENT).per_rule[0].ceiling
    store_spans(
        score("outcome", version == "v1" or n % 20 > 0, at=now(), session=f"{version}-{n}")
        for version in ("v1", "v2")
        for n in range(0, 600, 10)
    )
    result = st.evals.drift(AGENT)
    assert (result.per_rule[0].runtime, result.drift) == ("outcome", "worse")
