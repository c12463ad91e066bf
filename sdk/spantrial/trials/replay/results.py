"""What a replay gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from spantrial_collector.evaluation.runs.models import Run
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.explain.difference import Difference
from spantrial_evalrules.report.results import EvalCompareFlip

RECHECK_TRIALS = 8


@dataclass(frozen=True, kw_only=True)
class Played:
    """A replayed turn.

    Attributes:
        trace_id: Its trace.
        baseline_trace_id: The trace that it replays.
        session_id: The same for the turns of one playing of a conversation.
        diverged: Why it left the recording, if it did.
        missing: "diverged", "off_script" or "infra_error", if it is missing evidence and so not scored.
        why_missing: The reason for that.
        cut_short: Whether the conversation ended here because it had the most turns allowed.
    """

    trace_id: str
    baseline_trace_id: str
    session_id: str
    diverged: str | None
    missing: str | None
    why_missing: str | None
    cut_short: bool


@dataclass(frozen=True, kw_only=True)
class ReplayFlip(EvalCompareFlip):
    """A flip, with what only a replay knows.

    Attributes:
        first_difference: Where the two traces first differ; None when only the verdicts do.
        b_passes: How many of the candidate's trials on this baseline trace passed.
        b_trials: How many there were.
    """

    first_difference: Difference | None
    b_passes: int
    b_trials: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Replay:
    """The result of a replay. Print it for the report.

    Attributes:
        run: The candidate's traces, judged by the baseline's rules.
        baseline: The run that was replayed.
        comparison: Of the two. Each of its flips is a ReplayFlip.
        diverged: The turns that left the recording.
        off_script: The first turn of each conversation that went off script.
        again: What `recheck` calls.
    """

    run: Run
    baseline: Run
    comparison: Comparison
    diverged: list[Played]
    off_script: list[Played]
    again: Callable[[int], "Replay"] = field(compare=False)

    @property
    def id(self) -> str:
        """The id of `run`."""
        return self.run.id

    def recheck(self, trials: int = RECHECK_TRIALS) -> "Replay":
        """Play the conversations that flipped again, `trials` times each."""
        return self.again(trials)

    def __repr__(self) -> str:
        return repr(self.comparison)
