"""What a comparison gives back. A figure that does not exist is NaN (null in JSON), never 0."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import nan
from typing import Literal

from spantrial_evalrules.labels.results import CorrectedDelta
from spantrial_evalrules.stats.decision import Decision, Drift

Design = Literal["paired", "unpaired"]
Unit = Literal["task", "case", "trial", "conversation", "user", "split key"]
Timing = Literal["side_by_side", "before_after"]
GuardKind = Literal["relative", "change", "level"]
GuardStatus = Literal["held", "broken", "undecided"]


@dataclass(frozen=True, kw_only=True)
class Significance:
    """The test of one change. `delta` and its interval are signed so that positive is better.

    Attributes:
        design: "paired" or "unpaired".
        units: Cases if paired; else the units of both sides, which are `a_units` and `b_units`.
        a_mean: A's mean over the units compared, as `b_mean` is B's.
        delta: The change, whose interval is `ci_lower` to `ci_upper`.
        p_value: Before adjustment. `p_value_exact` says whether the test was exact.
        p_adjusted: After Holm's adjustment over the rules.
        significant: Whether the interval excludes 0 and the adjusted p-value agrees.
        verdict: What that means, given the threshold.
        reason: Why the verdict is not the one that the figures alone suggest.
        unit: What counts as one independent observation.
        whole_conversations: Whether conversations were scored whole, since their lengths differ by version.
        same_length: Whether the versions shared conversations, whose parts were compared at equal length.
        timing: Of unpaired traffic, "side_by_side" or "before_after".
        a_outside: Side by side, A's conversations from periods in which B did not run; `b_outside` is B's.
        history_hours: Before and after, the history that shows how periods differ; 0 if it is too short.
        period_margin: What that adds to each side of the interval, in quadrature.
        too_recent: Conversations left out because they, or others begun before them, are open or young.
        score_delay_seconds: How old a session must be to count, so that its scores have come.
    """

    design: Design
    units: int = 0
    a_units: int = 0
    b_units: int = 0
    a_mean: float = nan
    b_mean: float = nan
    delta: float = nan
    ci_lower: float = nan
    ci_upper: float = nan
    p_value: float = nan
    p_value_exact: bool = False
    p_adjusted: float = nan
    significant: bool = False
    verdict: Decision = "insufficient_evidence"
    reason: str = ""
    unit: Unit = "conversation"
    whole_conversations: bool = False
    same_length: bool = False
    timing: Timing | None = None
    a_outside: int = 0
    b_outside: int = 0
    history_hours: float = 0.0
    period_margin: float = 0.0
    too_recent: int = 0
    score_delay_seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Segment:
    """One value of `by`.

    Attributes:
        name: The value.
        a_total: A's verdicts in it, as `b_total` is B's.
        significance: The change within it.
    """

    name: str
    a_total: int
    b_total: int
    significance: Significance


@dataclass(frozen=True, kw_only=True)
class EvalCompareRuleDelta:
    """One rule in both runs. Each `a_` field has a `b_` one, and both equal the run's own summary.

    Attributes:
        rule_name: The rule.
        runtime: How it judges.
        a_total: Passes and failures, of which `a_passed` passed.
        a_pass_rate: Their ratio. `delta_pass_rate` is B's minus A's.
        a_avg_score: Their mean score. `delta_avg_score` is B's minus A's.
        a_unscored: Verdicts on which the rule did not apply.
        a_errors: Verdicts on which the rule or the infrastructure failed.
        a_crashed: Failures because the agent raised or timed out.
        significance: The test of the change, with the rule's verdict.
        ceiling: Whether the rates are only upper bounds.
        rule_changed: Whether the rule's fingerprint differs between the runs.
        left_out: Whether it applied to no trace, and so has no say in the verdict.
        traffic: Of a paired comparison, the test over all traces, unpaired.
        segments: The change in each segment of `by`.
        adjusted: The change with both sides weighted to one mix of segments.
        corrected: The change by people's labels, where both runs have enough.
    """

    rule_name: str
    runtime: str
    a_total: int
    b_total: int
    a_passed: int
    b_passed: int
    a_pass_rate: float
    b_pass_rate: float
    delta_pass_rate: float
    a_avg_score: float
    b_avg_score: float
    delta_avg_score: float
    a_unscored: int
    b_unscored: int
    a_errors: int
    b_errors: int
    a_crashed: int
    b_crashed: int
    significance: Significance
    ceiling: bool = False
    rule_changed: bool = False
    left_out: bool = False
    traffic: Significance | None = None
    segments: list[Segment] = field(default_factory=list)
    adjusted: Significance | None = None
    corrected: CorrectedDelta | None = None


@dataclass(frozen=True, kw_only=True)
class EvalCompareFlip:
    """A pair of traces that one rule judged differently. Each `a_` field has a `b_` one.

    Attributes:
        trace_id: B's trace, as `a_trace_id` is A's.
        rule_name: The rule.
        a_passed: Its verdict, with `a_score` and `a_reason`.
        case_id: The case that both traces are of.
        label: The declared case, else the user's words; for a whole conversation, its opening request.
    """

    trace_id: str
    rule_name: str
    a_passed: bool
    b_passed: bool
    a_score: float
    b_score: float
    a_trace_id: str
    case_id: str | None
    a_reason: str
    b_reason: str
    label: str


@dataclass(frozen=True)
class FlipGroup:
    """Adjacent flips of one rule in one direction."""

    rule_name: str
    fixed: bool
    count: int


@dataclass(frozen=True)
class Coverage:
    """How the traces of two runs pair up.

    Attributes:
        both: Pairs.
        a_only: A's other traces, as `b_only` is B's.
    """

    both: int
    a_only: int
    b_only: int


@dataclass(frozen=True, kw_only=True)
class Side:
    """One run, and how much of its evidence is there.

    Attributes:
        label: What the report calls it.
        run_id: Of a stored run.
        agent_id: If all its traces are of one.
        agent_version: If all its traces are of one.
        spec_fingerprints: Of the specs that its traces had.
        started: When its first trace began, as `ended` is when its last did.
        received: Traces in scope, of which `sampled` are in the run.
        dropped_spans: Spans that the SDK said it had dropped.
        sessions: Conversations in the run.
        incomplete: Traces that lack a span.
        crashed: Traces in which the agent raised or timed out.
        unscored: Traces that no rule scored.
        errored: Traces on which any rule gave an error.
    """

    label: str
    run_id: str | None
    agent_id: str | None
    agent_version: str | None
    spec_fingerprints: list[str]
    started: datetime | None
    ended: datetime | None
    received: int
    dropped_spans: int
    sampled: int
    sessions: int
    incomplete: int
    crashed: int
    unscored: int
    errored: int


@dataclass(frozen=True)
class SpecChange:
    """The field at `path` in the spec, such as model.temperature, with its values `a` and `b`."""

    path: str
    a: object
    b: object


@dataclass(frozen=True, kw_only=True)
class Measure:
    """Latency, tokens, cost or the error rate beside the rules. `delta` is plain B minus A."""

    name: str
    a_mean: float
    b_mean: float
    delta: float
    ci_lower: float
    ci_upper: float


@dataclass(frozen=True, kw_only=True)
class Guard:
    """One limit on cost, tokens, errors or duration, and whether B keeps to it.

    Attributes:
        guard: As it was written.
        status: "held" if the whole interval is within the limit, "broken" if none is, else "undecided".
        measure: "cost" (USD), "tokens", "error_rate" or "duration" (ms).
        quantile: Of the duration, such as 0.95; None for a mean.
        kind: What is limited: B over A, less 1 ("relative"), B minus A ("change"), or B itself ("level").
        limit: The most that `value` may be.
        a_value: The measure in A, as `b_value` is in B.
        value: What is limited, from `ci_lower` to `ci_upper`. An end that has no bound is NaN.
        per_conversation: Whether it is summed over each conversation, since their lengths differ by version.
        reason: Why it is undecided, where a wider interval than the limit is not all.
    """

    guard: str
    status: GuardStatus
    measure: str
    quantile: float | None
    kind: GuardKind
    limit: float
    a_value: float
    b_value: float
    value: float
    ci_lower: float
    ci_upper: float
    per_conversation: bool = False
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class SplitStage:
    """A split while it had one set of shares.

    Attributes:
        started: When its first trace began.
        stated_share: B's share of what goes to A or B.
        a_keys: The distinct keys seen under A, as `b_keys` are under B.
        mismatch: Whether chance cannot explain how far those are from the stated share.
    """

    started: datetime
    stated_share: float
    a_keys: int
    b_keys: int
    mismatch: bool


@dataclass(frozen=True, kw_only=True)
class SplitCheck:
    """The `st.split` that randomised two runs' traffic.

    Attributes:
        name: The split's name.
        b_share: B's share of all its traffic, as last stated.
        stages: One for each set of shares in which both versions had some.
        mismatch: If the shares seen are not those stated, the figures and the likely cause. It blocks a pass.
    """

    name: str
    b_share: float
    stages: list[SplitStage]
    mismatch: str


@dataclass(frozen=True, kw_only=True)
class TaskDelta:
    """One task in both runs.

    Attributes:
        task_id: The task.
        baseline: Its mean over `n_baseline` trials, as `candidate` is over `n_candidate`.
        delta: The change, signed so that positive is better.
        p_value: From its own trials. `p_adjusted` is after Holm's adjustment over the tasks.
    """

    task_id: str
    baseline: float
    candidate: float
    delta: float
    n_baseline: int
    n_candidate: int
    p_value: float
    p_adjusted: float


@dataclass(frozen=True, kw_only=True)
class Reliability:
    """For `k` trials of a task, the chance that any passes (pass@k) and that all do (pass^k), in A and B."""

    k: int
    a_pass_at_k: float
    b_pass_at_k: float
    a_pass_hat_k: float
    b_pass_hat_k: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    """What a report is made from. `Comparison` adds the printing, and describes each field."""

    metric: str
    direction: Literal["higher", "lower"]
    threshold: float
    confidence: float
    design: Design
    trials: bool
    a: Side
    b: Side
    coverage: Coverage
    per_rule: list[EvalCompareRuleDelta]
    verdict: Decision
    exit_code: int
    what_changed: list[str]
    spec_changes: list[SpecChange]
    flips: Sequence[EvalCompareFlip]
    flips_regressed: int
    flips_fixed: int
    flip_groups: list[FlipGroup]
    measures: list[Measure]
    notes: list[str]
    worse_groups: Sequence[str] = field(default=(), compare=False)
    guards: list[Guard] = field(default_factory=list)
    rises: list[Guard] = field(default_factory=list)
    split: SplitCheck | None = None
    by: str | None = None
    drift: Drift | None = None
    sessions_needed: int | None = None
    sessions_needed_of_each: bool = False
    # The rest is about the rule that decided the verdict.
    rule_name: str | None = None
    delta: float = nan
    raw_delta: float = nan
    ci_lower: float = nan
    ci_upper: float = nan
    p_value: float = nan
    p_value_exact: bool = False
    significant: bool = False
    readings: list[str] = field(default_factory=list)
    half_width: float = nan
    tasks_for_threshold: int | None = None
    per_task: Sequence[TaskDelta] = ()
    tasks_moved: int = 0
    tasks_changed: list[str] = field(default_factory=list)
    recheck: list[str] = field(default_factory=list)
    recheck_num_runs: int | None = None
    recheck_tasks: list[TaskDelta] = field(default_factory=list)
    task_p_values: dict[str, float] = field(default_factory=dict)
    reliability: list[Reliability] = field(default_factory=list)
    next_command: str | None = None
