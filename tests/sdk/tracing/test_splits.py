import asyncio
import json
import random
import re
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from hashlib import sha256
from pathlib import Path

import pytest

import spantrial as st
from tests.support.tracing import rows, spooled_bytes, traces

CANARY = {"v1": 90, "v2": 10}
KEYS = range(3000)


@st.agent
def answer(question="Hello?"):
    return "done"


def pick(shares, key, **options):
    with st.split(shares, key=key, **options) as version:
        return version


def picks(shares, **options):
    return [pick(shares, key, **options) for key in KEYS]


def recorded():
    return [(t["agent_version"], t["split_name"], t["split_shares"]) for t in traces()]


def test_the_manuals_vectors_hold(tracing):
    manual = (Path(__file__).parents[3] / "docs/reference/sdk.md").read_text(encoding="utf-8")
    vectors = re.findall("^" + r"\| `([^`]+)` " * 7 + r"\|$", manual, re.MULTILINE)
    assert len(vectors) >= 4
    for name, key, first, second, at_ten, at_half, recorded_key in vectors:
        hashes = [sha256(f"{name}\0{version}\0{key}".encode()).hexdigest()[:12] for version in CANARY]
        assert hashes == [first, second]
        with st.split(CANARY, key, name=name) as version:
            answer()
        assert (version, pick({"v1": 1, "v2": 1}, key, name=name)) == (at_ten, at_half)
        assert traces()[-1]["split_key"] == recorded_key


def test_keys_are_divided_as_the_shares_say():
    counts = Counter(picks({"a": 70, "b": 25, "c": 5, "d": 0}))
    assert {v: n / len(KEYS) for v, n in counts.items()} == pytest.approx(
        {"a": 0.7, "b": 0.25, "c": 0.05}, abs=0.02
    )


def test_neither_order_nor_scale_matters():
    assert picks(CANARY) == picks({"v2": 1 - 0.9, "v1": 0.9}) == picks({"v1": Fraction(9), "v2": 1, "v0": 0})


def test_raising_a_share_only_moves_keys_into_it():
    chance = random.Random(0)
    for count in (2, 3, 4):
        shares = {f"v{n}": chance.randint(1, 50) for n in range(count)}
        moves = set(zip(picks(shares), picks(shares | {"v1": shares["v1"] + 30}), strict=True))
        assert {after for before, after in moves if before != after} == {"v1"}
    moves = zip(picks({"a": 80, "b": 10, "c": 10}), picks({"a": 70, "b": 20, "c": 10}), strict=True)
    assert {after for before, after in moves if before == "b"} == {"b"}


def test_splits_with_different_names_are_independent():
    even = {"a": 1, "b": 1}
    cells = Counter(zip(picks(even), picks(even, name="prompt"), strict=True))
    assert [count / len(KEYS) for count in cells.values()] == pytest.approx([0.25] * 4, abs=0.025)


def test_one_id_is_one_key_and_a_version_keeps_its_type():
    many = dict.fromkeys(range(50), 1)
    assert len({pick(many, key) for key in (42, "42", b"42", 42.0)}) == 1
    assert pick(many, uuid.UUID(int=7)) == pick(many, str(uuid.UUID(int=7))) in many


@pytest.mark.parametrize(
    "shares",
    [{}, {"a": 0}, {"a": 2, "b": -1}, {"a": float("nan")}, {"a": "half"}, {1: 1, "1": 1}, {None: 1}, ["a"]],
)
def test_unusable_shares_are_refused(shares):
    with pytest.raises(st.errors.InvalidInput, match="share of 0 or more"):
        st.split(shares, key=1)


def test_traces_and_sessions_record_the_split(tracing, data_dir):
    for shares in CANARY, {"v2": 0.5, "v1": 0.5}:
        with st.split(shares, key="u-7"), st.conversation("c-1"):
            answer()
    answer()
    assert b"u-7" not in spooled_bytes(data_dir)
    ten, half = '{"v1":0.9,"v2":0.1}', '{"v1":0.5,"v2":0.5}'
    assert recorded() == [("v1", "default", ten), ("v2", "default", half), ("v1", None, None)]
    first, second, third = (trace["split_key"] for trace in traces())
    assert first == second and third is None
    sessions = rows("select split_name, split_key, split_shares from sessions order by start_time")
    assert [tuple(row.values()) for row in sessions] == [("default", first, ten), ("default", first, half)]


def test_without_a_key_the_largest_share_serves_and_is_not_recorded(tracing, caplog):
    for key in None, "", float("nan"), object():
        with st.split({"x": 1}, key=1, name="outer"), st.split({"a": 1, "b": 9}, key=key) as version:
            answer()
        assert version == "b"
    assert recorded() == [("b", None, None)] * 4
    assert caplog.text.count("no usable key") == 1


def test_an_inner_version_overrides_the_pick_and_keeps_the_record(tracing):
    with st.split({"v2": 1}, key=1), st.using(agent_version="v3"):
        answer()
    assert recorded() == [("v3", "default", '{"v2":1.0}')]


def test_of_two_splits_one_gives_the_version_and_the_other_a_tag(tracing):
    @st.agent
    def picks_inside(user):
        with st.split({"short": 1}, key=user, name="prompt"), st.span("step"):
            return "done"

    with st.split({"v2": 1}, key=1), st.split({"short": 1}, key=1, name="prompt"):
        answer()
    with st.split({"v2": 1}, key=1):
        picks_inside(1)
    picks_inside(1)
    assert [(t["agent_version"], t["split_name"]) for t in traces()] == [
        ("short", "prompt"),
        ("v2", "default"),
        ("short", "prompt"),
    ]
    assert dict(traces()[0]["tags"]) == {"split.default": "v2"}
    assert dict(traces()[1]["tags"])["split.prompt"] == "short"


def test_it_follows_the_work_into_tasks_and_processes(tracing):
    async def serve():
        async with st.split({"v2": 1}, key=1) as version:
            await asyncio.to_thread(answer)
        return version

    assert asyncio.run(serve()) == "v2"
    with ProcessPoolExecutor(1) as pool, st.split({"v2": 1}, key=1):
        pool.submit(answer).result()
    assert [(version, json.loads(shares)) for version, _, shares in recorded()] == [("v2", {"v2": 1})] * 2


def test_a_masked_key_cannot_be_guessed_from_its_hash(caplog):
    for options in {}, *[{"mask_pii": True, "hash_key": key} for key in (None, None, "a", "a", "b")]:
        st.init("shop", **options)
        with st.split({"v2": 1}, key="ann@example.com"):
            answer()
    plain, of_folder, later, keyed, again, other = (trace["split_key"] for trace in traces())
    assert of_folder is not None and "hash_key" not in caplog.text
    assert (of_folder, keyed) == (later, again) and len({plain, of_folder, keyed, other}) == 4
    assert {trace["agent_version"] for trace in traces()} == {"v2"}


def test_a_split_used_without_with_says_so(caplog):
    assert st.split({"v1": 1}, key="u") != "v1"
    assert "with st.split(...) as version" in caplog.text
