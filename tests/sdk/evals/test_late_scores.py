"""Rules made of scores and outcomes that come later."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

import spantrial as st
from spantrial.client import service
from spantrial.rules import Score
from spantrial_collector.evaluation.monitors.operations import attach_monitor
from spantrial_evalrules.compare.engine import compare
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rules import as_rules
from spantrial_evalrules.verdict import DELAY
from testkit.collector import wait_until
from testkit.run_tables import rule as rule_column
from testkit.run_tables import run as run_table
from tests.support.monitors import AGENT, OUTCOME, caught_up, now, verdicts
from tests.support.otlp import agent_trace, score
from tests.support.store import command, store_spans

HOUR, DAY = 3_600, 86_400
ARRAYS = "rows", "status", "passed", "score"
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


def compared(rule, **options):
    runs = (st.evals.run({"agent_id": AGENT}, agent_version=v, rules=[rule]) for v in ("v1", "v2"))
    return st.evals.compare(*runs, **options)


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
    assert "a conversation counts once it is 24 hours old" in str(result)


def test_a_young_version_is_not_flattered_by_reversals_that_are_yet_to_come():
    def reversed_later(n):
        return (0, (2 + n % 7) * HOUR) if n % 5 == 0 else None

    sessions("v1", np.linspace(3 * DAY, 3 * HOUR, 1000), "outcome", reversed_later, outcome=lambda n: True)
    sessions("v2", np.linspace(3 * HOUR, 60, 1000), "outcome", reversed_later, outcome=lambda n: True)
    result = compared("task_completion_rate")
    assert result.per_rule[0].delta_pass_rate > 0.15
    assert result.verdict == "insufficient_evidence"
    assert "no conversation of v2 is 8 hours old" in str(result)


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


@pytest.mark.parametrize(
    ("rule", "sent", "cause"),
    [
        (Score("effort", good=False), lambda n: 1 + n % 5, "no conversation of either version passes"),
        (Score("csat", threshold=80), lambda n: n % 10 / 10, "check good= and threshold="),
        (Score("reopened", good=False), lambda n: n % 2 or None, 'give absent="pass"'),
        (Score("reopened", absent="pass"), lambda n: n % 2 or None, "give good=False"),
        (Score("stars"), lambda n: 1 + n % 5, "since stars is 2; give the lowest value that passes"),
        ("task_completion_rate", lambda n: None if n % 2 else 0, "send the successes too"),
    ],
)
def test_a_rule_that_cannot_tell_good_scores_from_bad_clears_nothing(rule, sent, cause):
    def scored(n):
        return None if sent(n) is None else (sent(n), HOUR)

    for version in "v1", "v2":
        sessions(version, np.linspace(3 * DAY, DAY, 80), getattr(rule, "score", "outcome"), scored)
    result = compared(rule, threshold=0.3)
    assert result.exit_code == 2
    assert cause in str(result).splitlines()[0]


def test_a_version_whose_ids_match_no_ticket_is_not_flawless():
    ago = np.linspace(4 * DAY, 2 * DAY, 100)
    sessions("v1", ago, "reopened", lambda n: n % 4 == 0 and (1, HOUR))
    sessions("v2", ago + 1)
    assert compared(REOPENED).verdict == "improvement"
    store_spans(score("reopened", 1, at=now() - 3 * DAY, session=f"#v2-{n}") for n in range(40))
    result = compared(REOPENED)
    assert result.exit_code == 2
    assert "has reached v2; check the ids of the 40 scores" in str(result)


def test_the_report_says_what_became_of_scores_that_do_not_count():
    for version in "v1", "v2":
        sessions(version, np.linspace(4 * DAY, 3 * DAY, 40), "reopened", lambda n: n % 2 and (1, 2 * DAY))
    late = str(compared(REOPENED))
    assert "within 24 hours; check the scores' time zone" in late
    assert "20 scores of v1 and 20 of v2 came over 24 hours after their conversation" in late
    assert "there are scores named reopened" in str(compared(Score("Re-opened")))


@pytest.mark.parametrize(("b_every", "exit_code"), [(10, 0), (2, 2)])
def test_a_batch_with_no_times_hides_no_rise(b_every, exit_code):
    # Each score is dated by its arrival, so only those of the latest sessions are within the day.
    ago = np.linspace(3 * DAY, DAY + 60, 100)
    for version, every in ("v1", 10), ("v2", b_every):
        sessions(
            version, ago, "reopened", lambda n, every=every: n % every == every - 1 and (1, ago[n] - HOUR)
        )
    result = compared(REOPENED, threshold=0.2)
    assert result.exit_code == exit_code
    assert ("most scores came too late to count" in str(result)) == bool(exit_code)


def test_sessions_from_before_the_candidate_began_are_no_gap_in_answers():
    def answered(n):
        return n % 2 and (n % 3 > 0, HOUR)

    sessions("v1", np.linspace(6 * DAY, DAY, 200), "thumbs", lambda n: n >= 120 and answered(n))
    sessions("v2", np.linspace(3 * DAY, DAY, 80), "thumbs", answered)
    assert "may skew" not in str(compared(Score("thumbs")))


def test_sessions_that_a_monitor_is_judging_are_counted_once():
    start, config = np.arange(100.0), {"score": "thumbs", "within": 49.5}

    def bucket(first, judged):
        column = rule_column(np.ones(100), kind="score", config=config, metrics={DELAY: np.zeros(100)})
        column = column if judged else replace(column, metrics={}, **dict.fromkeys(ARRAYS, np.empty(0, int)))
        keys = np.arange(first, first + 100)
        return run_table(
            keys, column, trace=keys, start=start, scored_at=100.0, waiting=start[60:], live=True
        )

    assert compare(bucket(0, True), bucket(100, True)).per_rule[0].significance.too_recent == 2 * 49
    assert "still being judged" in str(compare(bucket(0, True), bucket(100, False)))


def test_a_rule_in_one_line_is_the_same_on_the_command_line_and_over_the_api():
    lines = {
        "stars>=4": Score("stars", threshold=4),
        "'Ticket state' good=solved, closed": Score("Ticket state", good=["solved", "closed"]),
    }
    for line, rule in lines.items():
        assert command("monitors", "attach", rule.name, "--score", line).exit_code == 0
        assert service().call(attach_monitor, rule.name, [f"score:{line}"]).rules == [rule.spec]
    assert "write stars>=4" in command("monitors", "attach", AGENT, "--score", "stars<4").output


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
    wait_until(lambda: caught_up().scored == 3)
    before = verdicts()
    assert [each for each in before if each[1] == "thumbs"] == [(2, "thumbs", None), (3, "thumbs", None)]
    for value, at in (0, 50), (1, 60):
        store_spans([score("thumbs", value, at=at, session="s"), score("outcome", value, at=at, trace=3)])
        changed = {(2, "thumbs"): bool(value), (3, "sql"): bool(value)}
        expected = [(trace, rule, changed.get((trace, rule), passed)) for trace, rule, passed in before]
        wait_until(lambda expected=expected: caught_up() and verdicts() == expected)


def test_a_monitor_scores_a_session_once_it_is_old_enough(either_way):
    st.evals.attach(AGENT, rules=[st.rules.Score("reopened", good=False, absent="pass", within="1h")])
    store_spans(agent_trace(1, start=now() - HOUR + 2) + agent_trace(2, start=now() - 60))
    wait_until(lambda: caught_up() and verdicts() == [(1, "reopened", True), (2, "reopened", None)])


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


@pytest.mark.parametrize(
    ("rule", "name", "strays_from", "exit_code"),
    [
        (REOPENED, "reopened", 4 * DAY, 2),
        ("task_completion_rate", "outcome", 4 * DAY, 2),
        (REOPENED, "reopened", 6 * DAY, 0),  # as many matched nothing before v2 began
    ],
)
def test_a_version_that_loses_some_of_its_bad_news_does_not_pass(rule, name, strays_from, exit_code):
    bad = name == "reopened"
    for version, began in ("v1", 6 * DAY), ("v2", 4 * DAY):
        ago = np.linspace(began, 2 * DAY, began // DAY * 100 - 200)
        sessions(version, ago, name, lambda n: n % 10 == 0 and (bad, HOUR), outcome=lambda n: True)
    assert compared(rule, threshold=0.15).exit_code == 0
    strays = np.append(np.linspace(4 * DAY, 2 * DAY, 60), np.linspace(strays_from, 4 * DAY, 30))
    store_spans(score(name, bad, at=now() - ago + HOUR, session=f"#{n}") for n, ago in enumerate(strays))
    result = compared(rule, threshold=0.15)
    assert result.exit_code == exit_code
    assert ("check the ids of the 90 scores" in str(result)) == bool(exit_code)
