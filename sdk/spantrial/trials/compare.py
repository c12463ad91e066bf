"""Comparing batches: those in memory, in trials files, and in the store."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from spantrial.trials.columns import as_table
from spantrial.trials.recheck import next_command
from spantrial.trials.replay.stubs import stubs_line
from spantrial.trials.summary import left_the_recording
from spantrial.trials.trials import Provenance, TrialBatch
from spantrial_evalrules.compare import Comparison, Options, compare
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.report.results import Side
from spantrial_evalrules.runs.suites import differences
from spantrial_evalrules.runs.table import RunTable
from spantrial_evalrules.userfiles import FilePath

if TYPE_CHECKING:
    from spantrial_collector.evaluation.runs.models import Run

# A batch, a trials file, or a stored run with its id or name.
AnyRun: TypeAlias = "TrialBatch | FilePath | Run"


def compare_runs(
    baseline: AnyRun,
    candidate: AnyRun,
    metric: str = "pass_rate",
    threshold: float | None = None,
    confidence: float = 0.95,
    *,
    direction: Literal["higher", "lower"] | None = None,
    grader: str | None = None,
    pairing: Literal["auto", "paired", "unpaired"] | None = None,
    unmatched_tasks: Literal["error", "exclude"] = "error",
    guards: Sequence[str] = (),
    baseline_label: str | None = None,
    candidate_label: str | None = None,
) -> Comparison:
    """Compare two runs of one suite, task by task. Runs whose graders differ are refused.

    Args:
        baseline: A TrialBatch, a trials file, or a stored run over trials (or its id or name).
        candidate: The same, for the version under test.
        metric: pass_rate, mean_score, duration, tokens, cost or GRADER.METRIC.
        threshold: The smallest change that matters: 0.03, or 3% of the baseline's mean off the 0-1 scale.
        confidence: Of the intervals.
        direction: Which way is better, for a grader's metric.
        grader: Count this grader alone.
        pairing: By default, tasks are paired.
        unmatched_tasks: "error" refuses edited, added or removed tasks; "exclude" compares the rest.
        guards: Limits such as "cost<=+10%" or "p95<=2s". A broken one makes the verdict a regression.
        baseline_label: What the report calls the baseline; by default its version.
        candidate_label: The same, for the candidate.
    """
    options = Options(
        metric, threshold, confidence, pairing, direction, None, grader, unmatched_tasks, guards
    )
    return compare_any(baseline, candidate, options, (baseline_label, candidate_label))


def compare_any(
    baseline: AnyRun, candidate: AnyRun, options: Options, labels: tuple[str | None, ...] = (None, None)
) -> Comparison:
    """`compare_runs`, for a caller that has the options already."""
    if not any(isinstance(run, TrialBatch) or is_trials_file(run) for run in (baseline, candidate)):
        from spantrial.stored_runs import compare_stored, id_of  # DuckDB is slow to import

        return compare_stored(id_of(baseline), id_of(candidate), options)
    (a, a_table), (b, b_table) = as_tables(baseline, candidate, options, labels)
    comparison = compare(a_table, b_table, options)
    recheck = next_command(comparison, a.provenance, b.provenance, options)
    notes = [*comparison.notes, *gap_notes(a, comparison.a), *gap_notes(b, comparison.b)]
    return replace(comparison, notes=notes, next_command=stubs_line(b.provenance.stubs_to_write) or recheck)


def as_tables(
    baseline: AnyRun, candidate: AnyRun, options: Options, labels: tuple[str | None, ...] = (None, None)
) -> list[tuple[TrialBatch, RunTable]]:
    """Both runs as batches, and as the engine's columns."""
    (a, _), (b, _) = loaded = [load_batch(baseline), load_batch(candidate)]
    own = _labels(baseline, candidate, a.provenance, b.provenance)
    chosen = [given or name for given, name in zip(labels, own, strict=True)]
    return list(zip((a, b), tables_of(loaded, chosen, options), strict=True))


def tables_of(
    loaded: Sequence[tuple[TrialBatch, "Run | None"]], labels: Sequence[str], options: Options
) -> list[RunTable]:
    """The baseline is the first. A trial that is in several runs gets one key, and so is not new."""
    tables: list[RunTable] = []
    by_trace_id: dict[str, int] = {}
    for (batch, run), label in zip(loaded, labels, strict=True):
        _refuse_changed_graders(loaded[0][0].provenance, batch.provenance, options.grader)
        table = as_table(batch, label, options.metric)
        keys = table.trace + sum(map(len, tables))
        for (earlier, _), its_table in zip(loaded, tables, strict=False):
            if earlier.batch_id == batch.batch_id and earlier.trials == batch.trials:
                keys = its_table.trace
        if any(stored for _, stored in loaded):
            ids = [trial.trace_id or "" for trial in batch.trials]
            keys = np.array(list(map(by_trace_id.get, ids, keys.tolist())))
            by_trace_id |= {each: key for each, key in zip(ids, keys.tolist(), strict=True) if each}
        table = replace(table, trace=keys)
        tables.append(replace(table, run_id=run.id, received=run.matched) if run else table)
    return tables


def gap_notes(batch: TrialBatch, side: Side) -> list[str]:
    """On the trials that left their recording."""
    statuses = [trial.status for trial in batch.trials] if side.errored else []
    found = left_the_recording(statuses.count("diverged"), statuses.count("off_script"))
    return [f"in {side.label}, {gap}." for gap in found]


def is_trials_file(run: object) -> bool:
    """A string is a file if it is named like one or exists, and else the name of a stored run."""
    if isinstance(run, str):
        return run.lower().endswith(".json") or os.path.isfile(run)  # noqa: PTH113 (a long name is no error)
    return isinstance(run, os.PathLike)


def as_batch(run: AnyRun) -> TrialBatch:
    """Read a trials file or a stored run; a batch is returned as it is."""
    return load_batch(run)[0]


def load_batch(run: AnyRun) -> tuple[TrialBatch, "Run | None"]:
    """The batch, and the stored run that it was read from, if any."""
    if isinstance(run, TrialBatch):
        if not run.trials:
            raise InvalidInput("A run has no trials, so there is nothing to compare.")
        return run, None
    if isinstance(run, str | os.PathLike) and is_trials_file(run):
        return TrialBatch.load(run), None
    if not isinstance(run_id := getattr(run, "id", run), str):
        raise InvalidInput(
            f"A run must be a TrialBatch, a trials file or a stored run, not a {type(run).__name__}."
        )
    from spantrial.trials.stored import stored_batch  # DuckDB is slow to import

    return stored_batch(run_id)


def _refuse_changed_graders(a: Provenance, b: Provenance, only: str | None) -> None:
    if a.pass_score != b.pass_score and None not in (a.pass_score, b.pass_score):
        raise InvalidInput(f"The runs pass at different scores ({a.pass_score} and {b.pass_score}); use one.")
    before, after = ({name: f for name, f in run.graders.items() if only in (None, name)} for run in (a, b))
    if a.graders and b.graders and before != after:
        advice = "run both versions with the same graders"
        if ({*a.ceilings} ^ {*b.ceilings}) & before.keys() & after.keys():
            advice += (
                ". In a stored run over trials, task_completion_rate is the grade itself, unless you name "
                'its method in both: st.rules.TaskCompletionRate(method="finished")'
            )
        elif a.python and b.python and a.python != b.python:
            advice += f", and if they are in no file, the same Python (these had {a.python} and {b.python})"
        raise InvalidInput(f"The graders changed ({differences(before, after)}); {advice}.")


def file_label(run: AnyRun) -> str | None:
    """What a report calls a trials file."""
    return Path(run).stem.removesuffix("-trials") if isinstance(run, str | os.PathLike) else None


def _labels(baseline: AnyRun, candidate: AnyRun, a: Provenance, b: Provenance) -> tuple[str, str]:
    """The first pair of names that tells the two apart."""
    names = file_label(baseline), file_label(candidate)
    for first, second in ((a.agent_version, b.agent_version), names):
        if first and second and first != second:
            return first, second
    return "baseline", "candidate"
