"""Keep labels, draw traces to label, and measure a rule against the labels."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.evaluation.labels.matching import queue, random_sample
from spantrial_collector.evaluation.runs.conversations import traces_in_context
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store import rows
from spantrial_collector.store.arrays import to_numpy
from spantrial_collector.store.service import Service, operation, read_operation
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.judge.transcript import transcript
from spantrial_evalrules.labels.results import FEWEST_RANDOM_LABELS, Calibration, Label, Unlabelled
from spantrial_evalrules.trace import Session, Trace

LARGEST_DRAW = 2_000
TRANSCRIPT_BYTES = 30_000  # a spreadsheet's cell holds 32,767 characters
LABEL_SCHEMA = pa.schema(
    {"trace_id": pa.string(), "rule_name": pa.string(), "passed": pa.bool_(), "note": pa.string()}
)


@operation
def save_labels(service: Service, labels: list[Label]) -> int:
    """All of them or none. Returns how many were kept."""
    known = [row["name"] for row in service.database.rows("select distinct name from run_rules order by 1")]
    names = {_plain(name): name for name in known} | {name: name for name in known}
    latest = {}
    for label in labels:
        # A spreadsheet may capitalise the name. One that no run has is kept, for a run to come.
        rule = names.get(label.rule_name) or names.get(_plain(label.rule_name), label.rule_name.strip())
        latest[label.trace_id.strip().lower(), rule] = label
    if not all(rule for _, rule in latest):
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
        cursor.execute(
            "delete from labels where (trace_id, rule_name) in (select trace_id, rule_name from given)"
        )
        [(kept,)] = cursor.execute(
            "insert into labels select trace_id, rule_name, passed, d.trace_id is not null, note, now() "
            "from given left join label_draws d using (trace_id, rule_name) where passed is not null"
        ).fetchall()
    return int(kept)


@operation
def draw_unlabelled(service: Service, run_id: str, rule: str, count: int) -> list[Unlabelled]:
    """The next traces in the run's random order. One that was drawn but not labelled comes up again."""
    if not isinstance(count, int) or not 1 <= count <= LARGEST_DRAW:
        raise InvalidInput(f"Draw from 1 to {LARGEST_DRAW:,} traces at a time, not {count!r}.")
    run = get_run(service, run_id)
    drawn = draw_trace_ids(service, run, rule, count)["trace_id"].to_pylist()
    whole = any(spec.name == rule and spec.level == "session" for spec in run.rules)
    traces = traces_in_context(service, drawn)
    chosen = [traces[trace_id] for trace_id in drawn if trace_id in traces]
    return [_unlabelled(trace, rule, Session(trace.conversation) if whole else trace) for trace in chosen]


def draw_trace_ids(service: Service, run: Run, rule: str, count: int) -> pa.Table:
    if run.status != "completed":
        raise InvalidInput(f"Run {run.id} is {run.status}; a random draw needs a completed run.")
    queued = queue(service.database, run, rule)
    drawn = queued.filter(pc.invert(queued["random"])).select(["trace_id"]).slice(0, count)
    with service.database.transaction(drawn=drawn) as cursor:
        cursor.execute(
            "insert into label_draws select trace_id, ? from drawn except from label_draws", [rule]
        )
    return drawn


@read_operation
def calibrate_rule(
    service: Service, run_id: str, rule: str, confidence: float = 0.95, needs_labels: bool = True
) -> Calibration:
    """By the random labels alone where there are enough, since chosen ones are seldom typical."""
    from spantrial_evalrules.labels.agreement import calibration

    if not isinstance(confidence, float) or not 0 < confidence < 1:
        raise InvalidInput(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")
    run = get_run(service, run_id)
    queued = queue(service.database, run, rule)
    labelled, sample = queued.filter(pc.is_valid(queued["label"])), random_sample(queued)
    if needs_labels and not len(labelled):
        others = service.database.rows("select distinct rule_name from labels order by 1")
        raise NotFound(
            f"No trace that {rule!r} scored in run {run.id} has a label for it; "
            f"rules with labels: {listing(row['rule_name'] for row in others)}."
        )
    random = len(sample) >= min(FEWEST_RANDOM_LABELS, len(labelled))
    used = sample if random else labelled
    return calibration(
        rule, to_numpy(used["passed"]), to_numpy(used["label"]), random=random, confidence=confidence
    )


@read_operation
def scored_sample(service: Service, run_id: str, rule: str, count: int) -> list[str]:
    """The first traces in the run's random order, which are also the first to be drawn for labels."""
    return list(queue(service.database, get_run(service, run_id), rule)["trace_id"][:count].to_pylist())


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")


def _unlabelled(trace: Trace, rule: str, subject: Trace | Session) -> Unlabelled:
    events = "\n".join(f"{role}: {text}" for _, role, text in transcript(subject, TRANSCRIPT_BYTES))
    return Unlabelled(trace.trace_id, rule, subject.input, subject.output, events)
