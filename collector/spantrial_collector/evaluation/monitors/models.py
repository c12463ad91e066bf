"""A monitor as it is stored, and as callers see it."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal
from urllib.parse import urlsplit

from spantrial_collector.evaluation.runs.scope import Scope
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.plaintext import one_line
from spantrial_evalrules.verdict import RuleSpec

TriggerMode = Literal["on_session_end", "on_trace_end"]
DEFAULT_IDLE_SECONDS = 600.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str
    agent_id: str
    environment: str | None
    tags: dict[str, str | list[str]] | None
    trigger_mode: TriggerMode
    sample_pct: float
    idle_seconds: float
    threshold: float | None
    guards: list[str]
    rules: list[RuleSpec]
    paused: bool
    created_at: datetime

    @property
    def narrowed_to(self) -> str:
        """Its environment and tags in words, such as " in staging with plan=pro"; empty if it has neither."""
        tags = " and ".join(
            f"{name}={values if isinstance(values, str) else ' or '.join(values)}"
            for name, values in (self.tags or {}).items()
        )
        return f" in {self.environment}" * bool(self.environment) + f" with {tags}" * bool(tags)


@dataclass(frozen=True, kw_only=True)
class Stored(Settings):
    """A row of stored_monitors."""

    monitor: int
    webhook: str | None
    asked: list[RuleSpec]
    settled: bool
    problem: str | None
    batch: int
    looked_at: datetime
    next_due: datetime | None
    score_batch: int
    aged_to: float | None

    @property
    def webhook_host(self) -> str | None:
        """All that is ever shown of the webhook, since the rest of the URL is often a secret."""
        return self.webhook and urlsplit(self.webhook).hostname

    def options(self, given: Options | None = None) -> Options:
        """`given`, with its own threshold and guards where that has none."""
        given = given or Options()
        own = given.threshold is None and given.metric == "pass_rate"
        return replace(
            given, threshold=self.threshold if own else given.threshold, guards=given.guards or self.guards
        )

    def where(self) -> tuple[str, dict[str, str]]:
        """Its traffic, as a condition on stored_traces."""
        where, params = "agent_id = $agent and purpose = 'production'", {"agent": self.agent_id}
        if self.tags:
            tagged, values = Scope.parse({"tags": self.tags}).where()
            where, params = f"{where} and {tagged}", params | values
        if self.environment is None:
            return where, params
        return f"{where} and environment = $environment", params | {"environment": self.environment}


@dataclass(frozen=True, kw_only=True)
class Bucket:
    """One monitor's verdicts on one version.

    Attributes:
        agent_version: The version.
        run_id: The run that holds them.
        first_seen: When the version first ran.
        seen: Its traces, of which `sampled` were drawn and `scored` have their verdicts.
    """

    agent_version: str | None
    run_id: str
    first_seen: datetime
    seen: int
    sampled: int
    scored: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Monitor(Settings):
    """Rules attached to an agent, with the settings of `attach`. Print it for its state.

    Attributes:
        rules: Its rules, as data.
        paused: Whether it skips what arrives.
        created_at: When it was attached.
        webhook_host: The webhook's host alone, since the rest of the URL is often a secret.
        in_collector: Whether a collector scores it; else it is scored when drift is asked for.
        seen: Traces, which were either `sampled` or `skipped`.
        sampled: Traces, which are either `scored` or `waiting`.
        why: The reasons for what is skipped or waiting.
        buckets: One for each version, oldest first.
    """

    webhook_host: str | None
    in_collector: bool
    seen: int
    sampled: int
    scored: int
    waiting: int
    skipped: int
    why: list[str]
    buckets: list[Bucket]

    def __repr__(self) -> str:
        lines = [
            f"Monitor {self.name}{' (paused)' * self.paused}: {', '.join(r.name for r in self.rules)} "
            f"on {self.sample_pct:g}% of {self.agent_id}{self.narrowed_to}, {self.trigger_mode}",
            *([f"  guards: {', '.join(self.guards)}"] if self.guards else []),
            f"  traces: {self.seen:,} seen, {self.sampled:,} sampled, {self.scored:,} scored, "
            f"{self.waiting:,} waiting, {self.skipped:,} skipped",
            *(
                f"  {b.agent_version or '(no version)'}: {b.scored:,} of {b.seen:,} scored, in {b.run_id}"
                for b in self.buckets
                if b.agent_version or b.seen  # a trace may have had none only until its root came
            ),
            *(f"  {reason}" for reason in self.why),
        ]
        return "\n".join(map(one_line, lines))
