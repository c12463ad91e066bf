"""Ranking batches: those in memory, in trials files, and in the store."""

from collections.abc import Sequence
from dataclasses import replace

from spantrial.trials.compare import AnyRun, file_label, gap_notes, load_batch, tables_of
from spantrial_evalrules.compare import Options
from spantrial_evalrules.rank.engine import rank
from spantrial_evalrules.rank.ranking import Ranking
from spantrial_evalrules.rank.runs import distinct_labels, refuse_repeats


def rank_batches(runs: Sequence[AnyRun], options: Options, rank_by: str | None) -> Ranking:
    """The baseline is the first."""
    loaded = list(map(load_batch, runs))
    names = [
        (stored and stored.name) or file_label(run) for run, (_, stored) in zip(runs, loaded, strict=True)
    ]
    paths = [name and str(run) for run, name in zip(runs, map(file_label, runs), strict=True)]
    labels = distinct_labels([batch.provenance.agent_version for batch, _ in loaded], names, paths)
    tables = tables_of(loaded, labels, options)
    given = [path or label for path, label in zip(paths, labels, strict=True)]
    refuse_repeats(given, [table.trace.tobytes() for table in tables])
    ranking, batches = rank(tables, options, rank_by), dict(zip(labels, loaded, strict=True))
    gaps = [note for each in ranking.standings for note in gap_notes(batches[each.label][0], each.evidence)]
    return replace(ranking, notes=[*ranking.notes, *gaps])
