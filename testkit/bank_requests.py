"""Real banking requests as production traffic. A request is solved if it is routed to its intent."""

import gzip
import json
import random

from testkit.shop_traffic import Chat


def bank_requests(data):
    with gzip.open(data / "requests" / "banking.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def lost_intents(data):
    """By classifier, the three intents that it was trained without."""
    return json.loads((data / "requests" / "lost.json").read_text())


def split(requests, candidate, seed, share=0.5):
    """Each request goes to the classifier `base` or, with that chance, to `candidate`."""
    chance, sides = random.Random(seed), ([], [])
    for request in requests:
        in_b = chance.random() < share
        solved = request["routed"][candidate if in_b else "base"] == request["intent"]
        sides[in_b].append(
            Chat(request["text"], solved, kind=request["intent"], start=chance.random() * 86_400)
        )
    return sides


def coverage(found, sides, broken):
    """The precision, recall and F1 of the groups of requests, for requests of the `broken` kinds."""
    wanted = {
        f"{name}{at}"
        for name, chats in zip("ab", sides, strict=True)
        for at, chat in enumerate(chats)
        if chat.kind in broken
    }
    given = {trace_id for each in found.slices if each.kind == "request" for trace_id in each.trace_ids}
    both = len(wanted & given)
    return both / max(len(given), 1), both / len(wanted), 2 * both / (len(wanted) + len(given))
