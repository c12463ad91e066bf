"""A stored conversation as a task: masked, and named after what the user came for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from spantrial.tracing.capture.privacy import MaskFailed, Privacy, secrets_in
from spantrial.trials.recorded import RecordedTurn, as_data, opening_request
from spantrial.trials.tasks import Task, content_hash
from spantrial_collector.ingest.stored_text import SECRET, each_text
from spantrial_evalrules.errors import InvalidInput

NAME_LENGTH = 40
HASH_LENGTH = 8
SHORTEST_SECRET = 6  # a shorter one would also be found inside other words


def as_task(turns: Sequence[RecordedTurn], case: str | None, about: dict[str, Any], privacy: Privacy) -> Task:
    """The task that plays `turns`, with `about` as its metadata. Equal conversations get equal ids."""
    everything = [[turn.arguments, as_data(turn)] for turn in turns]
    secrets = sorted({s for s in secrets_in(everything) if len(s) >= SHORTEST_SECRET}, key=len, reverse=True)

    def masked(value: Any) -> Any:
        try:
            return each_text(privacy.data(value), partial(_without, secrets))
        except MaskFailed:
            raise InvalidInput("The mask raised or returned no text, so no task was saved.") from None

    turns = [_masked_turn(turn, masked) for turn in turns]
    opening = opening_request(turns)
    words = re.findall(r"[^\W_]+", masked(case) or (opening if isinstance(opening, str) else "task"))
    name = "-".join(words).lower()[:NAME_LENGTH].rstrip("-") or "task"
    content = [(turn.user, turn.arguments, list(map(as_data, turn.calls))) for turn in turns]
    about = about | {"failed": {rule: masked(reason) for rule, reason in about["failed"].items()}}
    if "baseline_output" in about:
        about["baseline_output"] = masked(about["baseline_output"])
    return Task(
        task_id=f"{name}-{content_hash(content)[:HASH_LENGTH]}",
        input_data=opening,
        tags=sorted(about["failed"]),
        metadata=about,
        recorded_turns=turns,
    )


def _masked_turn(turn: RecordedTurn, masked: Any) -> RecordedTurn:
    calls = [
        replace(
            call, arguments=masked(call.arguments), result=masked(call.result), message=masked(call.message)
        )
        for call in turn.calls
    ]
    texts = {name: masked(getattr(turn, name)) for name in ("user", "arguments", "session_id", "agent")}
    return replace(turn, calls=calls, **texts)


def _without(secrets: Sequence[str], text: str) -> str:
    """A secret that its name gives away in one place may be repeated without that name in another."""
    for secret in secrets:
        text = text.replace(secret, SECRET)
    return text
