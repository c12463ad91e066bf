"""The operation. It imports the engine when called, since SciPy is slow to load."""

from dataclasses import replace

from spantrial_collector.evaluation.comparisons.operations import finished_run
from spantrial_collector.store.service import Service, read_operation
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.explain.explanation import Explanation


@read_operation
def explain(
    service: Service,
    a: str,
    options: Options,
    b: str | None = None,
    brief: bool = False,
    embeddings: bool = False,
) -> Explanation:
    """Where run `b` differs from run `a`, and why; without `b`, what the failures of `a` have in common.

    With `brief`, only the groups of requests that got worse, from a sample and without their traces.
    """
    from spantrial_collector.evaluation.comparisons.tables import load_run, load_runs
    from spantrial_collector.evaluation.explanations.stored import StoredSource
    from spantrial_evalrules.explain import engine

    runs, options = (
        [finished_run(service, run) for run in (a, b) if run is not None],
        replace(options, by=None),
    )
    if b is None:
        label = runs[0].agent_version or runs[0].name or runs[0].id
        tables = [load_run(service.database, runs[0], label, options, None)]
    else:
        tables = list(load_runs(service.database, runs[0], runs[1], options))
    # The duration shows which sessions are open. Other measures would only take memory.
    needed = {"duration", options.metric}
    tables = [
        replace(each, measures={n: v for n, v in each.measures.items() if n in needed}) for each in tables
    ]
    sources = [StoredSource(service, run) for run in runs]
    return engine.explain(tables, sources, options, brief=brief, embeddings=embeddings)
