"""With the real models, which the first run downloads."""

import random
import subprocess
import sys

import pytest

pytest.importorskip("onnxruntime")

from spantrial_evalrules.errors import Unavailable
from spantrial_evalrules.keyless import (
    encoder,
    entailment,
    hallucination,
    local_hallucination,
    local_sentiment,
)
from spantrial_evalrules.trace import Span, Trace
from testkit.bank_requests import coverage
from testkit.shop_traffic import Chat, explained


@pytest.fixture(scope="module")
def models():
    try:
        encoder.shared(), entailment.shared()
    except Unavailable as error:
        pytest.skip(str(error))


def over(context, answer):
    return Trace(output=answer, load_spans=lambda _: [Span(kind="retriever", documents=[context])])


def test_the_numpy_model_gives_what_transformers_gives(models):
    found = entailment.shared()("The shop is closed on Sundays.", "The shop opens on Sundays.")
    assert found == pytest.approx([-0.0022, -7.3748, -6.4338], abs=1e-3)


def test_a_contradiction_in_the_same_words_is_caught(models):
    trace = over("Gift cards are not refundable.", "Gift cards are refundable.")
    verdict = local_hallucination.hallucination(trace)
    assert verdict.passed is False
    assert "Gift cards are not refundable." in verdict.reason


def test_a_paraphrase_passes(models):
    trace = over("The Eiffel Tower is 330 metres tall.", "The tower stands 330 m high.")
    assert local_hallucination.hallucination(trace).passed


@pytest.mark.parametrize(
    "trace",
    [
        over("Returns take 30 days.", "Returns take 60 days."),
        over('{"status": "open"}', "It is open."),
        over("", "Hi"),
    ],
)
def test_figures_and_json_are_left_to_the_keyless_method(trace):
    assert local_hallucination.hallucination(trace) == hallucination.hallucination(trace)


def test_sentiment(models):
    messages = ["I want to cancel my order", "This is a disaster. " * 500, "取消订单"]
    assert [local_sentiment.sentiment(Trace(input=text)).passed for text in messages] == [True, False, None]


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("sys.modules['onnxruntime'] = None", "InvalidInput: A local model needs spantrial's"),
        ("os.environ.update(HF_HUB_OFFLINE='1', HF_HUB_CACHE=sys.argv[1])", "Unavailable: Cannot download"),
    ],
)
def test_a_missing_extra_or_model_is_explained(setup, message, tmp_path):
    code = f"import os, sys; {setup}; from spantrial_evalrules.keyless import encoder; encoder.shared()"
    result = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("opening", ["", "Hello there. " * 6], ids=["short", "too long to quote"])
def test_embeddings_join_requests_that_share_a_meaning(models, opening):
    pets = "dog puppy cat kitten hamster parrot rabbit terrier poodle spaniel beagle labrador"
    others = "invoice tax receipt payroll laptop printer router monitor passport visa flight hotel"
    chance = random.Random(1)

    def side(broken):
        topics = [chance.choice([pets, others, others, others]) for _ in range(300)]
        texts = [" ".join(chance.sample(each.split(), 2)) for each in topics]
        return [
            Chat(opening + text, each != broken, kind=each, start=chance.random())
            for text, each in zip(texts, topics, strict=True)
        ]

    sides = side(None), side(pets)
    found = explained(*sides, embeddings=True)
    assert len(found.slices) == 1
    assert coverage(found, sides, [pets])[2] > 0.95
