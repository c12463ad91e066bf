"""Ranking stored runs. The engine is imported when it is called, since SciPy is slow to load."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import combinations

from spantrial_collector.evaluation.comparisons.operations import finished_run
from spantrial_collector.evaluation.comparisons.splits import shared_split
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.database import Database
from spantrial_collector.store.service import Service, read_operation
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.rank.ranking import Ranking
from spantrial_evalrules.rank.runs import Pair, distinct_labels, for_each_of, refuse_repeats
from spantrial_evalrules.runs.table import RunTable, Split


@read_operation
def rank(
    service: Service, baseline: str, candidates: list[str], options: Options, rank_by: str | None = None
) -> Ranking:
    """Several runs and their baseline, best first."""
    from spantrial_evalrules.rank import engine

    for_each_of(len(candidates), options)
    runs = [finished_run(service, name) for name in (baseline, *candidates)]
    refuse_repeats([run.name or run.id for run in runs], [run.id for run in runs])
    tables, pair = _load(service.database, runs, options)
    return engine.rank(tables, options, rank_by, pair)


def _load(database: Database, runs: Sequence[Run], options: Options) -> tuple[list[RunTable], Pair]:
    """Each run once, unless it was in different splits with different runs: its keys are one split's."""
    from spantrial_collector.evaluation.comparisons.tables import load_run

    places = range(len(runs))
    labels = distinct_labels([run.agent_version for run in runs], [run.name for run in runs])
    splits = {(a, b): shared_split(database, runs[a], runs[b]) for a, b in combinations(places, 2)}
    by_name = {split.name: split for split in splits.values() if split}

    @cache
    def load(at: int, split_name: str | None) -> RunTable:
        return load_run(database, runs[at], labels[at], options, by_name.get(split_name or ""))

    def first_split(at: int) -> str | None:
        return next((split.name for both, split in splits.items() if split and at in both), None)

    with ThreadPoolExecutor() as pool:
        tables = list(pool.map(load, places, map(first_split, places)))

    def within(at: int, split: Split | None) -> RunTable:
        if split:
            return replace(load(at, split.name), split=split)
        return replace(tables[at], split=None, split_key=None)

    def pair(a: int, b: int) -> tuple[RunTable, RunTable]:
        split = splits[min(a, b), max(a, b)]
        return within(a, split), within(b, split)

    return [within(at, None) for at in places], pair
