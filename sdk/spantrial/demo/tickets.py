"""Seeded support tickets, and the orders that they are about."""

import random
from dataclasses import dataclass

ITEMS = ("desk lamp", "rain jacket", "coffee grinder", "backpack", "keyboard", "yoga mat", "kettle", "tent")
CARRIERS = ("UPS", "DHL", "FedEx")
QUESTIONS = {
    "delivery": (
        "Where is my order {order_id}?",
        "When will the {item} from order {order_id} arrive?",
        "Could you check the status of order {order_id}?",
    ),
    "refund": (
        "I would like a refund for order {order_id}, please.",
        "Please refund the {item} in order {order_id}.",
    ),
    "returns": (
        "Can I return the {item} from order {order_id}?",
        "How long do I have to send back order {order_id}?",
    ),
}
GIFT_CARD = ("I paid with a gift card.", "It was bought with my gift card.", "Put it back on the gift card.")


@dataclass(frozen=True)
class Ticket:
    number: int
    topic: str
    question: str
    order: dict[str, str | float]
    difficulty: float  # 0 to 1, the same for every version
    follows_up: bool


def make_tickets(count: int) -> list[Ticket]:
    chance = random.Random(0)
    tickets = []
    for number in range(count):
        order: dict[str, str | float] = {
            "order_id": f"A-{1001 + number}",
            "item": chance.choice(ITEMS),
            "total": chance.randrange(15, 240) + 0.5,
            "carrier": chance.choice(CARRIERS),
            "tracking": f"TRK{chance.randrange(10**5, 10**6)}",
            "days_to_go": chance.randrange(2, 7),
        }
        topic = chance.choice(list(QUESTIONS))
        question = chance.choice(QUESTIONS[topic]).format(**order)
        order["paid_with"] = "gift_card" if topic == "refund" and number % 5 < 2 else "card"
        if order["paid_with"] == "gift_card":
            question += " " + GIFT_CARD[number % len(GIFT_CARD)]
        tickets.append(Ticket(number, topic, question, order, chance.random(), chance.random() < 0.3))
    return tickets
