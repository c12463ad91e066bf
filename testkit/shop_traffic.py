"""A simulated shop's support traffic, with faults that can be planted in it, for testing explanations."""

import json
import random
import time
from dataclasses import dataclass, field

import numpy as np

import spantrial as st
from spantrial_collector.evaluation.explanations.in_memory import TracesSource
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.explain import engine
from spantrial_evalrules.trace import Span
from testkit.run_tables import rule, run

ITEMS = ["lamp", "jacket", "grinder", "backpack", "keyboard", "kettle", "tent", "mirror", "blender", "scarf"]
OPENERS = ["", "", "Hello, ", "Quick question: ", "Sorry to bother you. ", "Urgent! "]
REQUESTS = {
    "delivery": ["Where is my {item}, order {n}?", "When will the {item} arrive?", "Track parcel {n} for me"],
    "refund": ["Please refund the {item} in order {n}", "I want my money back for the {item}"],
    "voucher": ["Refund the {item}, I paid with a gift card", "My gift card was charged for a broken {item}"],
    "address": ["Change the address on order {n}", "I moved, can you send the {item} to my new address?"],
}
SHARES = {"delivery": 45, "refund": 25, "voucher": 10, "address": 20}
FAULTS = {  # each with the sentence that should come first
    "argument": "calls refund with method=store_credit",
    "skipped tool": "calls verify_customer",
    "tool errors": "gets an error from lookup_order",
}


@dataclass
class Chat:
    """A conversation of one turn. Each call is a tool's name, its arguments, and its error or None."""

    request: str
    passed: bool = True
    answer: str = ""
    calls: list = field(default_factory=list)
    kind: str = ""
    user: int = 0
    start: float = 0.0
    tags: dict = field(default_factory=dict)


def shop(count, seed, fault=None, *, how_often=0.4, failing=0.1):
    """A fault strikes `how_often` where it can. Most of those it strikes fail, and hand the customer off."""
    chance = random.Random(f"{seed} {fault}")
    return [_chat(chance, fault if chance.random() < how_often else None, failing) for _ in range(count)]


def _chat(chance, fault, failing):
    [kind] = chance.choices(list(SHARES), list(SHARES.values()))
    order = chance.randrange(10_000, 99_999)
    request = chance.choice(OPENERS) + chance.choice(REQUESTS[kind]).format(
        item=chance.choice(ITEMS), n=order
    )
    down = fault == "tool errors" or chance.random() < 0.01
    calls = [("lookup_order", {"order_id": order}, f"timed out after {order % 7} s" if down else None)]
    struck = down
    if down:
        calls += [calls[0]] * (chance.random() < 0.7)
    elif kind != "delivery":
        struck = fault == "skipped tool"
        calls += [("verify_customer", {"level": "basic"}, None)] * (not struck)
        refused = "the customer is not verified" if struck and chance.random() < 0.8 else None
        if kind == "address":
            calls.append(
                ("change_address", {"order_id": order, "country": chance.choice(["DE", "FR"])}, refused)
            )
        else:
            wrong = (fault == "argument" and kind == "voucher") or chance.random() < 0.01
            method = "store_credit" if wrong else "gift_card" if kind == "voucher" else "card"
            calls.append(("refund", {"amount": chance.randrange(5, 300), "method": method}, refused))
            struck |= wrong
    passed = chance.random() > (0.85 if struck else failing)
    answer = f"That is done for order {order}. Is there anything else?"
    if not passed and chance.random() < 0.8:
        calls.append(("transfer_to_human", {}, None))
        answer = "I am sorry, I could not sort that out. A colleague will write to you."
    tags = {"plan": chance.choice(["free", "pro", "team"])}
    return Chat(request, passed, answer, calls, kind, start=chance.random() * 86_400, tags=tags)


def record(chats, version, agent="shop", prompt="You help the customers of a shop."):
    """Through the SDK, at their times on the day before yesterday. Returns their trace ids."""
    ids, day = [], (time.time_ns() // 10**9 // 86_400 - 2) * 86_400
    st.init(agent_name=agent, instrument=False)
    for number, chat in enumerate(chats):
        with (
            st.using(agent_version=version),
            st.conversation(f"{version}-{number}", user_id=chat.user or None, tags=chat.tags),
            st.span(agent, "agent", input=chat.request) as turn,
        ):
            turn.start_ns = int((day + chat.start) * 1e9)
            for tool, arguments, error in chat.calls:
                with st.span(tool, "tool", input=arguments) as call:
                    call.set_output({"error": error} if error else {"status": "ok"})
            messages = [{"role": "system", "content": prompt}, {"role": "user", "content": chat.request}]
            with st.span("chat", "llm", input=messages) as call:
                call.set_output(chat.answer)
            turn.set_output(chat.answer)
            st.outcome(chat.passed)
            ids.append(turn.trace_id)
            turn.end(turn.start_ns + 10**9)
        if number % 2_000 == 0:
            st.flush()
    return ids


def evaluated(version, agent="shop"):
    scope = {"agent_id": agent}
    return st.evals.run(scope, agent_version=version, name=version, zero_configs=["task_completion_rate"])


def explained(*sides, paired=False, rules=None, live=False, embeddings=False, **options):
    """The engine and its SQL with no store, which is quick enough to repeat. A trace's id is like "b12".

    `rules` gives further rules' verdicts, by name and then by side.
    """
    tables, sources, cases = [], [], {}
    for name, chats in zip("ab", sides, strict=False):
        keys = [
            cases.setdefault(chat.request if paired else (name, at), len(cases))
            for at, chat in enumerate(chats)
        ]
        more = [rule(verdicts[name == "b"], each) for each, verdicts in (rules or {}).items()]
        table = run(
            keys,
            rule([chat.passed for chat in chats], "resolved"),
            *more,
            label=name,
            conversation=np.arange(len(chats)),
            declared=np.full(len(chats), paired),
            user=np.array([chat.user for chat in chats]),
            start=None if paired else np.array([chat.start for chat in chats]),
            live=live,
        )
        tables.append(table)
        sources.append(TracesSource([_trace(f"{name}{at}", chat) for at, chat in enumerate(chats)], []))
    return engine.explain(tables, sources, Options(**options), embeddings=embeddings)


def _trace(trace_id, chat):
    spans = [
        Span(kind="tool", tool_name=tool, tool_arguments=arguments, output=json.dumps({"error": error}))
        for tool, arguments, error in chat.calls
    ]
    tools = [call[0] for call in chat.calls]
    return st.Trace(
        trace_id=trace_id, input=chat.request, output=chat.answer, tools=tools, load_spans=lambda _: spans
    )
