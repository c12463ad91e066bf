"""Several people label one run."""

import csv
import getpass
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

import spantrial as st
from tests.support.otlp import trace_id
from tests.support.store import command, store_traces

RULE = {"name": "odd", "sql": "right(input, 1)::int % 2 = 1"}


def evaluated(count, version="v1", first=1, **fields):
    store_traces(count, first, version=version, **fields)
    return st.evals.wait(st.evals.run(agent_version=version, name=version, rules=[RULE]).id)


def give(tmp_path, rows):
    """Each row is a trace's id, a labeller and an answer."""
    lines = [f"{trace},odd,{name},{passed}" for trace, name, passed in rows]
    (tmp_path / "given.csv").write_text("\n".join(["trace_id,rule,labeller,passed", *lines]))
    return st.evals.import_labels(tmp_path / "given.csv")


def drawn(run, count, labeller, **options):
    return [item.trace_id for item in st.evals.draw_labels(run, "odd", count, labeller=labeller, **options)]


def test_every_interface_records_who_and_rounds_do_not_overlap(collector, tmp_path, monkeypatch):
    run = evaluated(30)
    with ThreadPoolExecutor(4) as pool:
        rounds = list(pool.map(lambda name: drawn(run, 7, name), "abcd"))
    assert len({trace for each in rounds for trace in each}) == 28
    assert drawn(run, 7, " A") == rounds[0]
    assert len(drawn(run, 7, "e")) == 2

    one, sheet = rounds[0][0], tmp_path / "sheet.csv"
    st.evals.label(one, "odd", True)
    st.evals.label(one, "odd", True, labeller="Python")
    st.evals.label(one, "odd", False, labeller="python ")
    body = {"labels": [{"trace_id": one, "rule_name": "odd", "passed": True, "labeller": "http"}]}
    assert urllib3.request("POST", f"{collector.url}/api/v1/save_labels", json=body).json() == 1
    command("labels", "draw", "v1", "--rule", "odd", "--second-opinion", "--labeller", "cli", "-o", sheet)
    [row] = csv.DictReader(sheet.read_text("utf-8-sig").splitlines())
    assert (row["trace_id"], row["labeller"]) == (one, "cli")
    sheet.write_text(sheet.read_text("utf-8").replace(",odd,,", ",odd,yes,"), "utf-8")
    command("labels", "import", sheet)
    monkeypatch.setenv("SPANTRIAL_LABELLER", "variable")
    st.evals.label(one, "odd", True)
    given = {row["labeller"]: row["passed"] for row in st.sql("from labels").to_pylist()}
    assert given == dict.fromkeys([getpass.getuser(), "http", "cli", "variable"], True) | {"Python": False}
    st.evals.label(one, "odd", None, labeller="http")
    assert len(st.sql("from labels")) == 4


def test_a_trace_counts_once_and_labellers_are_compared_where_they_overlap(tmp_path):
    run, chance = evaluated(60), random.Random(0)
    ids = drawn(run, 60, "a")
    votes = {t: {name: chance.random() < 0.6 for name in "abc"[: chance.randint(1, 3)]} for t in ids}
    give(tmp_path, [(t, name, vote) for t, each in votes.items() for name, vote in each.items()])
    share = {t: sum(each.values()) / len(each) for t, each in votes.items()}
    odd = {trace_id(number) for number in range(1, 61, 2)}

    found = st.evals.calibrate(run, "odd")
    assert found.random and found.labels + found.tied == 60
    assert found.tied == sum(each == 0.5 for each in share.values()) > 0
    assert found.true_passes == sum(share[t] > 0.5 for t in odd)
    assert found.false_passes == sum(share[t] < 0.5 for t in odd)
    both = [(each["a"], each["b"]) for each in votes.values() if "b" in each]
    agreed, (a, b) = sum(a == b for a, b in both), (sum(side) / len(both) for side in zip(*both, strict=True))
    by_chance = a * b + (1 - a) * (1 - b)
    pair = found.pairs[0]
    assert (pair.a, pair.b, pair.shared, pair.agreed) == ("a", "b", len(both), agreed)
    assert found.overlap == len(both)
    assert pair.kappa.value == pytest.approx((agreed / len(both) - by_chance) / (1 - by_chance))

    other = evaluated(60, "v2", 101)
    give(tmp_path, [(t, "a", True) for t in drawn(other, 60, "a")])
    corrected = st.evals.compare(run, other).per_rule[0].corrected
    assert (corrected.a_labels, corrected.a_pass_rate) == (60, pytest.approx(sum(share.values()) / 60))
    give(tmp_path, [(t, "b", True) for t in drawn(other, 60, "b", second_opinion=True)])
    assert st.evals.compare(run, other).per_rule[0].corrected == corrected


def test_each_labeller_has_one_vote_on_a_conversation():
    store_traces(3, session="s")
    run = st.evals.run(rules=[RULE | {"sql": "true", "level": "session"}])
    for number in 1, 2:
        st.evals.label(trace_id(number), "odd", True, labeller="a")
    st.evals.label(trace_id(3), "odd", False, labeller="b")
    found = st.evals.calibrate(run, "odd")
    assert (found.labels, found.tied, found.overlap) == (0, 1, 1)


def test_a_round_that_waits_leaves_no_gap_but_one_with_skips_does(tmp_path):
    run = evaluated(40)
    waiting, second = drawn(run, 10, "a"), drawn(run, 10, "b")
    give(tmp_path, [(t, "b", True) for t in second])
    assert st.evals.calibrate(run, "odd").random

    give(tmp_path, [(t, "a", True) for t in waiting[4:]])
    for _ in range(2):  # drawing them again does not hide that they were passed over
        found = st.evals.calibrate(run, "odd")
        assert (found.random, found.skipped) == (False, 4)
        assert "drawn at random, but with 4 of 20 skipped" in str(found)
        assert drawn(run, 4, "a") == waiting[:4]
