import copy
from dataclasses import replace
from datetime import UTC, datetime
from math import isnan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from spantrial_evalrules.compare import Options, compare
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.report import to_junit, to_markdown
from spantrial_evalrules.report.results import Coverage
from testkit.run_tables import RAISED, rule, run, suite

NAN = float("nan")


def rate(size, share):
    return (np.arange(size) < round(size * share)) * 1.0


def traffic(scores, start=0, **columns):
    """Traces that share no input with those from another `start`."""
    return run(np.arange(len(scores)) + start * 10**6, scores, **columns)


def test_12_fixed_and_1_broken_of_200_is_an_improvement():
    before = rate(200, 0.8)
    after = before.copy()
    after[0], after[-12:] = 0, 1
    result = compare(traffic(before), traffic(after))
    assert (result.verdict, result.design, result.p_value_exact) == ("improvement", "paired", True)
    assert result.p_value == pytest.approx(2 * 14 / 2**13)
    assert [flip.b_passed for flip in result.flips] == [False] + [True] * 12


def test_breaking_one_busy_input_is_a_regression():
    cases = np.r_[np.zeros(250), np.arange(1000) + 1]
    result = compare(run(cases, np.ones(1250)), run(cases, cases > 0))
    assert (result.verdict, result.exit_code, len(result.flips)) == ("regression", 1, 1)
    assert result.per_rule[0].traffic.delta == pytest.approx(-0.2)
    assert "weighted by traffic" in str(result)
    assert compare(run(cases, np.ones(1250)), run(cases, np.ones(1250))).exit_code == 0


@pytest.mark.parametrize("broken", [30, 40])
def test_a_busy_input_that_may_have_dropped_by_the_threshold_blocks_a_pass(broken):
    cases, before = np.r_[np.zeros(250), np.arange(1000) + 1], np.r_[np.ones(250), rate(1000, 0.5)]
    after = np.r_[np.zeros(broken), before[broken:]]
    assert compare(run(cases, before), run(cases, after)).verdict == "inconclusive"


def test_a_trace_is_no_evidence_about_itself():
    old, new = rate(5000, 0.9), rate(100, 0.5)
    a, b = traffic(old, trace=np.arange(5000)), traffic(np.r_[old, new], trace=np.arange(5100))
    result = compare(a, b)
    assert (result.verdict, result.coverage, result.flips) == ("regression", Coverage(5000, 0, 100), [])
    assert result.delta == pytest.approx(-0.4)
    assert compare(a, a).verdict == "insufficient_evidence"


def test_a_changed_rule_is_compared_only_over_the_same_traces():
    cases, strict = np.arange(100), rule(rate(100, 0.5), fingerprint="strict")
    a = run(cases, np.ones(100))
    elsewhere, same = compare(a, run(cases, strict)), compare(a, run(cases, strict, trace=a.trace))
    assert (elsewhere.exit_code, elsewhere.flips) == (2, []) and isnan(elsewhere.delta)
    assert "rule itself changed" in str(elsewhere)
    assert (same.verdict, len(same.flips)) == ("regression", 50)
    assert "compares the rules" in str(same)


@pytest.mark.parametrize("judged", [NAN, RAISED, 1])
def test_crashing_on_the_hardest_cases_does_not_look_better(judged):
    before = rate(20, 0.85)
    result = compare(traffic(before), traffic(np.where(before, 1, judged), crashed=before == 0))
    [found] = result.per_rule
    assert (found.delta_pass_rate, found.b_total, found.b_crashed, found.b_errors) == (0, 20, 3, 0)


def test_a_crash_flips_a_rule_about_the_agent_and_not_one_about_the_user():
    rules = rule([1], "no_insults"), rule([1], "sentiment", kind="sentiment")
    [flip] = compare(run([0], *rules), run([0], *rules, crashed=np.array([True]))).flips
    assert (flip.rule_name, flip.b_score) == ("no_insults", 0) and "agent raised" in flip.b_reason


def test_a_crash_does_not_fail_a_rule_that_applies_to_little():
    scores = np.r_[np.ones(10), np.full(190, NAN)]
    [found] = compare(traffic(scores), traffic(scores, crashed=np.arange(200) >= 180)).per_rule
    assert (found.b_pass_rate, found.b_unscored) == (1, 190)


def test_one_rule_error_is_counted_apart():
    result = compare(traffic(np.ones(50)), traffic(np.r_[np.ones(49), RAISED]))
    [found] = result.per_rule
    assert (found.b_total, found.b_pass_rate, found.b_errors, result.b.errored) == (49, 1, 1, 1)


@pytest.mark.parametrize(
    ("scores", "columns"),
    [
        (np.where(rate(2000, 0.8), 1, RAISED), {}),
        (rate(2000, 0.6), {"complete": np.arange(2000) < 1500}),
        (rate(2000, 0.9), {"dropped_spans": 3000, "spans_per_trace": 5}),
    ],
    ids=["rule errors", "incomplete", "dropped"],
)
@pytest.mark.parametrize("start", [0, 1], ids=["paired", "unpaired"])
def test_missing_evidence_that_could_change_the_verdict_is_inconclusive(scores, columns, start):
    result = compare(traffic(rate(2000, 0.8)), traffic(scores, start, **columns))
    assert result.verdict == "inconclusive"
    assert "enough to change the verdict" in str(result)


def test_missing_evidence_that_is_equal_or_too_little_leaves_the_verdict():
    def erring(share, errors):
        return np.r_[np.full(errors, RAISED), rate(1000, share)]

    assert compare(traffic(erring(0.7, 300)), traffic(erring(0.8, 300), 1)).verdict == "improvement"
    assert compare(traffic(erring(0.9, 0)), traffic(erring(0.6, 200), 1)).verdict == "regression"


def test_the_design_follows_the_shared_cases():
    def design(shared, **options):
        b = run(np.r_[np.arange(shared), np.arange(100 - shared) + 5000], np.ones(100))
        return compare(traffic(np.ones(1000)), b, Options(**options)).design

    assert [design(80), design(79)] == ["paired", "unpaired"]
    assert [design(80, pairing="unpaired"), design(10, pairing="paired")] == ["unpaired", "paired"]


def test_few_cases_are_compared_unpaired_unless_declared():
    cases = np.arange(300) % 3
    for declared, expected in (
        (False, ("unpaired", "improvement")),
        (True, ("paired", "insufficient_evidence")),
    ):
        result = compare(*(run(cases, rate(300, p), declared=np.full(300, declared)) for p in (0.5, 0.9)))
        assert (result.design, result.verdict) == expected


def test_the_turns_of_a_session_are_one_unit():
    sessions = np.arange(200) // 20
    sides = [run(sessions + start, rate(200, p), conversation=sessions) for start, p in ((0, 0.8), (10, 0.6))]
    result = compare(*sides)
    assert (result.verdict, result.per_rule[0].significance.units) == ("inconclusive", 20)


def test_a_repeated_case_flips_once_and_only_with_its_majority():
    cases = np.repeat([0, 1, 2], 3)
    result = compare(run(cases, [1, 1, 0, 1, 1, 1, 1, 0, NAN]), run(cases, [1, 0, 0, 1, 1, 0, 0, 0, 0]))
    [flip] = result.flips
    assert (flip.case_id, flip.a_score, flip.b_score) == ("case-0", 1, 0)


def test_turns_pair_by_their_key_and_conversations_by_their_case():
    a = run([7, 7], [1, 1], rule([1], "whole", [1], level="session"), turn=np.array([7, 8]))
    b = run([7, 7, 7], [1, 0, 0], rule([0], "whole", [2], level="session"), turn=np.array([7, 9, 10]))
    result = compare(a, b)
    assert (result.coverage, [flip.rule_name for flip in result.flips]) == (Coverage(1, 1, 2), ["whole"])


def test_many_flips_behave_as_a_list():
    flips = compare(traffic(rate(12_000, 0.25)), traffic(1 - rate(12_000, 0.25))).flips
    listed = list(flips)
    assert (
        len(listed) == len(flips) == 12_000
        and [flip.b_passed for flip in listed] == [False] * 3000 + [True] * 9000
    )
    assert (flips[-1], flips[2998:3003], flips[5:1:-2]) == (listed[-1], listed[2998:3003], listed[5:1:-2])
    with pytest.raises(IndexError):
        flips[12_000]
    assert copy.copy(flips) == listed


def test_the_overall_verdict_of_several_rules():
    def verdict(*pairs):
        sides = ([rule(pair[at], f"rule {n}") for n, pair in enumerate(pairs)] for at in (0, 1))
        return compare(*(run(np.arange(200), *rules) for rules in sides)).verdict

    low, high, nothing = rate(200, 0.5), rate(200, 0.9), np.full(200, NAN)
    assert verdict((low, high), (high, low)) == "regression"
    assert verdict((low, high), (low, low[::-1])) == "inconclusive"
    assert verdict((low, high), (nothing, nothing)) == "improvement"
    assert verdict((low, high), (nothing, np.full(200, RAISED))) == "insufficient_evidence"
    assert verdict((nothing, nothing)) == verdict() == "insufficient_evidence"


def test_a_rule_in_one_run_has_no_rate_in_the_other():
    result = compare(traffic(np.ones(200)), run(np.arange(200), np.ones(200), rule(np.ones(200), "new")))
    assert isnan(result.per_rule[1].a_pass_rate) and result.exit_code == 2


def test_rounding_residue_decides_no_boundary():
    for before, after in ((4, 3), (3, 2)):
        sides = (suite({f"t{n}": rate(5, passes / 5) for n in range(8)}) for passes in (before, after))
        assert compare(*sides, Options(threshold=0.2)).verdict == "regression"


def test_the_advice_on_a_small_sample_is_enough():
    def unmoved(tasks, trials):
        return compare(*(suite({f"t{n}": np.ones(trials) for n in range(tasks)}) for _ in "ab"))

    assert "about 94 more tasks or 11 trials a task" in str(unmoved(12, 1))
    assert [unmoved(*size).exit_code for size in ((106, 1), (12, 11), (100, 1), (12, 10))] == [0, 0, 2, 2]


@pytest.mark.parametrize("start", [0, 1], ids=["paired", "unpaired"])
def test_a_higher_cost_is_a_regression_at_any_scale(start):
    costs = np.random.default_rng(0).lognormal(-7, 0.3, 400)
    a, b = (traffic(np.ones(400), at, measures={"cost": costs * by}) for at, by in ((0, 1), (start, 1.3)))
    result = compare(a, b, Options(metric="cost"))
    assert (result.verdict, result.threshold) == ("regression", pytest.approx(0.03 * costs.mean()))
    assert result.raw_delta == -result.delta == pytest.approx(0.3 * costs.mean())
    assert compare(a, b, Options(metric="cost", direction="higher")).verdict == "improvement"


@pytest.mark.parametrize("name", ["words", "quality.words"])
def test_a_graders_metric(name):
    a, b = (run(np.arange(30), rule(np.ones(30), metrics={"words": np.arange(30.0) + n})) for n in (90, 60))
    result = compare(a, b, Options(metric=name, direction="lower", threshold=5))
    assert (result.verdict, result.delta, result.per_task[0].baseline) == ("improvement", 30, 90)
    with pytest.raises(InvalidInput, match=r"Unknown metric 'wrds'.*quality\.words"):
        compare(a, b, Options(metric="wrds"))


def test_a_shift_in_the_mix_is_not_a_change_at_the_same_mix():
    def side(start, easy, hard, names):
        kinds = np.repeat([names.index("easy"), names.index("hard")], [easy, hard])
        return traffic(np.r_[rate(easy, 0.9), rate(hard, 0.5)], start, segment=kinds, segment_names=names)

    result = compare(
        side(0, 800, 200, ["easy", "hard"]), side(1, 300, 700, ["hard", "easy"]), Options(by="kind")
    )
    [found] = result.per_rule
    assert found.significance.ci_upper < 0 and found.adjusted.ci_lower < 0 < found.adjusted.ci_upper
    assert found.adjusted.delta == pytest.approx(0)
    assert [(s.name, s.a_total, s.b_total) for s in found.segments] == [
        ("easy", 800, 300),
        ("hard", 200, 700),
    ]
    assert "may come from the traffic" in str(result)


def drift(a_size, b_size, b_rate):
    return compare(traffic(rate(a_size, 0.8)), replace(traffic(rate(b_size, b_rate), 1), live=True))


def test_drift_has_four_answers():
    found = [drift(2000, 500, 0.6), drift(2000, 500, 0.95), drift(9000, 9000, 0.8), drift(2000, 29, 0)]
    assert [(each.drift, each.exit_code) for each in found] == [
        ("worse", 1),
        ("better", 0),
        ("no worse", 0),
        ("wait", 2),
    ]


def test_the_wait_that_drift_names_is_about_right():
    waiting = drift(5000, 100, 0.7)
    more = waiting.sessions_needed
    assert f"wait for about {more} more conversations of run (B)" in str(waiting)
    assert (drift(5000, 110 + more, 0.7).drift, drift(5000, 100 + more // 2, 0.7).drift) == ("worse", "wait")


def test_it_says_when_the_versions_ran_at_different_times():
    def during(first, last):
        started, ended = (datetime(2027, 1, day, tzinfo=UTC) for day in (first, last))
        return traffic(np.ones(9), started=started, ended=ended)

    assert "different times" in str(compare(during(1, 5), during(5, 9)))
    assert "different times" not in str(compare(during(1, 9), during(2, 9)))


def test_what_changed_in_the_spec():
    before = {
        "model": {"temperature": 0.7, "seed": None},
        "tools": [{"name": "find", "version": "1"}],
        "infra": {},
    }
    after = before | {"model": {"temperature": 0, "seed": None}, "tools": [{"name": "find", "version": "2"}]}
    result = compare(traffic([1], specs={"a": before}), traffic([1], specs={"b": after}))
    assert result.what_changed == ["model", "tools"]
    assert "model.temperature: 0.7 -> 0\n  tools.find.version: 1 -> 2" in str(result)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": NAN},
        {"threshold": -1},
        {"threshold": 3},
        {"confidence": 95},
        {"pairing": "yes"},
        {"direction": "lower"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        Options(**options)


ROWS = some.lists(
    some.tuples(some.integers(0, 8), some.sampled_from([0, 0.5, 1, 1, NAN, RAISED]), some.booleans()),
    max_size=40,
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(ROWS, ROWS, some.sampled_from(["pass_rate", "mean_score"]), some.booleans(), some.booleans())
def test_any_runs_give_a_report_that_ignores_their_order(a_rows, b_rows, metric, trials, live):
    def table(rows):
        case, scores, flag = np.array(rows, float).reshape(-1, 3).T
        flag = flag.astype(bool)
        segments = {"segment": flag * 1, "segment_names": ["no", "yes"]}
        return run(
            case,
            scores,
            complete=~flag | (case > 2),
            crashed=flag & (case > 6),
            trials=trials,
            live=live,
            **segments,
        )

    options = Options(metric=metric, by="flag")
    result, backwards = (
        compare(table(a_rows), table(b_rows), options),
        compare(table(a_rows[::-1]), table(b_rows[::-1]), options),
    )
    assert (
        repr(result.per_rule[0].significance.ci_lower)[:10]
        == repr(backwards.per_rule[0].significance.ci_lower)[:10]
    )
    assert (result.verdict, len(result.flips)) == (backwards.verdict, len(backwards.flips))
    assert result.exit_code != 0 or result.ci_lower > -result.threshold
    assert "nan" not in str(result) + to_markdown(result) + to_junit(replace(result, exit_code=0))
    assert result.to_dict()["verdict"] == result.verdict


@pytest.mark.parametrize("start", [0, 1], ids=["paired", "unpaired"])
@pytest.mark.parametrize("passing", [1, 2 / 3], ids=["passes hidden", "failures hidden"])
def test_leaving_a_rule_nothing_to_judge_is_no_pass(start, passing):
    after = np.where(rate(600, 2 / 3), 1, NAN)
    result = compare(traffic(rate(600, passing)), traffic(after, start))
    assert result.exit_code == 2
    assert "unscored beyond the other side's share: 200" in result.per_rule[0].significance.reason


def test_a_regression_stands_though_more_is_unscored():
    after = np.r_[rate(500, 0.5), np.full(100, NAN)]
    assert compare(traffic(np.ones(600)), traffic(after)).verdict == "regression"


@pytest.mark.parametrize("start", [0, 1], ids=["paired", "unpaired"])
def test_a_rule_that_applies_by_chance_to_a_fifth_of_traffic_still_passes(start):
    rng = np.random.default_rng(0)

    def side(start):
        return traffic(np.where(rng.random(8000) < 0.2, 1, NAN), start)

    assert sum(compare(side(0), side(start)).exit_code == 0 for _ in range(40)) >= 38


def test_easier_traffic_does_not_pass_a_version_that_is_worse_in_each_segment():
    def side(start, easy, hard):
        kinds = np.repeat([0, 1], [len(easy), len(hard)])
        return traffic(np.r_[easy, hard], start, segment=kinds, segment_names=["easy", "hard"])

    a = side(0, rate(200, 0.95), rate(800, 0.5))
    worse, same = side(1, rate(800, 0.8), rate(200, 0.35)), side(1, rate(800, 0.95), rate(200, 0.5))
    result = compare(a, worse, Options(by="kind"))
    assert result.delta > 0 and (result.verdict, result.exit_code) == ("inconclusive", 2)
    assert "at the same mix of kind it got worse" in str(result).splitlines()[0]
    assert compare(a, same, Options(by="kind")).exit_code == 0


def test_of_two_regressions_the_surer_drop_leads():
    def side(start, everywhere, rarely):
        rare = np.r_[rate(100, rarely), np.full(3900, NAN)]
        return run(np.arange(4000) + start, rule(rare, "thumbs"), rule(rate(4000, everywhere), "resolved"))

    result = compare(side(0, 0.86, 0.8), side(10**6, 0.72, 0.6))
    assert [each.significance.verdict for each in result.per_rule] == ["regression"] * 2
    assert result.rule_name == "resolved"


def test_the_first_sentence_says_that_a_ceiling_is_one():
    a, b = (run(np.arange(400), rule(np.ones(400), "finished", ceiling=True)) for _ in "ab")
    assert "from at most 100.0% to at most 100.0%" in str(compare(a, b)).splitlines()[0]
