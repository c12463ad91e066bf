"""Keep labels, draw traces to label, and measure a rule against the labels."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa

from spantrial_collector.evaluation.labels.matching import Queue, queue
from spantrial_collector.evaluation.labels.names import labeller_names, rule_names
from spantrial_collector.evaluation.labels.rounds import Pool, draw_round
from spantrial_collector.evaluation.runs.conversations import traces_in_context
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.store import rows
from spantrial_collector.store.service import Service, operation, read_operation
from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.judge.transcript import transcript
from spantrial_evalrules.labels.results import FEWEST_RANDOM_LABELS, Calibration, Label, Unlabelled
from spantrial_evalrules.trace import Session, Trace

LARGEST_DRAW = 2_000
FILE_HOLD = timedelta(days=7)  # a spreadsheet may take days to come back
TRANSCRIPT_BYTES = 30_000  # a spreadsheet's cell holds 32,767 characters
LABEL_SCHEMA = pa.schema(
    dict.fromkeys(["trace_id", "rule_name", "labeller"], pa.string())
    | {"passed": pa.bool_(), "note": pa.string()}
)


@operation
def save_labels(service: Service, labels: list[Label]) -> int:
    """Keep all of these labels or none. Each replaces its labeller's earlier one. Returns how many."""
    rule_name, labeller = rule_names(service.database), labeller_names(service.database)
    latest = {
        (label.trace_id.strip().lower(), rule_name(label.rule_name), labeller(label.labeller)): label
        for label in labels
    }
    if not all(rule for _, rule, _ in latest):
        raise InvalidInput("A label needs the name of the rule that it answers, such as 'hallucination'.")
    given = rows.to_table([(*key, label.passed, label.note) for key, label in latest.items()], LABEL_SCHEMA)
    with service.database.transaction(given=given) as cursor:
        unknown = cursor.execute(
            "select distinct trace_id from given anti join stored_traces using (trace_id) order by 1"
        ).fetchall()
        if unknown:
            raise NotFound(
                f"No label was saved, since no trace has the id {listing(repr(row[0]) for row in unknown)}."
            )
        key = "trace_id, rule_name, labeller"
        cursor.execute(f"delete from labels where ({key}) in (select {key} from given)")
        [(kept,)] = cursor.execute(
            "insert into labels by name select *, now() as labelled_at, "
            "(trace_id, rule_name) in (select trace_id, rule_name from label_draws) as random "
            "from given where passed is not null"
        ).fetchall()
    return int(kept)


@operation
def draw_unlabelled(
    service: Service, run_id: str, rule: str, count: int, labeller: str = "", second_opinion: bool = False
) -> list[Unlabelled]:
    """The next traces in the run's random order that nobody else holds, without their verdicts."""
    if not isinstance(count, int) or not 1 <= count <= LARGEST_DRAW:
        raise InvalidInput(f"Draw from 1 to {LARGEST_DRAW:,} traces at a time, not {count!r}.")
    run = get_run(service, run_id)
    pool: Pool = "second_opinion" if second_opinion else "unlabelled"
    drawn = draw_round(service, run, rule, count, labeller, pool, FILE_HOLD).trace_ids
    whole = any(spec.name == rule and spec.level == "session" for spec in run.rules)
    traces = traces_in_context(service, drawn)
    chosen = [traces[trace_id] for trace_id in drawn if trace_id in traces]
    return [_unlabelled(trace, rule, Session(trace.conversation) if whole else trace) for trace in chosen]


@read_operation
def calibrate_rule(
    service: Service, run_id: str, rule: str, confidence: float = 0.95, needs_labels: bool = True
) -> Calibration:
    """How well a rule's verdicts in a run agree with the labels, and the labellers with each other."""
    if not isinstance(confidence, float) or not 0 < confidence < 1:
        raise InvalidInput(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")
    run = get_run(service, run_id)
    queued = queue(service.database, run, rule)
    if needs_labels and not queued.labelled.any():
        others = service.database.rows("select distinct rule_name from labels order by 1")
        raise NotFound(
            f"No trace that {rule!r} scored in run {run.id} has a label for it; "
            f"rules with labels: {listing(row['rule_name'] for row in others)}."
        )
    return calibration_of(queued, rule, confidence)


def calibration_of(queued: Queue, rule: str, confidence: float = 0.95) -> Calibration:
    """By the random labels alone where there are enough, since chosen ones are seldom typical."""
    from spantrial_evalrules.labels.agreement import calibration, with_labellers

    labelled, sample = queued.rows.take(np.flatnonzero(queued.labelled)), queued.random_sample()
    random = len(sample) >= min(FEWEST_RANDOM_LABELS, len(labelled))
    used = sample if random else labelled
    found = calibration(
        rule, to_numpy(used["passed"]), to_numpy(used["label"]), random=random, confidence=confidence
    )
    votes = ({vote["labeller"]: vote["passed"] for vote in each} for each in labelled["votes"].to_pylist())
    return with_labellers(replace(found, skipped=0 if random else queued.skipped() or 0), votes)


@read_operation
def scored_sample(service: Service, run_id: str, rule: str, count: int) -> list[str]:
    """The first traces in the run's random order, which are also the first to be drawn for labels."""
    queued = queue(service.database, get_run(service, run_id), rule)
    return list(queued.rows["trace_id"][:count].to_pylist())


def _unlabelled(trace: Trace, rule: str, subject: Trace | Session) -> Unlabelled:
    events = "\n".join(f"{role}: {text}" for _, role, text in transcript(subject, TRANSCRIPT_BYTES))
    return Unlabelled(trace.trace_id, rule, subject.input, subject.output, events)
