"""What a rule says of a trace, and the stored description of the rule that said it."""

from dataclasses import dataclass, field
from typing import Any, Literal

VerdictStatus = Literal["scored", "unscored", "error"]
VERDICT_STATUSES = ("scored", "unscored", "error")
SCORED, UNSCORED, ERROR = range(3)  # the same, as arrays and the store number them
Level = Literal["trace", "session"]
DELAY = "delay_seconds"  # the metric of a verdict that rests on a score: how long that took to come
LATE = "late_seconds"  # the same, of a score that came too late to count
OUTCOME_SCORE = "outcome"  # the name of the score that a late outcome is, with the value 1 or 0


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a rule says of a trace. A rule sets `passed`, `score` or both; the run sets the ids.

    Attributes:
        passed: By default, whether `score` reaches the rule's threshold.
        score: From 0 to 1; higher is better. By default 1 for a pass and 0 for a failure.
        reason: The evidence, for people to read.
        status: "unscored" if the rule does not apply; "error" if it failed to judge.
        trace_id: The trace; of a conversation, its last turn.
        rule_name: The rule that gave it.
        runtime: How it was judged.
        metrics: Numbers that the rule measured, by name.
        input: What the user asked; of a conversation, its opening request. `st.evals.verdicts` fills it in.
        question_key: Set by the run where a judge gave it: equal verdicts that share it are one answer.
    """

    passed: bool | None = None
    score: float | None = None
    reason: str = ""
    status: VerdictStatus = "scored"
    trace_id: str = ""
    rule_name: str = ""
    runtime: str = ""
    metrics: dict[str, float] = field(default_factory=dict, kw_only=True)
    input: str | None = field(default=None, kw_only=True)
    question_key: str = field(default="", kw_only=True, repr=False, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleSpec:
    """A rule as data. Any rule but users' own code can be rebuilt from it.

    Attributes:
        name: Unique in a run.
        kind: "python" for users' code, "sql" for an expression, else the built-in's name.
        runtime: How it judges, for people to read.
        fingerprint: Changes whenever its verdicts could.
        level: Whether it judges traces or whole conversations.
        ceiling: Whether its pass rate is only an upper bound, shown as "at most".
        config: Its options, as JSON values.
        description: The docstring of users' code, which tells labellers what it checks.
    """

    name: str
    kind: str
    runtime: str
    fingerprint: str
    level: Level = "trace"
    ceiling: bool = False
    config: dict[str, Any] = field(default_factory=dict)
    description: str = field(default="", compare=False)

    @property
    def reads_scores(self) -> bool:
        """Whether it is a built-in rule whose verdicts may rest on scores that come later."""
        return self.kind == "score" or self.runtime == "outcome"

    @property
    def within_seconds(self) -> float:
        """How old a session must be for the rule to judge it."""
        return float(self.config.get("within") or 0) if self.kind == "score" else 0.0
