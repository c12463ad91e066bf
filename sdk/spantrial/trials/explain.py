"""Explaining batches and trials files, with their traces as far as this process or the store has them."""

from collections.abc import Sequence
from dataclasses import replace

from spantrial import target
from spantrial.client import service
from spantrial.trials.columns import as_table
from spantrial.trials.compare import AnyRun, as_batch, as_tables
from spantrial.trials.trials import CRASHES, Trial, TrialBatch
from spantrial_collector.evaluation.explanations.in_memory import TracesSource
from spantrial_collector.evaluation.runs.conversations import traces_in_context
from spantrial_collector.store.rows import to_json
from spantrial_evalrules.compare import Options
from spantrial_evalrules.explain import engine
from spantrial_evalrules.explain.explanation import Explanation
from spantrial_evalrules.trace import Trace


def explain_batches(runs: Sequence[AnyRun], options: Options, embeddings: bool) -> Explanation:
    """Of a baseline and a candidate, or of one run."""
    if len(runs) == 2:
        loaded = as_tables(runs[0], runs[1], options)
    else:
        batch = as_batch(runs[0])
        loaded = [(batch, as_table(batch, batch.provenance.agent_version or "the run"))]
    sources, untraced = [], 0
    for batch, _ in loaded:
        traces = _traces(batch)
        untraced += traces.count(None)
        known = [trace or _from_file(trial) for trial, trace in zip(batch.trials, traces, strict=True)]
        failures = [
            {o.grader_id: o.feedback for o in trial.outcomes if not o.passed} for trial in batch.trials
        ]
        sources.append(TracesSource(known, failures))
    found = engine.explain([table for _, table in loaded], sources, options, embeddings=embeddings)
    note = f"the store lacks the traces of {untraced:,} trials, so their tasks' ids stand for their requests"
    return replace(found, notes=[*found.notes, note]) if untraced else found


def _traces(batch: TrialBatch) -> list[Trace | None]:
    own = [trace if (trace := trial.transcript.trace).spans else None for trial in batch.trials]
    ids = [
        trial.trace_id for trial, trace in zip(batch.trials, own, strict=True) if trial.trace_id and not trace
    ]
    place = target.current()
    has_store = place.endpoint or place.archive or place.data_dir.exists()
    stored = traces_in_context(service(), ids) if ids and has_store else {}
    return [trace or stored.get(trial.trace_id or "") for trial, trace in zip(batch.trials, own, strict=True)]


def _from_file(trial: Trial) -> Trace:
    answer = trial.output if trial.output is None or isinstance(trial.output, str) else to_json(trial.output)
    return Trace(
        trace_id=trial.trace_id or "",
        input=trial.task_id.replace("-", " ").replace("_", " "),
        output=answer,
        status="error" if trial.status in CRASHES else "ok",
    )
