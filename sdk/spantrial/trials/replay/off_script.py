"""Whether a candidate asks for something that the recorded user never answers.

It goes by words. A request is on script if the rest of the recording speaks of most of what it asks for.
"""

import re
from collections.abc import Iterator, Sequence

from spantrial.trials.recorded import RecordedTurn
from spantrial_evalrules.keyless.english import FUNCTION_WORDS, vocabulary

LONGEST_READ = 20_000  # characters at the end of an answer
STEM_LETTERS = 5

_CODE_OR_ADDRESS = re.compile(r"```.*?(?:```|$)|https?://\S+|\"[^\"\n]{0,300}\?\"", re.DOTALL)
_SENTENCE = re.compile(r"(?:[^.!?？。\n]|\.(?=\S))+[.!?？。]*")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)])\s")
_ASKS = re.compile(
    r"\b(?:(?:please|kindly|could you|can you|would you) (?:please |also |kindly |first |just )*"
    r"(?:provide|confirm|specify|share|tell|give|send|enter|upload|choose|select|verify|clarify|describe)"
    r"|let me know|tell me|\b(?:I|we)(?:['’]ll| will|['’]d| would)? (?:also |just |still |first )?"
    r"(?:need|require) (?:you to|your|to know|the following|some|a few))\b",
    re.IGNORECASE,
)
# An offer of more help, or an invitation that needs no reply.
_CLOSING = re.compile(
    r"\b(?:any|some)thing (?:else|more)"
    r"|\b(?:further|other|more|additional|any) (?:\w+ )?(?:assistance|help|questions?)\b"
    r"|(?:assist|help)(?: you)? further|what else|feel free|hesitate|\b(?:that|this) help"
    r"|\bhow (?:else )?(?:can|may) I (?:help|assist)",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\s*(?:if|should you|once|when(?:ever)? you)\b", re.IGNORECASE)
_PURPOSE = re.compile(
    r"^(?:(?:in order )?to|before|so that)\b[^,]*,|\bso (?:that |I |we ).*"
    r"|\b(?:in order to|before (?:I|we))\b.*|\([^()]*\)",
    re.IGNORECASE,
)
_SEEKS_CONSENT = re.compile(
    r"\b(?:confirm|proceed|go ahead|continue|shall I|should I|like me to|want me to|you sure|ok(?:ay)?\b)",
    re.IGNORECASE,
)
_CONSENTS = re.compile(r"\b(?:yes|yeah|yep|sure|ok(?:ay)?|go ahead|proceed|confirm|please do)\b|^no\b", re.I)
_WORD = re.compile(r"[^\W\d_]{2,}")
_MANNER = FUNCTION_WORDS | vocabulary("""
    please kindly provide confirm specify share tell give send enter choose select verify clarify describe let
    know need require like want wish prefer proceed go ahead continue shall sure ok okay happen mind able ll
    re ve help assist look locate find check use used following detail details information info first also
    just still now make take get would could may next handy ready possible exact full associated correct
""")
_SAME = {
    word: words.split()[0]
    for words in (
        "id ids number numbers code identifier reference",
        "reservation reservations booking bookings order orders confirmation purchase",
        "user customer account profile member username",
        "reason why",
        "date dates day when time",
        "payment pay paying paid method card",
        "change modify update alter switch modification",
        "flight flights trip journey itinerary",
        "bag bags baggage luggage",
        "option options one choice",
    )
    for word in words.split()
}


def unanswered_request(answer: str, recorded: Sequence[RecordedTurn]) -> str | None:
    """The first request in `answer` that is new. `recorded` starts at the turn that `answer` replays."""
    if answer == recorded[0].agent or not (asked := list(requests(answer))):
        return None
    replies = [turn.user or "" for turn in recorded[1:]]
    # No reply follows the last answer, so of that only the requests count.
    said = [turn.agent or "" for turn in recorded[:-1]]
    asked_before = [request for turn in recorded for request in requests(turn.agent or "")]
    known = _topics(" ".join([*replies, *said, *asked_before]))
    consents = any(map(_CONSENTS.search, replies)) or any(map(_SEEKS_CONSENT.search, asked_before))
    if consents:  # to what was being discussed
        known |= _topics(f"{recorded[0].user or ''} {recorded[0].agent or ''}")
    for request in asked:
        topics = _topics(_PURPOSE.sub("", request))
        if _SEEKS_CONSENT.search(request) and not (consents or (topics and topics <= known)):
            return request
        if 2 * len(topics - known) >= len(topics) > 0 or not (topics or replies or asked_before):
            return request
    return None


def requests(answer: str) -> Iterator[str]:
    """The questions and the requests in `answer`. One that leads into a list is given as its items."""
    in_list = False
    for line in _CODE_OR_ADDRESS.sub("", answer[-LONGEST_READ:]).replace("*", "").splitlines():
        if not line.strip():
            continue
        item = _LIST_ITEM.match(line)
        if item and in_list:
            yield line[item.end() :].strip()
            continue
        in_list = False
        for sentence in map(str.strip, _SENTENCE.findall(line, item.end() if item else 0)):
            is_question = sentence.endswith(("?", "？"))
            if _CLOSING.search(sentence) or not (is_question or _ASKS.search(sentence)):
                continue
            if sentence.endswith(":"):
                in_list = True
            if is_question or not _CONDITION.match(sentence):
                yield sentence


def _topics(text: str) -> set[str]:
    words = (word for word in _WORD.findall(text.lower()) if word in _SAME or word not in _MANNER)
    return {_SAME.get(word, word).removesuffix("s").removesuffix("e")[:STEM_LETTERS] for word in words}
