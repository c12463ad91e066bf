"""What a comparison makes of `st.split`."""

import random
from contextlib import nullcontext

import pytest

import spantrial as st
from tests.support.monitors import AGENT, OUTCOME, Webhook


@st.agent
def answer(question, works):
    st.outcome(works)
    return "ok"


def serve(share, keys, works=lambda version, key: True, around=lambda version, key: nullcontext(True)):
    st.init(agent_name=AGENT, agent_version="v1", instrument=False)
    for key in keys:
        with st.split({"v1": 100 - share, "v2": share}, key=key) as version, around(version, key) as traced:
            if traced is not False:
                answer("Hello", works(version, key))


def compared(**scope):
    runs = (
        st.evals.run({"agent_id": AGENT, **scope}, agent_version=v, zero_configs=OUTCOME)
        for v in ("v1", "v2")
    )
    return st.evals.compare(*runs)


def test_a_ramp_is_randomised_and_traffic_outside_it_does_not_count():
    for stage, share in enumerate((5, 25, 50)):
        serve(share, range(600 * stage, 600 * stage + 600))
        for _ in range(100):  # customers who are kept out of the canary, and are hard to please
            answer("Hello", False)
    result = compared()
    assert (result.verdict, result.design) == ("equivalent_within_threshold", "unpaired")
    assert [(stage.stated_share, stage.a_keys + stage.b_keys) for stage in result.split.stages] == [
        (0.05, 600),
        (0.25, 600),
        (0.5, 600),
    ]
    assert "randomised by st.split, with v2 at 5%, 25%, 50%, and the shares seen agree" in str(result)
    assert not compared(sample_pct=30).split.mismatch


def test_the_key_is_the_unit():
    rng = random.Random(0)
    serve(50, [f"team-{rng.randrange(20)}" for _ in range(1000)], lambda _, key: len(key) == 6)
    test = compared().per_rule[0].significance
    assert (test.unit, test.units, test.significant) == ("split key", 20, False)


def lost(version, key):
    return nullcontext(not (version == "v2" and key % 2))


def relabelled(version, key):
    return st.using(agent_version="fallback") if version == "v2" and key % 2 else nullcontext()


@pytest.mark.parametrize(
    ("fault", "cause"), [(lost, "traces of v2 are lost"), (relabelled, "labelled fallback")]
)
def test_a_mismatch_in_one_stage_blocks_a_pass_and_names_its_cause(fault, cause):
    st.evals.attach(AGENT, zero_configs=OUTCOME)
    serve(25, range(1000))
    serve(50, range(1000, 2000), around=fault)
    for result in compared(), st.evals.drift(AGENT, "v1", "v2"):
        assert [stage.mismatch for stage in result.split.stages] == [False, True]
        assert (result.per_rule[0].significance.verdict, result.exit_code) == (
            "equivalent_within_threshold",
            2,
        )
        assert "where the split stated 50.0%" in (first := str(result).splitlines()[0])
        assert cause in first


def test_the_webhook_clears_each_share_on_new_evidence_and_still_reports_a_fall():
    def events():
        st.evals.drift(AGENT)
        return [(alert["event"], alert["b"]["share"]) for alert in webhook.accepted]

    with Webhook() as webhook:
        st.evals.attach(AGENT, zero_configs=OUTCOME, webhook=webhook.url)
        serve(25, range(200))
        assert events() == []
        serve(25, range(200, 2000))
        assert events() == events() == [("safe_to_ramp", 0.25)]
        serve(50, range(2000, 2100))
        assert len(events()) == 1
        serve(50, range(2100, 3200))
        assert events()[1:] == [("safe_to_ramp", 0.5)]
        serve(50, range(3200, 4000), lambda version, _: version == "v1")
        assert events()[2:] == [("regression", 0.5)]
    assert "v2 is safe to ramp up" in webhook.accepted[0]["text"]
