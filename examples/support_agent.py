"""The manual's running example: a shop's support agent, in three versions.

v2 answers questions about returns itself, which v1 often hands to a person. It also refunds everything to a
card, which fails for orders that were paid with a gift card. v3 keeps the gain and fixes the refunds.

The model and the customers are simulated by seeded chance, so this needs no key and no network.
"""

import random
from dataclasses import dataclass

import spantrial as st

MODEL = "gpt-4o-mini"  # only a label, which gives the simulated calls a price
PROMPTS = {
    "v1": "Help the customer. Refund the way that they paid.",
    "v2": "Help the customer. Answer questions about returns yourself. Refund to their card.",
    "v3": "Help the customer. Answer questions about returns yourself. Refund the way that they paid.",
}
SPECS = {
    version: st.DecisionSpec(
        model=st.ModelConfig(provider="openai", model_id=MODEL),
        prompts=st.PromptSpec.from_prompts(system_prompt=prompt, prompt_version=version),
    )
    for version, prompt in PROMPTS.items()
}


# The tools. The number of an order that was paid with a gift card starts with G.


@st.tool
def find_order(order: str) -> dict:
    return {"order": order, "status": "shipped", "paid_with": "gift_card" if order[0] == "G" else "card"}


@st.tool
def refund(order: str, method: str) -> dict:
    if (method == "gift_card") != (order[0] == "G"):
        return {"error": "the order was paid another way"}
    return {"status": "refunded"}


# The agent. Each version takes a message that ends in an order's number.


@st.agent
def v1(message: str) -> str:
    return reply(PROMPTS["v1"], message)


@st.agent
def v2(message: str) -> str:
    return reply(PROMPTS["v2"], message)


@st.agent
def v3(message: str) -> str:
    return reply(PROMPTS["v3"], message)


AGENTS = {"v1": v1, "v2": v2, "v3": v3}


def reply(prompt: str, message: str) -> str:
    answer = act(prompt, message)
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": message}]
    with st.span(f"chat {MODEL}", kind="llm", input=messages) as call:
        call.set_model(MODEL, provider="openai")
        call.set_usage(input_tokens=400 + len(prompt + message) // 4, output_tokens=len(answer) // 4)
        call.set_output(answer)
    st.outcome(not answer.startswith("Sorry"))
    return answer


def act(prompt: str, message: str) -> str:
    """Stands in for a model that follows its prompt, and sometimes gives up."""
    number = message.split()[-1].strip("?.!")
    order = find_order(number)
    is_hard = "return" in message and "returns" not in prompt
    if random.Random(message).random() < (0.35 if is_hard else 0.04):
        return "Sorry, a colleague will write to you."
    if "return" in message:
        return f"Yes, you can return order {number} within 30 days."
    if "refund" in message:
        method = "card" if "to their card" in prompt else order["paid_with"]
        if "error" in refund(number, method):
            return "Sorry, the refund did not go through."
        return f"Order {number} is refunded."
    return f"Order {number} has {order['status']}."


@st.rule
def resolved(trace: st.Trace) -> st.Verdict:
    """A rule for runs, replays and suites."""
    gave_up = trace.output.startswith("Sorry")
    return st.Verdict(passed=not gave_up, reason="the agent gave up" if gave_up else "")


# The customers.

REQUESTS = {  # each with its weight in the traffic
    "Where is order A{}?": 4,
    "When will you deliver order A{}?": 3,
    "Can I return the shoes in order A{}?": 2,
    "The jacket is too small. How do I return order A{}?": 2,
    "The lamp came broken, please refund order A{}.": 2,
    "I was sent the wrong book and want a refund for order A{}.": 2,
    "I paid with a gift card, please refund order G{}.": 3,
    "Can you refund my gift card for order G{}?": 2,
}


@dataclass
class Customer:
    id: str
    plan: str
    message: str


def customers(count: int, start: int = 0) -> list[Customer]:
    """Customer number n is the same in every process."""
    found = []
    for number in range(start, start + count):
        chance = random.Random(number)
        [request] = chance.choices(list(REQUESTS), list(REQUESTS.values()))
        plan = chance.choice(["free", "free", "pro"])
        found.append(Customer(f"u-{number}", plan, request.format(1000 + number)))
    return found


def chat(version: str, customer: Customer) -> tuple[str, str]:
    """Plays one conversation, and returns its session id and the agent's answer."""
    session = f"{version}-{customer.id}"
    with (
        st.using(agent_version=version, spec=SPECS[version]),
        st.conversation(session, user_id=customer.id, tags={"plan": customer.plan}),
    ):
        answer = AGENTS[version](customer.message)
        st.end_conversation()
    return session, answer


def traffic(version: str, count: int = 200, start: int = 0) -> list[tuple[str, str]]:
    """Gives one version a conversation with each of `count` customers."""
    return [chat(version, customer) for customer in customers(count, start)]


def thumbs(chats: list[tuple[str, str]]) -> list[tuple[str, bool]]:
    """Session ids with their votes. Half of the customers vote, and one in twenty of those is contrary."""
    votes = []
    for session, answer in chats:
        chance = random.Random(session)
        if chance.random() < 0.5:
            votes.append((session, answer.startswith("Sorry") == (chance.random() < 0.05)))
    return votes


def suite(count: int = 60) -> st.EvalSet:
    """The first customers' messages, as tasks for an offline experiment."""
    tasks = [st.Task(task_id=customer.id, input_data=customer.message) for customer in customers(count)]
    return st.EvalSet(name="support", tasks=tasks)
