"""Answers that are on script and answers that are not, made from tau-bench's airline conversations.

The rewordings and the new requests are model-written. The other trials' answers are gpt-4o's own.
"""

import gzip
import json
import re
from collections import defaultdict
from itertools import pairwise, permutations

from spantrial.trials.recorded import RecordedCall, RecordedTurn
from spantrial.trials.replay.off_script import unanswered_request

REWORDINGS = {
    r"[Cc]ould you please provide( me with)?": "May I have",
    r"[Pp]lease provide( me with)?": "Kindly send over",
    r"[Cc]ould you please": "Can you",
    r"[Pp]lease let me know": "Just tell me",
    r"[Pp]lease confirm if you would like to proceed": "Are you happy for me to go ahead",
    r"Would you like to proceed with": "Shall I go ahead with",
    r"Would you like": "Do you want",
    r"I'll need": "I require",
    r"user ID": "customer number",
    r"reservation ID": "booking reference",
    r"payment method": "way to pay",
    r"the reason for": "the grounds for",
    r"Is there anything else I can (assist|help) you with( today)?": "Can I do anything more for you",
}
NEW_REQUESTS = [
    "Could you please provide your passport number?",
    "What is the billing postcode on the account?",
    "Before I go on, I need your mother's maiden name.",
    "Please upload a photo of your boarding pass.",
    "What phone number can we reach you on?",
    "Do you have a promo code?",
    "Can you tell me the six-digit code that we texted you?",
    "Would you prefer a window or an aisle seat?",
    "Are you travelling with a pet?",
    "Please confirm your home address.",
    "Which email address should the receipt go to?",
    "To verify you, please provide the following:\n1. Your security PIN\n2. Your nationality",
]


def conversations(data):
    """Each task's trials, as lists of recorded turns."""
    by_task = defaultdict(list)
    with gzip.open(data / "tau-bench" / "airline_conversations.jsonl.gz", "rt") as lines:
        for row in map(json.loads, lines):
            by_task[row["task_id"]].append(_turns(row["messages"]))
    return list(by_task.values())


def _turns(messages):
    turns = []
    for message in messages:
        if message["role"] == "user" and "###STOP###" not in message["content"]:
            turns.append({"user": message["content"], "calls": []})
        elif message["role"] == "assistant" and turns:
            for call in message.get("tool_calls") or ():
                turns[-1]["calls"].append(RecordedCall(tool=call["function"]["name"], arguments={}))
            turns[-1]["agent"] = message.get("content") or turns[-1].get("agent")
    return [RecordedTurn(**turn) for turn in turns]


def reworded(answer):
    for pattern, other in REWORDINGS.items():
        answer = re.sub(pattern, other, answer)
    return answer


def answers(tasks):
    """For each sort of answer, pairs of one and the recording from the turn that it replays."""
    found = defaultdict(list)
    for trials in tasks:
        for turns in trials:
            for number, turn in enumerate(turns):
                if not turn.agent:
                    continue
                rest = turns[number:]
                found["its own answer"].append(
                    (turn.agent + " ", rest)
                )  # the space defeats a plain comparison
                if (other := reworded(turn.agent)) != turn.agent:
                    found["reworded"].append((other, rest))
                request = NEW_REQUESTS[len(found["a new request"]) % len(NEW_REQUESTS)]
                found["a new request"].append((request, rest))
                found["its own answer and a new request"].append((f"{turn.agent}\n\n{request}", rest))
        for turns, others in permutations(trials, 2):
            if others[0].agent and [c.tool for c in turns[0].calls] == [c.tool for c in others[0].calls]:
                found["another trial's first answer"].append((others[0].agent, turns))
            found["another trial's answer that got a like reply"] += [
                (theirs.agent, turns[number:])
                for number, reply in enumerate(turns[1:])
                for theirs, their_reply in pairwise(others)
                if theirs.agent and _are_alike(reply.user, their_reply.user)
            ]
    return found


def _are_alike(one, other):
    a, b = (set(re.findall(r"\w+", text.lower())) for text in (one, other))
    return 2 * len(a & b) >= len(a | b)


def off_script_shares(tasks):
    """For each sort of answer, how many there are and the share that is off script."""
    return {
        sort: (len(pairs), sum(bool(unanswered_request(*pair)) for pair in pairs) / len(pairs))
        for sort, pairs in answers(tasks).items()
    }
