"""The three zero-config rules. Each has several methods, and one run uses one of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import ClassVar, Literal

from spantrial_evalrules.judge import JudgeConfig, Question, question_about
from spantrial_evalrules.plaintext import without_media
from spantrial_evalrules.rules.base import Rule
from spantrial_evalrules.rules.task_completion import error_detail, finished
from spantrial_evalrules.trace import Session, Trace
from spantrial_evalrules.verdict import DELAY, OUTCOME_SCORE, Level, Verdict

MIN_OUTCOME_SHARE = 0.5  # recorded outcomes are used if more of the conversations than this have one

COMPLETED = (
    "The agent did what the user needed, within the rules of its system prompt. Trust tool results over "
    "the agent's own claims and over the user's thanks. Declining what the rules forbid, or a successful "
    "hand-off to a person where that was called for, meets the criterion."
)
SUPPORTED = (
    "Every factual claim in the agent's answer is supported by the tool results, documents, system prompt or "
    "earlier turns. Greetings, questions and correct arithmetic need no support. If a claim is unsupported, "
    "quote it."
)
NOT_NEGATIVE = (
    "The user's message is neutral or positive in tone. Frustration, anger or disappointment does not meet "
    "the criterion; calmly reporting a problem does. Ignore the agent's tone."
)


@dataclass(frozen=True, kw_only=True)
class ZeroConfig(Rule):
    """A rule with several methods, of which one run uses one."""

    method: str = "auto"
    judge: JudgeConfig | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method not in ("auto", "judge"):
            object.__setattr__(self, "judge", None)

    @property
    def lacks_judge(self) -> bool:
        return self.method == "judge" and self.judge is None

    @property
    def runtime(self) -> str:
        return f"judge {self.judge.model}" if self.judge and self.method == "judge" else self.method

    @property
    def needs_caller(self) -> bool:
        return self.judge is not None or self.method == "local"

    def fingerprint_parts(self) -> dict[str, object]:
        return super().fingerprint_parts() | {"runtime": self.runtime}

    def resolved(self, outcome_share: float) -> "ZeroConfig":
        """With "auto" replaced by the one method that a run will use."""
        return replace(self, method=self.best_method(outcome_share)) if self.method == "auto" else self

    def best_method(self, outcome_share: float) -> str:
        """What "auto" means, where `outcome_share` of the conversations have an outcome."""
        return "judge" if self.judge else "keyless"


@dataclass(frozen=True, kw_only=True)
class TaskCompletionRate(ZeroConfig):
    """Passes when a conversation succeeded.

    Attributes:
        name: What reports call the rule.
        method: "outcome" reads what the app recorded, and "judge" asks an LLM. "finished" only checks that
            the agent answered, so its rate is an upper bound. "auto" takes the first that is available.
            A failure that the app recorded fails by every method.
        judge: The LLM to ask, in place of the run's.
    """

    kind: ClassVar[str] = "task_completion_rate"
    level: ClassVar[Level] = "session"

    method: Literal["auto", "outcome", "judge", "finished"] = "auto"

    def best_method(self, outcome_share: float) -> str:
        return "outcome" if outcome_share > MIN_OUTCOME_SHARE else "judge" if self.judge else "finished"

    @property
    def ceiling(self) -> bool:
        return self.method == "finished"

    def fingerprint_parts(self) -> dict[str, object]:
        """The other methods were revised to heed a recorded failure; runs by "outcome" stay comparable."""
        return super().fingerprint_parts() | ({} if self.method == "outcome" else {"revision": 2})

    def check(self, session: Session) -> Verdict | Question | None:
        # Some apps record only their failures. A trial's outcome is its grade, which is not the app's word.
        if self.method == "outcome" or (session.outcome is False and session.traces[-1].purpose != "trial"):
            return _recorded_outcome(session)
        if self.judge and session.traces[-1].status != "error":
            return question_about(session, COMPLETED, self.judge)
        return finished(session)


def _recorded_outcome(session: Session) -> Verdict:
    """A crash after the last recorded outcome fails too, or crashing would make an agent look better."""
    for turn in reversed(session.traces):
        if turn.outcome is not None:
            reason = f"the app recorded {'success' if turn.outcome else 'failure'}"
            for late in reversed(turn.scores):
                if late.name == OUTCOME_SCORE:
                    reason += f": {late.comment}" if late.comment else ""
                    return Verdict(turn.outcome, reason=reason, metrics={DELAY: late.delay_seconds})
            return Verdict(turn.outcome, reason=reason)
        if turn.status == "error":
            return Verdict(False, reason=f"an error, and no outcome after it{error_detail(turn)}")
    return Verdict(status="unscored", reason="no outcome was recorded")


@dataclass(frozen=True, kw_only=True)
class TextRule(ZeroConfig):
    """A rule whose methods without a judge are the modules of the `keyless` package."""

    method: Literal["auto", "keyless", "local", "judge"] = "auto"

    @cached_property
    def _module(self) -> ModuleType:
        prefix = "local_" if self.method == "local" else ""
        return import_module(f"spantrial_evalrules.keyless.{prefix}{self.kind}")

    @property
    def runtime(self) -> str:
        return super().runtime if self.judge else self._module.METHOD

    def without_judge(self, trace: Trace) -> Verdict:
        """Judge `trace` by the keyless or the local method."""
        verdict: Verdict = getattr(self._module, self.kind)(trace)
        return verdict


@dataclass(frozen=True, kw_only=True)
class Hallucination(TextRule):
    """Passes when the answer is supported by tool results, documents, the system prompt and earlier turns.

    Attributes:
        name: What reports call the rule.
        method: "keyless" needs nothing, "local" adds a small downloaded model, and "judge" asks an LLM.
            "auto" is "judge" if there is one, and else "keyless".
        judge: The LLM to ask, in place of the run's.
    """

    kind: ClassVar[str] = "hallucination"

    def check(self, trace: Trace) -> Verdict | Question | None:
        if self.judge:
            if not trace.output or not _has_sources(trace):
                return Verdict(status="unscored", reason="no answer, or nothing to check it against")
            return question_about(trace, SUPPORTED, self.judge)
        return self.without_judge(trace)


def _has_sources(trace: Trace) -> bool:
    return bool(trace.history) or any(
        span.kind in ("tool", "retriever") or any(message.role == "system" for message in span.input_messages)
        for span in trace.spans
    )


@dataclass(frozen=True, kw_only=True)
class Sentiment(TextRule):
    """Fails when the user's message shows displeasure.

    Attributes:
        name: What reports call the rule.
        method: "keyless", "local", "judge" or "auto", as for `Hallucination`.
        judge: The LLM to ask, in place of the run's.
    """

    kind: ClassVar[str] = "sentiment"

    def check(self, trace: Trace) -> Verdict | Question | None:
        if self.judge:
            return question_about(Trace(input=without_media(trace.input)), NOT_NEGATIVE, self.judge)
        return self.without_judge(trace)


ZERO_CONFIG_RULES = {rule.kind: rule for rule in (TaskCompletionRate, Hallucination, Sentiment)}
ZERO_CONFIGS = tuple(ZERO_CONFIG_RULES)


def resolve_method(rule: Rule, outcome_share: float) -> Rule:
    """Choose the method of a zero-config rule. Any other rule is returned as it is."""
    return rule.resolved(outcome_share) if isinstance(rule, ZeroConfig) else rule
