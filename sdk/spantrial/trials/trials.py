"""What a run gives back."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import fsum, isnan, nan
from typing import Any, Literal, Self

from spantrial.trials.transcripts import Transcript
from spantrial.trials.trial_files import read_trials, write_trials
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.userfiles import FilePath

TrialStatus = Literal["completed", "failed", "timeout", "infra_error", "diverged", "off_script"]
CRASHES = ("failed", "timeout")
UNGRADED = ("infra_error", "diverged", "off_script")  # these say nothing about the agent
IMPORTED_GRADER = "score"


@dataclass(frozen=True, slots=True)
class Outcome:
    """A grader's verdict on one trial, as a trials file holds it.

    Attributes:
        grader_id: The grader's name.
        passed: Whether it passed the trial.
        score: From 0 to 1; higher is better.
        metrics: What it measured, by name.
        feedback: Its reason.
    """

    grader_id: str
    passed: bool
    score: float
    metrics: dict[str, float] = field(default_factory=dict)
    feedback: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.score <= 1:
            raise InvalidInput(f"A score must be from 0 to 1, not {self.score}.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One attempt at one task. An agent's error or time-out fails every grader with a score of 0.

    Attributes:
        task_id: The task.
        run_index: Which of the task's trials it is, from 0.
        status: How the agent's call ended.
        passed: Whether all its graders passed it. None where a grader or the infrastructure failed.
        score: Its graders' mean score, or None likewise.
        outcomes: One for each grader that scored it.
        grader_errors: Why a grader gave no verdict, by its name.
        error_message: What the agent raised, or why it left its recording.
        trace_id: Its trace, unless tracing was off.
        duration_ms: How long the agent took.
        tokens: Input and output tokens, if a model call reported any.
        cost_usd: If the price is known.
        output: The answer in JSON's types, masked as traces are. `transcript` has the original.
    """

    task_id: str
    run_index: int = 0
    status: TrialStatus = "completed"
    passed: bool | None = field(init=False, default=None)
    score: float | None = field(init=False, default=None)
    outcomes: Sequence[Outcome] = ()
    grader_errors: dict[str, str] = field(default_factory=dict)
    error_message: str | None = None
    trace_id: str | None = None
    duration_ms: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    output: Any = None
    _transcript: Any = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.status in CRASHES:
            object.__setattr__(self, "passed", False)
            object.__setattr__(self, "score", 0.0)
        elif self.outcomes and not self.errored:
            object.__setattr__(self, "passed", all(outcome.passed for outcome in self.outcomes))
            object.__setattr__(self, "score", _mean([outcome.score for outcome in self.outcomes]))

    @property
    def errored(self) -> bool:
        """A grader or the infrastructure failed, or it left its recording, so it has no grade."""
        return bool(self.grader_errors) or self.status in UNGRADED

    @property
    def transcript(self) -> Transcript:
        """What the graders saw. Of a trial that was read from a file, only the stored output."""
        return self._transcript or Transcript(self.task_id, self.output, self.duration_ms or 0.0)


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What was run and how it was judged. Results that were made elsewhere have only a `pass_score`.

    Attributes:
        eval_set: The suite's name.
        tasks: A hash of each task's content, by its id.
        graders: Each grader's fingerprint, by its name.
        ceilings: The graders whose pass rate is only an upper bound.
        python: Its version, on which the fingerprint of code that is in no file depends.
        pass_score: That of `TrialBatch.from_scores`.
        agent_version: The version under test.
        spec_fingerprint: That of its DecisionSpec.
        spec: The spec itself.
        command: What `spantrial run` needs to run this agent and these graders again.
        folder: Where that ran.
        stubs_to_write: The source of a stub for each tool whose calls found no answer.
    """

    eval_set: str = ""
    tasks: dict[str, str] = field(default_factory=dict)
    graders: dict[str, str] = field(default_factory=dict)
    ceilings: list[str] = field(default_factory=list)
    python: str = ""
    pass_score: float | None = None
    agent_version: str | None = None
    spec_fingerprint: str | None = None
    spec: dict[str, Any] | None = None
    command: list[str] | None = None
    folder: str | None = None
    stubs_to_write: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, repr=False)
class TrialBatch:
    """The trials of one run.

    Attributes:
        batch_id: Random; it tells two runs apart.
        started_at: In UTC.
        completed_at: In UTC.
        provenance: What was run and how it was judged.
        trials: By task, then by `run_index`.
    """

    batch_id: str = field(default_factory=lambda: secrets.token_hex(8))
    started_at: datetime | None = None
    completed_at: datetime | None = None
    provenance: Provenance = field(default_factory=Provenance)
    trials: list[Trial]

    @classmethod
    def from_scores(cls, scores: Mapping[str, Iterable[float | None]], pass_score: float = 0.5) -> Self:
        """A batch of results that were made elsewhere.

        Args:
            scores: Each task's scores from 0 to 1, by its id. None or NaN is a grader's error.
            pass_score: The lowest score that passes.
        """
        if not isinstance(scores, Mapping):
            raise InvalidInput('scores must be like {"task": [0.9, 0.4]}.')
        if not (isinstance(pass_score, int | float) and 0 <= pass_score <= 1):
            raise InvalidInput(f"pass_score must be from 0 to 1, not {pass_score!r}.")
        trials: list[Trial] = []
        for task_id, values in scores.items():
            try:
                trials += [_scored(str(task_id), *numbered, pass_score) for numbered in enumerate(values)]
            except (TypeError, ValueError) as error:
                raise InvalidInput(f"Task {task_id!r} needs a list of scores from 0 to 1: {error}") from None
        return cls(trials=trials, provenance=Provenance(pass_score=float(pass_score)))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read the trials file at `path`."""
        return read_trials(cls, path)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write a trials file at `path`. Without `overwrite`, an old file is kept under a dated name."""
        write_trials(vars(self), path, overwrite=overwrite)

    @property
    def total_count(self) -> int:
        """All trials."""
        return len(self.trials)

    @property
    def gradable_count(self) -> int:
        """Trials that passed or failed."""
        return sum(trial.passed is not None for trial in self.trials)

    @property
    def passed_count(self) -> int:
        """Trials that every grader passed."""
        return sum(trial.passed is True for trial in self.trials)

    @property
    def grader_error_count(self) -> int:
        """Trials on which a grader failed."""
        return sum(bool(trial.grader_errors) for trial in self.trials)

    @property
    def infra_error_count(self) -> int:
        """Trials in which the infrastructure failed."""
        return sum(trial.status == "infra_error" for trial in self.trials)

    @property
    def pass_rate(self) -> float:
        """The share of gradable trials that passed; NaN if there are none."""
        return _mean([trial.passed for trial in self.trials if trial.passed is not None])

    @property
    def mean_score(self) -> float:
        """Over the gradable trials; NaN if there are none."""
        return _mean([trial.score for trial in self.trials if trial.score is not None])

    def by_task(self) -> dict[str, "TrialBatch"]:
        """Each task's trials as a batch, by its id."""
        grouped = defaultdict(list)
        for trial in self.trials:
            grouped[trial.task_id].append(trial)
        return {name: TrialBatch(batch_id=self.batch_id, trials=own) for name, own in grouped.items()}

    def pass_at_k(self, k: int) -> float:
        """The chance that any of `k` trials of a task passes."""
        from spantrial_evalrules.stats import pass_at_k

        return pass_at_k(*self._counts(), k)

    def pass_hat_k(self, k: int) -> float:
        """The chance that all of `k` trials of a task pass."""
        from spantrial_evalrules.stats import pass_hat_k

        return pass_hat_k(*self._counts(), k)

    def _counts(self) -> tuple[list[int], list[int]]:
        tasks = self.by_task().values()
        return [task.gradable_count for task in tasks], [task.passed_count for task in tasks]

    def __repr__(self) -> str:
        counts = f"{self.passed_count} of {self.gradable_count} passed"
        if ungraded := self.total_count - self.gradable_count:
            counts += f", {ungraded} not graded"
        return f"TrialBatch({self.total_count} trials, {counts})"


def _scored(task_id: str, run_index: int, score: float | None, pass_score: float) -> Trial:
    if score is None or isnan(score):
        return Trial(task_id=task_id, run_index=run_index, grader_errors={IMPORTED_GRADER: "no score"})
    outcome = Outcome(IMPORTED_GRADER, bool(score >= pass_score), float(score))
    return Trial(task_id=task_id, run_index=run_index, outcomes=[outcome])


def _mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values) if values else nan
