"""Labels, and what is computed from them. A rate over nothing is NaN, never 0."""

from dataclasses import dataclass
from math import isnan

from spantrial_evalrules.plaintext import one_line

UNNAMED = "(unnamed)"  # the labeller of a label that was stored without one
PAIRS_REPORTED = 20
FEWEST_RANDOM_LABELS = 30  # a run; the smallest number at which the corrected interval was simulated


@dataclass(frozen=True)
class Label:
    """Whether `labeller` holds that a trace should pass a rule, and a `note` on why."""

    trace_id: str
    rule_name: str
    passed: bool | None  # None withdraws the labeller's earlier label
    note: str = ""
    labeller: str = ""


@dataclass(frozen=True)
class Unlabelled:
    """A trace to label for `rule_name`: its `input`, `output` and `transcript`, but no verdict."""

    trace_id: str
    rule_name: str
    input: str | None
    output: str | None
    transcript: str


@dataclass(frozen=True)
class Estimate:
    """A `value` with its interval, `ci_lower` to `ci_upper`."""

    value: float
    ci_lower: float
    ci_upper: float

    def __str__(self) -> str:
        return "n/a" if isnan(self.value) else f"{self.value:.2f} [{self.ci_lower:.2f}, {self.ci_upper:.2f}]"


@dataclass(frozen=True)
class LabellerPair:
    """Labellers `a` and `b` both labelled `shared` traces, and `agreed` on some. `kappa` is Cohen's."""

    a: str
    b: str
    shared: int
    agreed: int
    kappa: Estimate

    def __str__(self) -> str:
        names = " and ".join(one_line(name) or UNNAMED for name in (self.a, self.b))
        return f"{names} agree on {self.agreed:,} of {self.shared:,}, kappa {self.kappa}"


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration:
    """A rule against people. A pass is the positive class. A trace counts once, as most labelled it.

    Attributes:
        rule_name: The rule.
        random: Whether only labels from the random draw were used.
        confidence: Of the intervals.
        true_passes: What both passed, as `true_fails` is what both failed.
        false_passes: What the rule passed and people failed; `false_fails` is the reverse.
        sensitivity: The share of people's passes that the rule passes.
        specificity: The share of people's failures that the rule fails.
        kappa: Cohen's agreement beyond chance.
        skipped: Drawn traces that were passed over, where that alone makes `random` false; else 0.
        tied: Traces that are left out, since as many people passed them as failed them.
        overlap: Traces that several people labelled.
        unanimous: Those of them on which all agree.
        pairs: How well two labellers agree, for the 20 pairs that share the most traces.
        repeats: How many times the judge was asked again about each of `repeated` traces; else 1.
        repeated: How many traces got that many verdicts.
        self_disagreement: The share of those traces that the judge both passed and failed.
    """

    rule_name: str
    random: bool
    confidence: float
    true_passes: int
    false_passes: int
    true_fails: int
    false_fails: int
    sensitivity: Estimate
    specificity: Estimate
    kappa: Estimate
    skipped: int = 0
    tied: int = 0
    overlap: int = 0
    unanimous: int = 0
    pairs: tuple[LabellerPair, ...] = ()
    repeats: int = 1
    repeated: int = 0
    self_disagreement: Estimate | None = None

    @property
    def labels(self) -> int:
        """How many labelled traces were used."""
        return self.true_passes + self.false_passes + self.true_fails + self.false_fails

    @property
    def origin(self) -> str:
        """Whether the labels are a fair sample, in words."""
        if self.skipped:
            drawn = self.labels + self.tied + self.skipped
            return f"drawn at random, but with {self.skipped:,} of {drawn:,} skipped they may not be typical"
        return "drawn at random" if self.random else "not all drawn at random, so they may not be typical"

    def __repr__(self) -> str:
        known = self.labels or self.tied
        lines = [self._against_labels() if known else f"{self.rule_name} has no labels in this run"]
        if self.overlap:
            tied = f"; left out as evenly split: {self.tied:,}" if self.tied else ""
            lines.append(f"  labellers agree on {self.unanimous:,} of {self.overlap:,} shared traces{tied}")
            lines += [f"    {pair}" for pair in self.pairs]
        if self.self_disagreement:
            lines.append(
                f"  disagrees with itself on {self.self_disagreement} of {self.repeated:,} traces, "
                f"each asked {self.repeats} times"
            )
        return "\n".join(lines)

    def _against_labels(self) -> str:
        good, bad = self.true_passes + self.false_fails, self.true_fails + self.false_passes
        return (
            f"{self.rule_name} against {self.labels:,} labels, {self.origin} "
            f"({self.confidence:.0%} intervals)\n"
            f"  sensitivity  {self.sensitivity!s:<19} passes {self.true_passes:,} of {good:,} labelled pass\n"
            f"  specificity  {self.specificity!s:<19} fails {self.true_fails:,} of {bad:,} labelled fail\n"
            f"  kappa        {self.kappa}"
        )


@dataclass(frozen=True, kw_only=True)
class CorrectedDelta:
    """The pass rates that people would have given, had they labelled every trace."""

    a_pass_rate: float
    b_pass_rate: float
    delta: float
    ci_lower: float
    ci_upper: float
    a_labels: int
    b_labels: int

    def __str__(self) -> str:
        return (
            f"corrected by {self.a_labels:,} + {self.b_labels:,} random labels, "
            f"{self.a_pass_rate:.1%} -> {self.b_pass_rate:.1%}, "
            f"{self.delta * 100:+.1f} points [{self.ci_lower * 100:+.1f}, {self.ci_upper * 100:+.1f}]"
        )
