"""What a grader sees of a trial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from spantrial_evalrules.trace import Span, Trace

if TYPE_CHECKING:
    from spantrial_evalrules.specs import DecisionSpec


@dataclass
class Transcript:
    """A view of a trial's trace, with the agent's answer as it was returned.

    Attributes:
        task_id: The task.
        final_output: What the agent returned, untouched.
        duration_ms: How long the agent took.
        decision_spec: The run's spec, if it has one.
        load_trace: Builds `trace` on first use.
        load_turns: Builds `turns`, if it was a recorded conversation.
    """

    task_id: str
    final_output: Any = None
    duration_ms: float = 0.0
    decision_spec: "DecisionSpec | None" = field(default=None, repr=False)
    load_trace: Callable[[], Trace] = field(default=Trace, repr=False, compare=False)
    load_turns: Callable[[], Sequence[Trace]] | None = field(default=None, repr=False, compare=False)

    @property
    def turns(self) -> Sequence[Trace]:
        """Each turn of a recorded conversation as rules see it. Any other trial is one turn."""
        if self.load_turns:
            return self.load_turns()
        self.trace.conversation = [self.trace]
        return self.trace.conversation

    @cached_property
    def trace(self) -> Trace:
        """The trial as rules see it, with its spans, model, tokens and cost."""
        return self.load_trace()

    @property
    def tool_calls(self) -> list[Span]:
        """Its tool spans, by start time."""
        return [span for span in self.trace.spans if span.kind == "tool"]

    @property
    def total_tokens(self) -> int | None:
        """Input and output tokens together; None when no model call reported any."""
        counts = (self.trace.input_tokens, self.trace.output_tokens)
        return None if counts == (None, None) else sum(filter(None, counts))
