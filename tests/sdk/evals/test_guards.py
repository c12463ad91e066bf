"""Limits on cost, tokens, errors and duration."""

import json
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

import spantrial as st
from spantrial_evalrules.compare import Options, compare
from spantrial_evalrules.compare.guard_syntax import parse_guard
from spantrial_evalrules.errors import InvalidInput
from testkit.run_tables import run
from tests.support.monitors import AGENT, OUTCOME, Webhook
from tests.support.store import command


def traffic(measure, values, first=0, turns=1, **columns):
    rows = np.arange(len(values))
    given = {"conversation": first + rows // turns, "declared": rows < 0, "measures": {measure: values}}
    return run(first + rows // turns, np.ones(len(values)), **given | columns)


def guarded(guard, a, b, measure="cost", **columns):
    sides = traffic(measure, a, label="v1"), traffic(measure, b, 10**6, label="v2", **columns)
    return compare(*sides, Options(guards=guard))


def skewed(count, scale=1.0, seed=0):
    return scale * np.random.default_rng([seed, count, int(scale * 100)]).lognormal(0, 0.5, count)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("cost<=+10%", ("cost", None, "relative", 0.1)),
        (" Cost <= 10 % ", ("cost", None, "relative", 0.1)),
        ("cost<=-20%", ("cost", None, "relative", -0.2)),
        ("cost<=$0.02", ("cost", None, "level", 0.02)),
        ("cost<=+$.01", ("cost", None, "change", 0.01)),
        ("tokens<=1,500", ("tokens", None, "level", 1500)),
        ("tokens<=+2k", ("tokens", None, "change", 2000)),
        ("error rate<=2%", ("error_rate", None, "level", 0.02)),
        ("error_rate<=+1pt", ("error_rate", None, "change", 0.01)),
        ("error_rate<=+50%", ("error_rate", None, "relative", 0.5)),
        ("mean<=+200ms", ("duration", None, "change", 200)),
        ("median<1.5s", ("duration", 0.5, "level", 1500)),
        ("p95≤+15%", ("duration", 0.95, "relative", 0.15)),
        ("latency_p99<=3000", ("duration", 0.99, "level", 3000)),
    ],
)
def test_a_guard_is_read_as_people_write_it(text, meaning):
    assert parse_guard(text)[1:] == meaning


@pytest.mark.parametrize(
    ("guards", "cause"),
    [
        ("cost", "in quotes"),
        ("cost>=10%", "is not a guard"),
        ("speed<=2s", "no measure 'speed'"),
        ("cost<=2s", "not in s"),
        ("p95<=1,5s", "decimals with a point"),
        ("p95<=2", "as in p95<=2s or p95<=2ms"),
        ("error_rate<=5", "below 1"),
        ({"cost": 0.1}, "must be a list"),
    ],
)
def test_a_bad_guard_names_its_fault(guards, cause):
    with pytest.raises(InvalidInput, match=cause):
        Options(guards=guards)


@pytest.mark.parametrize(
    ("guard", "scale", "status", "exit_code"),
    [
        ("cost<=+10%", 1, "held", 0),
        ("cost<=+10%", 1.1, "undecided", 2),
        ("cost<=+10%", 1.3, "broken", 1),
        ("cost<=-20%", 1, "broken", 1),
        ("cost<=-20%", 0.5, "held", 0),
        ("cost<=+0.2", 1, "held", 0),
        ("cost<=+0.2", 1.5, "broken", 1),
        ("cost<=1.3", 1, "held", 0),
        ("cost<=1", 1, "broken", 1),
    ],
)
def test_a_guard_is_held_broken_or_undecided_by_its_interval(guard, scale, status, exit_code):
    result = guarded(guard, skewed(2000), skewed(2000, scale, seed=1))
    [found] = result.guards
    assert (found.status, result.exit_code) == (status, exit_code)
    assert found.ci_lower < found.value < found.ci_upper
    assert (guard in str(result).splitlines()[0]) == bool(exit_code)


def test_a_slow_tail_breaks_p95_and_leaves_the_median():
    slow = skewed(3000, 100, seed=1) * np.where(np.arange(3000) % 10, 1, 8)
    result = guarded("p50<=+15%, p95<=+15%", skewed(3000, 100), slow, "duration")
    assert [guard.status for guard in result.guards] == ["held", "broken"]
    assert result.guards[1].b_value == np.quantile(slow, 0.95, method="inverted_cdf")


def test_a_small_sample_can_break_a_tail_guard_but_not_hold_it():
    same, tenfold = (guarded("p99<=+50%", skewed(40), skewed(41, k), "duration").guards[0] for k in (1, 10))
    assert (same.status, same.reason, tenfold.status) == (
        "undecided",
        "there are too few traces to bound it",
        "broken",
    )


def test_an_unpriced_model_is_not_a_cheap_one():
    half_known = np.where(np.arange(1000) % 2, skewed(1000), np.nan)
    for costs in half_known, np.full(1000, np.nan):
        [found] = guarded("cost<=+50%", skewed(1000), costs).guards
        assert found.status == "undecided"
        assert "spantrial prices" in found.reason
    assert guarded("cost<=+50%", skewed(1000), 10 * half_known).guards[0].status == "broken"


def test_the_same_cost_over_twice_the_turns_is_twice_the_cost():
    [found] = guarded("cost<=+10%", skewed(1000), skewed(2000), turns=2).guards
    assert (found.status, found.per_conversation) == ("broken", True)
    assert found.value == pytest.approx(1, abs=0.1)


def test_error_rates():
    crashed = np.arange(2000) % 20 == 0
    guards = ["error_rate<=+1pt", "error_rate<=10%", "error_rate<=+50%"]
    assert [g.status for g in guarded(guards, skewed(2000), skewed(2000), crashed=crashed).guards] == [
        "broken",
        "held",
        "broken",
    ]
    clean = guarded(guards, skewed(2000), skewed(2000)).guards
    assert [guard.status for guard in clean] == ["held", "held", "undecided"]
    assert "+1pt" in clean[2].reason


def test_pairing_sees_through_tasks_that_differ_a_hundredfold():
    tasks, rng = np.repeat(np.arange(40), 5), np.random.default_rng(0)

    def suite(scale):
        values = scale * np.geomspace(1, 100, 40)[tasks] * rng.normal(1, 0.02, 200)
        return run(tasks, np.ones(200), trials=True, measures={"cost": values, "duration": values})

    for scale, status in (1, "held"), (1.5, "broken"):
        result = compare(suite(1), suite(scale), Options(guards=["cost<=+10%", "p50<=+20%"]))
        assert [guard.status for guard in result.guards] == [status, status]


def test_a_clear_rise_opens_the_report_though_no_guard_is_set():
    result = guarded((), skewed(500), skewed(500, 1.6))
    assert result.exit_code == 0
    assert "Note that cost a trace went from" in str(result).splitlines()[1]
    assert not guarded((), skewed(500), skewed(500, 1.1)).rises
    assert not guarded((), skewed(500, 0.1), skewed(500, 0.3), "duration").rises  # under a millisecond
    assert guarded((), skewed(500, 100), skewed(500, 300), "duration").rises[0].quantile == 0.95


@st.agent
def answer(question, tokens):
    with st.span("call", kind="llm") as call:
        call.set_model("gpt-4o", provider="openai")
        call.set_usage(input_tokens=tokens, output_tokens=10)
    st.outcome(True)
    return "ok"


def serve(**tokens):
    st.init(agent_name=AGENT, instrument=False)
    for number in range(400):
        for version, count in tokens.items():
            with st.using(agent_version=version):
                answer(f"{version} {number}", count + number)
    st.flush()


def test_a_tenfold_cost_is_worse_in_every_interface(either_way, tmp_path):
    with Webhook() as webhook:
        st.evals.attach(AGENT, zero_configs=OUTCOME, guards=["cost<=+10%"], webhook=webhook.url)
        serve(v1=1000, v2=10_000)
        result = st.evals.drift(AGENT)
        assert (result.drift, result.exit_code) == ("worse", 1)
        assert str(result).startswith("support-agent v2 breaks the guard cost<=+10%: cost a trace went from")
        webhook.wait_for(1)
    [alert] = webhook.accepted
    assert (alert["event"], alert["rules"], alert["guards"][0]["status"]) == ("regression", [], "broken")
    assert st.evals.attach(AGENT, zero_configs=OUTCOME).guards == ["cost<=+10%"]
    assert st.evals.drift(AGENT, guards=["cost<=+2000%"]).drift == "no worse"

    runs = [st.evals.run({"agent_id": AGENT}, agent_version=v, zero_configs=OUTCOME).id for v in ("v1", "v2")]
    assert st.evals.compare(*runs).rises[0].measure == "cost"
    flags = "compare", *runs, "--guard", "tokens<=+10%", "--guard", "errors<=5%", "--format"
    printed = command(*flags, "json")
    assert printed.exit_code == 1
    assert [guard["status"] for guard in json.loads(printed.stdout)["guards"]] == ["broken", "held"]
    failures = ElementTree.fromstring(command(*flags, "junit").stdout).findall(".//testcase[failure]")
    assert [case.get("name") for case in failures] == ["tokens<=+10%"]
    assert "tokens<=+10%" in command(*flags, "csv").stdout.splitlines()[2]
