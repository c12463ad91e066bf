"""A stored run that later runs are held to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from spantrial.trials.compare import AnyRun, as_batch, compare_any
from spantrial.trials.trials import TrialBatch
from spantrial_evalrules.compare import Comparison, Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.stats.decision import reaches
from spantrial_evalrules.userfiles import FilePath

if TYPE_CHECKING:
    from spantrial_evalrules.specs import DecisionSpec

DEFAULT_NOISE_BAND = 0.03
INFRA = "infra"

Cause = Literal["agent", "infrastructure", "both"]


def save_baseline(run: AnyRun, path: FilePath, *, overwrite: bool = False) -> TrialBatch:
    """Write a trials file to commit: the grades, without the agent's outputs or any message.

    Args:
        run: A TrialBatch, a trials file or a stored run over trials.
        path: The file to write.
        overwrite: Replace an earlier file, rather than keep it under a dated name.
    """
    batch = as_batch(run)
    if not batch.gradable_count:
        raise InvalidInput("No trial of this run was graded, so it cannot be a baseline.")
    trials = [
        replace(
            trial,
            outcomes=[replace(outcome, feedback="") for outcome in trial.outcomes],
            grader_errors=dict.fromkeys(trial.grader_errors, "error"),
            error_message=None,
            output=None,
        )
        for trial in batch.trials
    ]
    baseline = replace(
        batch, trials=trials, provenance=replace(batch.provenance, folder=None, stubs_to_write={})
    )
    baseline.save(path, overwrite=overwrite)
    return baseline


@dataclass(frozen=True, repr=False)
class RegressionReport:
    """A run held to a baseline. Print it for the report.

    Attributes:
        comparison: The figures and the verdict.
        within_noise_band: Whether only the infrastructure changed, and by too little to block.
    """

    comparison: Comparison
    within_noise_band: bool = False

    @property
    def cause(self) -> Cause | None:
        """What the specs say has changed: attribution evidence, not proof."""
        changed = set(self.comparison.what_changed)
        if INFRA in changed:
            return "infrastructure" if changed == {INFRA} else "both"
        return "agent" if changed else None

    @property
    def infra_config_mismatch(self) -> bool:
        """Whether the two specs name different infrastructure."""
        return INFRA in self.comparison.what_changed

    @property
    def infra_config_diff(self) -> dict[str, tuple[object, object]]:
        """Each field of the infrastructure that differs, with both values."""
        changes = (change for change in self.comparison.spec_changes if change.path.startswith(f"{INFRA}."))
        return {change.path.partition(".")[2]: (change.a, change.b) for change in changes}

    @property
    def has_regression(self) -> bool:
        """Whether the verdict is a regression."""
        return self.comparison.verdict == "regression"

    @property
    def exit_code(self) -> int:
        """0 for no regression, 1 for a regression and 2 when it cannot tell."""
        return self.comparison.exit_code

    def should_block_ci(self) -> bool:
        """True for a regression, and also when the evidence cannot tell."""
        return self.exit_code != 0

    def __repr__(self) -> str:
        return repr(self.comparison)


class RegressionDetector:
    """Holds a run to a baseline.

    Args:
        noise_band: The drop that does not block when only the infrastructure changed.
        baseline_label: What the report calls the baseline.
        candidate_label: What the report calls the current run.
        **options: The other arguments of `compare_runs`, such as metric and threshold.
    """

    def __init__(
        self,
        *,
        noise_band: float = DEFAULT_NOISE_BAND,
        baseline_label: str | None = None,
        candidate_label: str | None = None,
        **options: str | float | Sequence[str] | None,
    ) -> None:
        if not (isinstance(noise_band, int | float) and noise_band >= 0):
            raise InvalidInput(f"The noise band must be a number of 0 or more, not {noise_band!r}.")
        self.noise_band, self._options = noise_band, Options.of(options)
        self._labels = baseline_label, candidate_label

    def compare(self, baseline: AnyRun, current: AnyRun) -> RegressionReport:
        """Compare two runs, with no allowance for infrastructure.

        Args:
            baseline: A TrialBatch, a trials file or a stored run over trials.
            current: The same, for the version under test.
        """
        return RegressionReport(
            compare_any(as_batch(baseline), as_batch(current), self._options, self._labels)
        )

    def compare_with_specs(
        self,
        baseline: AnyRun,
        current: AnyRun,
        baseline_spec: "DecisionSpec | None" = None,
        current_spec: "DecisionSpec | None" = None,
    ) -> RegressionReport:
        """Compare two runs. If only the infrastructure changed, a drop inside the noise band does not block.

        Args:
            baseline: A TrialBatch, a trials file or a stored run over trials.
            current: The same, for the version under test.
            baseline_spec: By default, the spec that the baseline was stamped with.
            current_spec: The same, for the current run.
        """
        a, b = as_batch(_stamped(baseline, baseline_spec)), as_batch(_stamped(current, current_spec))
        report = self.compare(a, b)
        found = report.comparison
        if report.cause != "infrastructure" or found.verdict not in ("regression", "inconclusive"):
            return report
        if any(guard.status != "held" for guard in found.guards):  # the noise band is about pass rates
            return report
        lost = max(side.errored / max(side.sampled, 1) for side in (found.a, found.b))
        lost += max(
            0, *(r.b_unscored / found.b.sampled - r.a_unscored / found.a.sampled for r in found.per_rule)
        )
        drop = max(-found.delta, *(-rule.significance.delta for rule in found.per_rule))
        # Trials that errors hid, or that a grader no longer judged, could all be failures.
        inside = self.noise_band > 0 and not reaches(lost + drop, self.noise_band)
        # A drop at the band's edge needs room for its interval, but a far larger one must be ruled out.
        limit = self.noise_band + max(self.noise_band, found.threshold)
        waived = inside and self._rules_out(limit, a, b, found)
        note = "only the infrastructure changed, "
        if waived:
            note += f"and any drop is inside the noise band of {self.noise_band:g}, so this does not block"
            found = replace(found, exit_code=0, next_command=None)
        elif inside:
            note += f"but these trials cannot rule out a drop of {limit:g}, well beyond the noise band"
        else:
            note += f"but the drop{' with the ungraded trials' * bool(lost)} is beyond the noise band"
        return RegressionReport(replace(found, notes=[*found.notes, note]), waived)

    def _rules_out(self, drop: float, a: TrialBatch, b: TrialBatch, found: Comparison) -> bool:
        if found.metric != "pass_rate" or drop >= 1:
            return not any(reaches(-rule.significance.ci_lower, drop) for rule in found.per_rule)
        # A few tasks that all passed again give a narrow interval, and only the verdict allows for that.
        return compare_any(a, b, replace(self._options, threshold=drop), self._labels).exit_code == 0


def _stamped(run: AnyRun, spec: "DecisionSpec | None") -> AnyRun:
    if spec is None:
        return run
    batch = as_batch(run)
    return replace(
        batch, provenance=replace(batch.provenance, spec=spec.document(), spec_fingerprint=spec.fingerprint)
    )
