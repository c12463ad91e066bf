"""What a caller may choose about a comparison."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from spantrial_evalrules.compare.guard_syntax import guard_texts
from spantrial_evalrules.errors import InvalidInput, listing

DEFAULT_THRESHOLD = 0.03
RULE_METRICS = ("pass_rate", "mean_score")
MEASURES = ("duration", "tokens", "cost")
COLUMN_NAMES = {"duration_ms": "duration", "latency": "duration", "cost_usd": "cost"}
MAX_CONFIDENCE = 0.9999  # 10,000 sampled sign flips cannot give a smaller p-value


@dataclass(frozen=True)
class Options:
    """How to compare two runs. Every interface builds one of these.

    Attributes:
        metric: pass_rate, mean_score, duration, tokens, cost, or RULE.METRIC.
        threshold: The smallest change that matters, on the metric's scale. None is 0.03, or 3% of A's mean
            for a metric off the 0-1 scale.
        confidence: Of the intervals, from 0.5 to 0.9999.
        pairing: "paired" or "unpaired"; by default the data decide.
        direction: Whether "higher" or "lower" is better; by default the metric decides.
        by: A column of `traces` or an attribute, to give deltas by segment.
        grader: Count this grader or rule alone.
        unmatched_tasks: "error" refuses suites whose tasks differ; "exclude" compares the rest.
        guards: Limits on cost, tokens, errors and duration, such as "cost<=+10%" or "p95<=2s".
    """

    metric: str = "pass_rate"
    threshold: float | None = None
    confidence: float = 0.95
    pairing: str | None = None
    direction: str | None = None
    by: str | None = None
    grader: str | None = None
    unmatched_tasks: str = "error"
    guards: Sequence[str] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """From keyword arguments or flags, of which those that are None are left at their defaults."""
        names = [field.name for field in fields(cls)]
        if unknown := [name for name in given if name not in names]:
            raise InvalidInput(f"There is no option {unknown[0]!r}; a comparison takes {listing(names)}.")
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str):
            raise InvalidInput(f"metric must be a name such as {listing(RULE_METRICS + MEASURES)}.")
        object.__setattr__(self, "metric", COLUMN_NAMES.get(self.metric, self.metric))
        object.__setattr__(self, "guards", guard_texts(self.guards) if self.guards else ())
        if self.threshold is not None and not (_is_number(self.threshold) and 0 <= self.threshold < math.inf):
            raise InvalidInput(f"threshold must be a number of 0 or more, not {self.threshold!r}.")
        if self.metric in RULE_METRICS and (self.threshold or 0) > 1:
            raise InvalidInput(f"threshold {self.threshold} is off the 0-1 scale; three points is 0.03.")
        if self.metric == "pass_rate" and self.threshold == 1:
            raise InvalidInput("threshold 1 is 100 points, which would pass any drop; one point is 0.01.")
        if not (_is_number(self.confidence) and 0.5 <= self.confidence <= MAX_CONFIDENCE):
            raise InvalidInput(f"confidence must be from 0.5 to {MAX_CONFIDENCE}, not {self.confidence!r}.")
        if self.pairing not in (None, "auto", "paired", "unpaired"):
            raise InvalidInput(f"pairing must be auto, paired or unpaired, not {self.pairing!r}.")
        if self.unmatched_tasks not in ("error", "exclude"):
            raise InvalidInput(f"unmatched_tasks must be error or exclude, not {self.unmatched_tasks!r}.")
        if self.direction not in (None, "higher", "lower"):
            raise InvalidInput(f"direction must be higher or lower, not {self.direction!r}.")
        if self.direction == "lower" and self.metric in RULE_METRICS:
            raise InvalidInput(f"A higher {self.metric} is always better; leave direction out.")

    @property
    def level(self) -> float:
        return round(1 - self.confidence, 12)

    @property
    def sign(self) -> int:
        """What makes a positive delta an improvement."""
        default = "lower" if self.metric in MEASURES else "higher"
        return -1 if (self.direction or default) == "lower" else 1


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
