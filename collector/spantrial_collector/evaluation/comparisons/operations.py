"""The operations. They import the engine when called, since SciPy is slow to load."""

from dataclasses import replace

import pyarrow as pa

from spantrial_collector.evaluation.runs.lifecycle import check_limit, get_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.service import Service, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.report.data import loaded
from spantrial_evalrules.report.results import EvalCompareFlip


@read_operation
def compare(service: Service, a: str, b: str, options: Options) -> Comparison:
    """Run `b` against run `a`, with the first flips; `flips` gives the rest."""
    return loaded(compare_stored(service, a, b, options))


def compare_stored(service: Service, a: str, b: str, options: Options) -> Comparison:
    """Its flips are read from the store when they are asked for."""
    from spantrial_collector.evaluation.comparisons.tables import load_runs
    from spantrial_evalrules.compare import engine

    runs = finished_run(service, a), finished_run(service, b)
    return engine.compare(*load_runs(service.database, *runs, options), options)


@read_operation
def flips(
    service: Service, a: str, b: str, options: Options, offset: int = 0, limit: int = 1000
) -> list[EvalCompareFlip]:
    """A page of the flips between two runs, regressions first."""
    from spantrial_collector.evaluation.comparisons.tables import load_runs
    from spantrial_evalrules.compare.engine import flips_between

    check_limit(offset)
    check_limit(limit)
    options = replace(options, by=None, unmatched_tasks="exclude")
    tables = load_runs(service.database, finished_run(service, a), finished_run(service, b), options)
    return list(flips_between(*tables, options)[offset : offset + limit])


@read_operation
def read_trials(service: Service, run_id: str) -> pa.Table:
    """The run as a trials file would hold it: a row for each trace, with its task and its verdicts."""
    from spantrial_collector.evaluation.comparisons.tables import task_hashes

    run = finished_run(service, run_id)
    trials = service.database.read(sql_file(__file__, "trials"), {"run": run.number})
    hashes = task_hashes(service.database, run)
    return trials.append_column(
        "task_hash", pa.array(map(hashes.get, trials["task_id"].to_pylist()), pa.string())
    )


def finished_run(service: Service, run_id: str) -> Run:
    run = get_run(service, run_id)
    if run.kind == "eval" and run.status != "completed":
        raise InvalidInput(
            f"Run {run.id} is {run.status}, at {run.traces_done} of {run.trace_count} traces; "
            "only completed runs can be compared."
        )
    return run
