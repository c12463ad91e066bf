"""Tasks, and the hash by which an edit to one is noticed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spantrial.tracing.capture.values import to_json
from spantrial.trials.recorded import RecordedTurn, as_data
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.runs.task_hash import task_hash

SHORT_HASH = 12


@dataclass(frozen=True, kw_only=True)
class Task:
    """One problem for an agent. The agent gets `input_data`; graders get the whole task.

    Attributes:
        task_id: Pairs its trials between runs. By default its name, else a hash of its input.
        name: What people call it.
        input_data: What the agent is called with.
        expected: The reference answer.
        description: A note for people.
        tags: Words to group tasks by.
        metadata: Anything else that graders need.
        recorded_turns: A conversation to play in place of `input_data`, with the results of its tools.
    """

    task_id: str = ""
    name: str = ""
    input_data: Any
    expected: Any = None
    description: str | None = None
    tags: Sequence[str] = field(default_factory=list)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    recorded_turns: Sequence[RecordedTurn] = ()

    def __post_init__(self) -> None:
        given = next((str(text) for text in (self.task_id, self.name) if text not in (None, "")), None)
        task_id = given or content_hash(self.input_data)[:SHORT_HASH]
        if not task_id.isprintable():
            raise InvalidInput(f"A task's id must be one line of text, not {task_id[:80]!r}.")
        object.__setattr__(self, "task_id", task_id)

    def to_dict(self) -> dict[str, Any]:
        """Its fields, without those that are unset."""
        always = ("input_data", "expected") if self.expected is not None else ("input_data",)
        data = {key: value for key, value in vars(self).items() if key in always or value}
        return (
            data | {"recorded_turns": list(map(as_data, self.recorded_turns))}
            if self.recorded_turns
            else data
        )


def content_hash(value: object) -> str:
    """A hash of `value` as JSON, whatever the order of its keys."""
    return task_hash(to_json(value))
