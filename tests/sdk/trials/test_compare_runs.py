import gzip
import json
import math
import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

import spantrial as st
from spantrial.errors import InvalidInput
from spantrial.statistics.inference import compare_metrics
from tests.support.trials import Matches, run, tasks

CASES = json.loads((Path(__file__).parents[2] / "data/statistics/cases.json").read_text())
EXACT = ("verdict", "exit_code", "p_value_exact", "tasks_changed", "recheck", "recheck_num_runs")


def batches(case):
    return [st.TrialBatch.from_scores(case[side], case["pass_score"]) for side in ("baseline", "candidate")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_expected_comparisons(case):
    found = st.compare_runs(*batches(case), metric=case["metric"], threshold=case["threshold"])
    expected = case["expected"]
    assert {key: getattr(found, key) for key in EXACT} == {key: expected[key] for key in EXACT}
    assert found.delta == pytest.approx(expected["delta"])
    assert found.task_p_values == pytest.approx(expected["task_p_values"], rel=1e-3)
    assert found.p_value == pytest.approx(expected["p_value"], abs=1e-9 if found.p_value_exact else 0.02)
    assert (found.ci_lower, found.ci_upper) == pytest.approx(
        (expected["ci_lower"], expected["ci_upper"]), abs=0.015
    )
    assert (found.tasks_for_threshold or 0) == pytest.approx(expected["tasks_for_threshold"] or 0, rel=0.15)


def test_compare_metrics_on_flat_scores():
    scores = ([o.score for trial in batch.trials for o in trial.outcomes] for batch in batches(CASES[0]))
    found = compare_metrics(*scores, confidence=0.95, compute_p_value=True)
    assert (found.delta, found.ci_lower, found.ci_upper) == pytest.approx((0.176, 0.147, 0.206), abs=0.002)
    assert round(found.cohens_d, 2) == 1.5


def test_the_published_tau_bench_figures(shared_data):
    rewards = defaultdict(lambda: defaultdict(list))
    with gzip.open(shared_data / "tau-bench/airline_rewards.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            rewards[row["model"]][row["task_id"]].append(row["reward"])
    sonnet, gpt = (st.TrialBatch.from_scores(rewards[model]) for model in sorted(rewards))
    assert [gpt.pass_hat_k(k) for k in (1, 2, 3, 4)] == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=0.001)
    found = st.compare_runs(gpt, sonnet)
    assert [r.b_pass_hat_k for r in found.reliability] == pytest.approx(
        [0.460, 0.326, 0.263, 0.225], abs=0.001
    )
    assert (round(found.delta, 3), found.significant) == (0.04, False)


@pytest.mark.parametrize("seed", range(3))
def test_neither_the_order_of_trials_nor_a_file_changes_a_comparison(seed, tmp_path):
    draws = random.Random(seed)
    a, b = (
        st.TrialBatch.from_scores(
            {n: [draws.random() for _ in range(draws.randint(1, 6))] for n in range(15)}
        )
        for _ in "ab"
    )
    replace(b, trials=draws.sample(b.trials, len(b.trials))).save(tmp_path / "b.json")
    direct, stored = st.compare_runs(a, b), st.compare_runs(a, tmp_path / "b.json")
    assert str(direct) == str(stored)


def test_twelve_fixed_and_one_broken_of_200_is_an_improvement():
    a = st.TrialBatch.from_scores({n: [n >= 12] for n in range(200)})
    b = st.TrialBatch.from_scores({n: [n != 199] for n in range(200)})
    assert st.compare_runs(a, b).verdict == "improvement"


@pytest.mark.parametrize("metric", ["pass_rate", "mean_score", "matches.same"])
def test_crashing_on_the_hardest_tasks_does_not_look_better(metric):
    hard = ("q0", "q1", "q2")
    a = run(lambda q: "wrong" if q in hard else q, num_runs=3)
    b = run(lambda q: 1 / 0 if q in hard else q, num_runs=3)
    found = st.compare_runs(a, b, metric=metric)
    assert (found.delta, found.b.crashed) == (0, 9)


def test_grader_errors_that_could_hide_a_drop_block_a_pass():
    a = st.TrialBatch.from_scores({n: [1] * 10 for n in range(30)})
    b = st.TrialBatch.from_scores({n: [1] * 7 + [None, math.nan, None] for n in range(30)})
    found = st.compare_runs(a, b)
    assert (found.verdict, found.b.errored) == ("inconclusive", 90)


def test_a_run_is_no_evidence_about_itself():
    batch = st.TrialBatch.from_scores({n: [1] * 10 for n in range(30)})
    assert st.compare_runs(batch, batch).verdict == "insufficient_evidence"


def test_a_graders_metric_tokens_and_one_grader_alone():
    def agent(tokens, padding):
        def answer(question):
            with st.span("chat", kind="llm") as call:
                call.set_usage(input_tokens=tokens, output_tokens=0)
            return question + padding

        return answer

    graders = [Matches("matches"), "no_errors"]
    a, b = run(agent(100, ""), graders), run(agent(150, "..."), graders)
    assert st.compare_runs(a, b).verdict == "regression"
    assert st.compare_runs(a, b, grader="no_errors").delta == 0
    assert st.compare_runs(a, b, "matches.length", direction="higher").verdict == "improvement"
    assert st.compare_runs(a, b, "length", direction="lower").verdict == "regression"
    assert st.compare_runs(a, b, "tokens").raw_delta == 50
    assert st.compare_runs(a, b, "duration").per_rule[0].significance.units == 8
    with pytest.raises(InvalidInput, match="matches, no_errors"):
        st.compare_runs(a, b, grader="typo")


def test_edited_tasks_are_refused_or_excluded():
    suite = tasks(9)
    a, b = run(), run(suite=[replace(suite[0], expected="other"), *suite[1:]])
    with pytest.raises(InvalidInput, match="edited: t00; only in the candidate: t08"):
        st.compare_runs(a, b)
    found = st.compare_runs(a, b, unmatched_tasks="exclude")
    assert (found.delta, len(found.per_task)) == (0, 7)
    assert "t00" in found.notes[-1]


class AtLeast(Matches):
    def __init__(self, length):
        self.length, self.calls = length, 0

    def determine_pass(self, metrics, task):
        self.calls += 1
        return metrics["length"] >= self.length, 1.0


def test_a_grader_that_has_been_used_is_the_same_grader():
    grader = AtLeast(2)
    assert st.compare_runs(run(graders=[grader]), run(graders=[grader])).delta == 0


def test_a_changed_grader_is_refused_even_when_tasks_may_be_excluded():
    class Lenient(Matches):
        def determine_pass(self, metrics, task):
            return True, 1.0

    with pytest.raises(InvalidInput, match=r"graders changed \(edited: matches\)"):
        st.compare_runs(run(), run(graders=[Lenient("matches")]), unmatched_tasks="exclude")
    with pytest.raises(InvalidInput, match="graders changed"):
        st.compare_runs(run(graders=[AtLeast(1)]), run(graders=[AtLeast(2)]))
    with pytest.raises(InvalidInput, match="different scores"):
        st.compare_runs(*(st.TrialBatch.from_scores({"t": [1]}, pass_score) for pass_score in (0.5, 0.7)))


@pytest.mark.parametrize("scores", [{"t": [1.5]}, {"t": 0.5}, {"t": ["high"]}, [0.5]])
def test_scores_that_cannot_be_used_are_refused(scores):
    with pytest.raises(InvalidInput, match="scores"):
        st.TrialBatch.from_scores(scores)


def test_a_version_1_trials_file_is_read():
    batch = st.TrialBatch.load(Path(__file__).parents[2] / "data/format-1/trials.json")
    assert [(t.status, t.passed, t.output) for t in batch.trials] == [
        ("failed", False, None),
        ("completed", True, "q1"),
    ]
    assert list(batch.provenance.graders) == ["matches"]


def spec(prompt="same", memory=4096):
    return st.DecisionSpec(
        prompts=st.PromptSpec.from_prompts(prompt), infra=st.InfraConfig(memory_hard_limit_mb=memory)
    )


@pytest.mark.parametrize(
    ("changed", "scores", "cause", "exit_code"),
    [
        (spec(memory=2048), [0.78, 0.78], "infrastructure", 0),
        (spec(memory=2048), [0.70, 0.70], "infrastructure", 1),
        (spec(memory=2048), [0.78, None], "infrastructure", 2),
        (spec("new"), [0.78, 0.78], "agent", 1),
        (spec("new", 2048), [0.78, 0.78], "both", 1),
        (spec(), [0.78, 0.78], None, 1),
    ],
)
def test_only_infrastructure_gets_the_noise_band(changed, scores, cause, exit_code):
    a, b = (st.TrialBatch.from_scores(dict.fromkeys(range(20), own)) for own in ([0.8, 0.8], scores))
    report = st.RegressionDetector(metric="mean_score", threshold=0.01).compare_with_specs(
        a, b, spec(), changed
    )
    assert (report.cause, report.exit_code, report.should_block_ci()) == (cause, exit_code, exit_code != 0)
    assert report.infra_config_mismatch == (
        report.infra_config_diff == {"memory_hard_limit_mb": (4096, 2048)}
    )


def test_evading_one_grader_is_no_improvement():
    @st.rule
    def right(trace):
        return trace.output == "right" if trace.output != "no idea" else None

    def batch(to_hard_ones):
        return run(
            lambda q: to_hard_ones if len(q) == 2 else "right", [right, "no_errors"], tasks(30), num_runs=2
        )

    comparison = st.compare_runs(batch("wrong"), batch("no idea"))
    assert comparison.verdict == "inconclusive"
    assert "right applied to fewer trials" in str(comparison)
    assert st.compare_runs(batch("wrong"), batch("right")).verdict == "improvement"


def test_a_crash_is_missing_evidence_for_a_graders_metric():
    before = run(lambda q: q * 5 if len(q) == 2 else q, suite=tasks(30), num_runs=5)
    after = run(lambda q: 1 / 0 if len(q) == 2 else q, suite=tasks(30), num_runs=5)
    comparison = st.compare_runs(before, after, "matches.length", direction="lower")
    assert comparison.exit_code == 2
    assert "errors: 50" in str(comparison)


def test_a_metric_that_rises_with_failure_is_not_taken_as_higher_is_better():
    before, after = run(), run(lambda question: question * 5)
    with pytest.raises(InvalidInput, match="say which direction is better"):
        st.compare_runs(before, after, "matches.length")
    assert st.compare_runs(before, after, "matches.same").verdict == "regression"


def test_the_noise_band_does_not_waive_trials_that_went_ungraded():
    answered = st.rule(lambda trace: True if trace.output else None, name="answered")
    large, small = (st.DecisionSpec(infra=st.InfraConfig(memory_hard_limit_mb=mb)) for mb in (4096, 512))
    before = run(graders=[answered], suite=tasks(30), spec=large, num_runs=2)
    after = run(lambda q: q if len(q) == 3 else "", [answered], tasks(30), small, num_runs=2)
    assert st.RegressionDetector().compare_with_specs(before, after).should_block_ci()


def test_the_noise_band_does_not_waive_a_suite_that_cannot_tell():
    def check(a, b):
        a, b = (st.TrialBatch.from_scores({n: [s] for n, s in enumerate(own)}) for own in (a, b))
        return st.RegressionDetector().compare_with_specs(a, b, spec(), spec(memory=2048))

    unclear = check([0.0, 1.0] * 4, [1.0, 0.0] * 4)
    assert (unclear.comparison.delta, unclear.exit_code, unclear.within_noise_band) == (0, 2, False)
    assert "cannot rule out a drop of 0.06" in str(unclear)
    assert check([1.0] * 8, [1.0] * 8).exit_code == 2
    small = check([1.0] * 300, [0.0] * 6 + [1.0] * 294)
    assert (small.comparison.verdict, small.exit_code) == ("inconclusive", 0)
