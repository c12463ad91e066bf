"""What the search finds and leaves, on traffic whose faults are known."""

import json
import random
from dataclasses import replace

import pytest

from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.explain import search
from testkit.bank_requests import bank_requests, coverage, lost_intents, split
from testkit.shop_traffic import FAULTS, Chat, explained, shop


def groups(found):
    return [each for each in found.slices if each.kind == "request"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_comes_first(fault):
    found = explained(shop(1_000, 1), shop(1_000, 2, fault))
    assert next(each for each in found.slices if each.kind == "behaviour").label.startswith(FAULTS[fault])


def test_groups_cover_real_requests_that_broke_and_do_not_overlap(shared_data):
    sides = split(bank_requests(shared_data), "lost-5", 1)
    found = explained(*sides)
    assert coverage(found, sides, lost_intents(shared_data)["lost-5"])[2] > 0.47  # a scan of words
    ids = [trace_id for group in groups(found) for trace_id in group.trace_ids]
    assert len(ids) == len(set(ids))


def test_an_even_drop_is_in_no_group():
    found = explained(shop(1_500, 1), shop(1_500, 2, failing=0.25))
    assert groups(found) == []
    assert "spread evenly" in str(found)


def test_a_group_has_only_the_periods_that_the_comparison_counted():
    # Before the canary began, v1 failed every gift card. That would hide v2's drop.
    before = [replace(c, start=c.start - 86_400, passed=c.kind != "voucher") for c in shop(1_500, 3)]
    found = explained(shop(400, 1) + before, shop(400, 2, "argument", how_often=1))
    [group] = groups(found)
    assert found.overall.a_outside > 1_400
    assert group.a_rate > 0.75
    assert group.a_conversations == len(group.a_trace_ids) < 70


@pytest.mark.parametrize(
    ("words", "broken"),
    [
        ("счёт доставка пароль скидка адрес возврат", "возврат"),
        ("فاتورة توصيل خصم عنوان حساب استرداد", "استرداد"),
        ("बिल पता छूट खाता पार्सल वापसी", "वापसी"),
    ],
)
def test_any_language_with_spaces(words, broken):
    chance = random.Random(1)
    a, b = ([" ".join(chance.sample(words.split(), 2)) for _ in range(150)] for _ in "ab")
    found = explained(
        [Chat(text, start=chance.random()) for text in a],
        [Chat(text, broken not in text, start=chance.random()) for text in b],
    )
    assert [each.label for each in groups(found)] == [f'requests that say "{broken}"']


def test_a_sample_is_searched_and_the_figures_are_of_all(monkeypatch):
    monkeypatch.setattr(search, "REQUESTS_READ", 800)
    sides = shop(1_200, 1), shop(1_200, 2, "argument", how_often=1)
    found = explained(*sides)
    assert found.searched <= 832 < found.conversations
    assert coverage(found, sides, ["voucher"])[2] > 0.99
    with pytest.raises(InvalidInput, match="up to 800 conversations"):
        explained(*sides, embeddings=True)


BANNER = "".join(
    f"Notice {word}: do not open links or files from senders whom you do not know.\n" for word in "abcdefg"
)
ENVELOPE = {"channel": "portal", "requester": {"locale": "de-DE", "unit": "operations"}, "more": [1, None]}


def with_broken(word, topics, written=str):
    chance = random.Random(1)
    a, b = ([(chance.choice(topics), chance.randrange(10**6)) for _ in range(120)] for _ in "ab")
    return explained(
        *(
            [Chat(written(f"{t} INC{n}"), side is a or word not in t, start=n) for t, n in side]
            for side in (a, b)
        )
    )


@pytest.mark.parametrize(
    "written",
    [
        lambda text: BANNER + text,
        lambda text: json.dumps(ENVELOPE | {"body": text}),
        lambda text: json.dumps(ENVELOPE | {"parts": [{"text": BANNER + text}]}),
    ],
    ids=["banner", "json", "both"],
)
def test_the_request_is_found_and_quoted_inside_its_wrapping(written):
    [group] = groups(with_broken("Überweisung", ["Überweisung", "Urlaub", "Zeugnis", "Spesen"], written))
    assert (group.label, group.a_rate, group.b_rate) == ('requests that say "überweisung"', 1, 0)
    assert all("Überweisung" in each.request[:60] for each in group.examples)


@pytest.mark.parametrize("name", ["s3", "2fa", "oauth2"])
def test_a_name_with_a_digit_marks_a_group(name):
    found = with_broken(name, ["s3", "ec2", "2fa", "oauth", "oauth2"])
    assert [each.label for each in groups(found)] == [f'requests that say "{name}"']


def test_it_says_when_the_openings_tell_nothing():
    found = with_broken("vpn", ["vpn", "wifi"], lambda _: "I need help")
    assert "100% of the conversations open with the same words" in str(found)


def test_a_step_that_was_dropped_is_not_made_to_look_harmless():
    def side(verifies):
        reset = Chat("password", verifies, calls=[("verify", {}, None)] * verifies + [("reset", {}, None)])
        return [replace(Chat("wifi") if n % 4 else reset, start=n) for n in range(200)]

    report = str(explained(side(True), side(False)))
    assert "[2] calls verify in 0% of conversations" in report
    assert "it marks group 1" in report
    assert "without" not in report
