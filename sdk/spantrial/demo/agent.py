"""A simulated support agent. Seeded chance, not a model, decides what it does and how long that takes."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import spantrial as st
from spantrial.demo.tickets import Ticket
from spantrial.tracing import RecordingSpan
from spantrial.tracing.blocks import Kind

NAME = "support-agent"
MODEL = "gpt-4o-mini"
RETURNS_POLICY = "Items can be returned within 30 days of delivery. Return shipping is free."
HAND_OFF = "I am sorry, I was unable to do that. Please write to our support team."


@dataclass(frozen=True)
class Version:
    name: str
    prompt: str
    skill: float  # it resolves the tickets that are easier than this, give or take some luck
    invents: float  # how often an answer holds a detail that no tool gave
    refunds_to: str | None = None  # whatever the order was paid with

    @property
    def spec(self) -> st.DecisionSpec:
        return st.DecisionSpec(
            model=st.ModelConfig(provider="openai", model_id=MODEL, temperature=0.7),
            prompts=st.PromptSpec.from_prompts(system_prompt=self.prompt, prompt_version=self.name),
        )


VERSIONS = (
    Version("v1", "Reply to the support ticket.", skill=0.70, invents=0.02),
    Version(
        "v2",
        "Resolve the support ticket yourself, give a concrete next step, and refund to the customer's card.",
        skill=0.98,
        invents=0.14,
        refunds_to="card",
    ),
)


class SimulatedAgent:
    def __init__(self, version: Version, ticket: Ticket, start_ns: int) -> None:
        self._version, self._ticket, self._now = version, ticket, start_ns
        self._chance = random.Random(f"{version.name} {ticket.number}")

    def converse(self) -> None:
        ticket = self._ticket
        resolved = ticket.difficulty + self._chance.gauss(0, 0.08) < self._version.skill
        tries, paid_with = resolved, ticket.order["paid_with"]
        resolved &= ticket.topic != "refund" or self._version.refunds_to in (None, paid_with)
        with st.conversation(f"{self._version.name}-{ticket.number}", user_id=f"user-{ticket.number % 250}"):
            with self._step(NAME, "agent", ticket.question) as turn:
                turn.set_attribute("topic", ticket.topic)
                self._say(turn, ticket.question, self._resolve() if tries else self._give_up())
                st.outcome(resolved)
            if ticket.follows_up:
                self._now += 40 * 10**9
                message = "Great, thank you!" if resolved else "This is useless. I am really annoyed."
                with self._step(NAME, "agent", message) as turn:
                    turn.set_attribute("topic", ticket.topic)
                    self._say(turn, message, "You are welcome!" if resolved else "I am sorry about that.")

    def _resolve(self) -> str:
        order, topic = self._ticket.order, self._ticket.topic
        self._call("lookup_order", "tool", {"order_id": order["order_id"]}, order)
        if topic == "delivery":
            answer = "Order {order_id} is with {carrier}, tracking {tracking}, due in {days_to_go} days."
        elif topic == "refund":
            method = self._version.refunds_to or order["paid_with"]
            refund = {"order_id": order["order_id"], "amount": order["total"], "method": method}
            self._call("issue_refund", "tool", refund, refund | {"status": "refund issued"})
            answer = "A refund of ${total:.2f} was issued for order {order_id}."
        else:
            self._call("search_policy", "retriever", "returns", [RETURNS_POLICY])
            answer = "The {item} can be returned within 30 days of delivery, and return shipping is free."
        if self._chance.random() < self._version.invents:
            answer += f" Use code SAVE{self._chance.randrange(100, 999)} for $25 off your next order."
        return answer.format(**order)

    def _give_up(self) -> str:
        order_id = self._ticket.order["order_id"]
        self._call("search_tickets", "tool", {"order_id": order_id}, {"order_id": order_id, "tickets": []})
        return HAND_OFF

    def _say(self, turn: RecordingSpan, message: str, answer: str) -> None:
        messages = [{"role": "system", "content": self._version.prompt}, {"role": "user", "content": message}]
        with self._step(f"chat {MODEL}", "llm", messages, ms=300 + 6 * len(answer)) as call:
            call.set_model(MODEL, "openai")
            call.set_usage(input_tokens=180 + len(str(messages)) // 4, output_tokens=len(answer) // 4)
            call.set_output(answer)
        turn.set_output(answer)

    def _call(self, name: str, kind: Kind, arguments: object, result: object) -> None:
        with self._step(name, kind, arguments, ms=80) as step:
            step.set_output(result)

    @contextmanager
    def _step(self, name: str, kind: Kind, given: object, ms: float = 2) -> Iterator[RecordingSpan]:
        with st.span(name, kind, input=given) as step:
            step.start_ns = self._now
            yield step
            self._now += int(ms * 1e6 * self._chance.lognormvariate(0, 0.35))
            step.end(self._now)
