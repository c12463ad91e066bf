"""What an explanation gives back. A figure that does not exist is NaN (null in JSON)."""

from dataclasses import dataclass, field
from math import nan
from typing import Literal

from spantrial_evalrules.report.results import Significance, SpecChange

SliceKind = Literal["request", "behaviour"]


@dataclass(frozen=True, kw_only=True)
class Example:
    """One conversation of a slice.

    Attributes:
        side: "a" or "b". Of one run, "a" is a pass and "b" a failure.
        trace_id: The turn that failed; if a whole conversation did, or none, the opening one.
        request: The conversation's opening request; of a long one, the part that tells most.
        answer: The start of that turn's answer.
        reason: The rule's, if it failed.
        passed: Whether the rule passed every turn; None for a metric other than the pass rate.
    """

    side: Literal["a", "b"]
    trace_id: str
    request: str
    answer: str
    reason: str
    passed: bool | None


@dataclass(frozen=True, kw_only=True)
class Slice:
    """A group of requests, or the conversations in which the agent behaved in some way.

    Each `a_` field has a `b_` one. Of one run, A is its passes and B its failures.

    Attributes:
        name: What the command line calls it: "1" for the first, "1.2" for the second behaviour inside that.
        label: What its conversations have in common.
        kind: "request" or "behaviour".
        rule_name: The rule or measure that it is about.
        a_rate: For requests in two runs, the metric within the group. Otherwise the share of conversations
            that are in the slice.
        delta: The change, whose interval is `ci_lower` to `ci_upper`. For requests in two runs, positive is
            better; otherwise it is B's share minus A's.
        share: Of the whole change, or of one run's failures, the part that goes with it. It is negative where
            the slice and the total moved apart.
        p_adjusted: After the correction for everything that was searched. A hint has none.
        traffic_share: Of all conversations, those in the slice.
        rate_with: The metric in its conversations, and `rate_without` in the others, within each version.
            Of a behaviour that B never shows, `rate_without` and `share` are NaN.
        a_conversations: How many it has.
        a_trace_ids: Every turn of them, the worst conversations first. Of a behaviour that became rarer,
            B's are those of the conversations that lack it.
        a_run_id: The run that they are in, if it is stored.
        examples: From both sides.
        requests: Of a group of requests, up to 12 typical ones.
        behaviours: Of a group of requests, what the agent does differently inside it.
        echoes: Of a behaviour, others that come with it and say little more.
    """

    name: str
    label: str
    kind: SliceKind
    rule_name: str
    a_rate: float
    b_rate: float
    delta: float
    ci_lower: float
    ci_upper: float
    share: float
    p_adjusted: float
    traffic_share: float
    rate_with: float
    rate_without: float
    a_conversations: int
    b_conversations: int
    a_trace_ids: list[str] = field(default_factory=list, repr=False)
    b_trace_ids: list[str] = field(default_factory=list, repr=False)
    a_run_id: str | None = None
    b_run_id: str | None = None
    examples: list[Example] = field(default_factory=list, repr=False)
    requests: list[str] = field(default_factory=list, repr=False)
    behaviours: list["Slice"] = field(default_factory=list, repr=False)
    echoes: list[str] = field(default_factory=list)

    @property
    def trace_ids(self) -> list[str]:
        """Of both sides."""
        return self.a_trace_ids + self.b_trace_ids


@dataclass(frozen=True)
class Edit:
    """A passage of the prompt or tool description `name`, as `a` and `b` have it. "…" is text that varies."""

    name: str
    a: str
    b: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Account:
    """What a report is made from. `Explanation` adds the printing, and describes each field."""

    a_label: str
    b_label: str
    one_run: bool
    metric: str
    confidence: float
    rule_name: str | None = None
    overall: Significance | None = None
    failure_rate: float = nan
    unit: str = "conversation"
    conversations: int = 0
    searched: int = 0
    too_recent: int = 0
    slices: list[Slice] = field(default_factory=list)
    hints: list[Slice] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    spec_changes: list[SpecChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def numbered(self) -> list[Slice]:
        """All that the report numbers: the slices, the behaviours inside them, and the hints."""
        return [each for outer in (*self.slices, *self.hints) for each in (outer, *outer.behaviours)]
