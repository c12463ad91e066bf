"""Evaluating several versions of an agent alike, so that they can be compared."""

from collections.abc import Mapping, Sequence

from spantrial.client import service
from spantrial.evals import start
from spantrial.stored_runs import completed, get
from spantrial_collector.evaluation.runs.creation import check_scope
from spantrial_collector.evaluation.runs.models import Run
from spantrial_evalrules.errors import NotFound
from spantrial_evalrules.judge import JudgeLike
from spantrial_evalrules.rank.runs import refuse_repeats
from spantrial_evalrules.rules import ZERO_CONFIGS, RulesLike


def evaluate_versions(
    versions: Sequence[str],
    scope: Mapping[str, object],
    rules: RulesLike,
    judge: JudgeLike,
    executor: str | None,
) -> list[Run]:
    """A completed run for each, named AGENT@VERSION and judged by the methods that the first was."""
    refuse_repeats(versions, versions)
    scopes = [start.checked_scope(scope, version) for version in versions]
    with service().hold() as held:
        for each in scopes:  # a mistyped version must not cost the others' calls to a judge
            held.call(check_scope, each)
    # The version alone could hide a run that the user named.
    names = [f"{scope['agent_id']}@{version}" for version in versions]
    if any(map(_is_monitors, names)):  # a newer run of that name would hide the monitor's for good
        names = [f"{name}.compared" for name in names]
    runs: list[Run] = []
    for name, each in zip(names, scopes, strict=True):
        baseline = runs[0] if runs else None
        run = start.run(
            each,
            name=name,
            rules=rules or list(ZERO_CONFIGS),
            compare_with=baseline,
            judge=judge,
            executor=executor,
        )
        runs.append(completed(run))
    return runs


def _is_monitors(name: str) -> bool:
    try:
        return get(name).kind == "monitor"
    except NotFound:
        return False
