"""Turn whatever a rule returned or raised into a complete verdict."""

import traceback
from collections.abc import Mapping
from math import isfinite
from typing import Any, NamedTuple

from spantrial_evalrules.errors import SpantrialError
from spantrial_evalrules.verdict import Verdict

DEFAULT_THRESHOLD = 0.5
LONGEST_REASON = 2_000


class Stamp(NamedTuple):
    """What a rule's verdicts all share."""

    rule_name: str
    runtime: str
    threshold: float


def complete(result: Any, trace_id: str, stamp: Stamp) -> Verdict:
    """The verdict that `result` stands for, with `trace_id` and the fields of `stamp`."""
    name, runtime, threshold = stamp
    if result is True or result is False:
        return Verdict(
            result,
            float(result),
            "" if result else f"{name} returned False",
            "scored",
            trace_id,
            name,
            runtime,
        )
    if result is None:
        return Verdict(None, None, "does not apply", "unscored", trace_id, name, runtime)
    if not isinstance(result, Verdict):
        result = Verdict(score=result)
    passed, score, status = result.passed, result.score, result.status
    reason = str(result.reason or "")[:LONGEST_REASON].encode(errors="replace").decode()
    if status in ("error", "unscored") or (passed is None and score is None):
        return Verdict(
            None, None, reason, "error" if status == "error" else "unscored", trace_id, name, runtime
        )
    if problem := _problem(passed, score) or (result.metrics != {} and _metrics_problem(result.metrics)):
        return Verdict(None, None, problem, "error", trace_id, name, runtime)
    score = float(bool(passed) if score is None else score)
    passed = score >= threshold if passed is None else bool(passed)
    if not passed and not reason.strip():
        by_score = result.passed is None
        reason = (
            f"scored {score:g}, below the threshold of {threshold:g}"
            if by_score
            else f"{name} gave no reason"
        )
    # A metric that is None, NaN or infinite was not measured.
    metrics = {key: float(v) for key, v in result.metrics.items() if v is not None and isfinite(v)}
    return Verdict(passed, score, reason, "scored", trace_id, name, runtime, metrics=metrics)


def failure(error: BaseException) -> Verdict:
    """The verdict of a rule that raised `error`."""
    if isinstance(error, SpantrialError):  # whose module would say nothing to a reader
        return Verdict(status="error", reason=f"{type(error).__name__}: {error}")
    return Verdict(status="error", reason="".join(traceback.format_exception_only(error)).strip())


def _metrics_problem(metrics: object) -> str | None:
    if not isinstance(metrics, Mapping):
        return f"`metrics` must be a dict of numbers, not a {type(metrics).__name__}"
    for name, value in metrics.items():
        if not (isinstance(name, str) and name.isprintable()):
            return f"a metric's name must be one line of text, not {name!r}"
        if not (value is None or hasattr(value, "__float__")):
            return f"metric {name!r} must be a number, not a {type(value).__name__}"
    return None


def _problem(passed: Any, score: Any) -> str | None:
    if passed not in (True, False, None):
        return f"`passed` must be True or False, not a {type(passed).__name__}"
    if score is None:
        return None
    if not hasattr(score, "__float__"):
        return f"the rule returned a {type(score).__name__}; return a bool, a score, a Verdict or None"
    if not 0 <= float(score) <= 1:
        return f"a score must be from 0 to 1, not {score}"
    return None
