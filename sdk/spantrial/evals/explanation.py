"""Where did it get worse, and why?"""

from typing import TYPE_CHECKING, Literal

from spantrial.client import service
from spantrial.evals.comparison import is_batch
from spantrial.evals.monitor import drift, monitors
from spantrial.stored_runs import completed, id_of
from spantrial_collector.evaluation.explanations import operations
from spantrial_collector.evaluation.monitors.models import Monitor
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput, NotFound
from spantrial_evalrules.explain.explanation import Explanation
from spantrial_evalrules.explain.naming import Namer
from spantrial_evalrules.judge import JudgeLike, resolve_judge

if TYPE_CHECKING:
    from spantrial.trials.compare import AnyRun
    from spantrial.trials.replay.results import Replay


def explain(
    a: "AnyRun | Comparison | Replay | Monitor",
    b: "AnyRun | None" = None,
    rule: str | None = None,
    *,
    metric: str | None = None,
    threshold: float | None = None,
    confidence: float | None = None,
    pairing: Literal["auto", "paired", "unpaired"] | None = None,
    direction: Literal["higher", "lower"] | None = None,
    unmatched_tasks: Literal["error", "exclude"] | None = None,
    embeddings: bool = False,
    judge: JudgeLike = None,
) -> Explanation:
    """Find the requests on which run B differs from run A, what it does differently, and what was edited.

    Of one run, find what its failures have in common. Print the result for a report.

    Args:
        a: The baseline, as for `compare`. Without `b`: one run; the result of `compare`, `drift` or `replay`;
            or a monitor or its name, for the versions that `drift` reports on.
        b: The version under test.
        rule: Look at this rule or grader alone.
        metric: As for `compare`: by default pass_rate, or that of the result given as `a`.
        threshold: The smallest change within a group that is worth reporting: 0.03, as for `compare`.
        confidence: 0.95 lets chance alone give any finding at most 5% of the time.
        pairing: By default the data decide.
        direction: Which way is better; by default the metric decides.
        unmatched_tasks: "error" refuses runs over trials whose tasks differ; "exclude" explains the rest.
        embeddings: Also group requests by their meaning, with a small English model from the `local` extra.
            It is slower, and takes up to 60,000 conversations.
        judge: An LLM that names each group from its typical requests. SPANTRIAL_JUDGE is not used.
    """
    config = resolve_judge(judge) if judge else None
    namer = config and Namer(config)
    given = {"metric": metric, "threshold": threshold, "confidence": confidence, "direction": direction}
    given |= {"pairing": pairing, "unmatched_tasks": unmatched_tasks, "grader": rule}
    chosen: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    if b is None and (compared := _comparison_of(a)):
        if not (compared.a.run_id and compared.b.run_id):
            raise InvalidInput("That comparison is of trials files or batches; give those two to explain.")
        a, b = compared.a.run_id, compared.b.run_id
        own: dict[str, object] = {"confidence": compared.confidence, "unmatched_tasks": "exclude"}
        if metric in (None, compared.metric):
            own |= {
                "metric": compared.metric,
                "threshold": compared.threshold,
                "direction": compared.direction,
            }
        chosen = own | {"pairing": None if compared.drift else compared.design} | chosen
    runs, options = [run for run in (a, b) if run is not None], Options.of(chosen)
    if any(map(is_batch, runs)):
        from spantrial.trials.explain import explain_batches

        found = explain_batches(runs, options, embeddings)  # type: ignore[arg-type]
    else:
        ids = [completed(id_of(run)).id for run in runs]
        second = ids[1] if len(ids) > 1 else None
        found = service().call(operations.explain, ids[0], options, second, embeddings=embeddings)
    if not namer:
        return found
    from spantrial.trials.driver import run_to_the_end

    return run_to_the_end(namer.named(found))


def _comparison_of(given: object) -> Comparison | None:
    """What `given` stands for, if that is two runs."""
    if isinstance(compared := getattr(given, "comparison", given), Comparison):
        return compared
    if isinstance(given, Monitor):
        return drift(given)
    if isinstance(given, str) and not is_batch(given):
        try:
            completed(given)
        except NotFound:
            if not any(given in (monitor.name, monitor.agent_id) for monitor in monitors()):
                raise
            return drift(given)
    return None
