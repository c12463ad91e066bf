"""A table's rows, with no time limit."""

import math

import pyarrow as pa

from spantrial_collector.store.queries.guard import SqlSyntaxError
from spantrial_collector.store.queries.limits import RunningQuery
from spantrial_collector.store.queries.operations import query, stream
from spantrial_collector.store.rows import SENT_COLUMNS
from spantrial_collector.store.service import Service, read_operation
from spantrial_evalrules.errors import NotFound, listing

_OF_TRACES = "trace_id in (select trace_id from chosen)"
_SESSION = "conversation_key_of('', agent_id, agent_version, purpose, session_id)"
_SCORES = "select * exclude (score_id, received_at, batch) from stored_scores"  # `scores` lacks the id
# Each table, and which of its rows belong with a choice of traces.
TABLES = {
    "traces": _OF_TRACES,
    "spans": _OF_TRACES,
    "sessions": f"{_SESSION} in (select {_SESSION} from traces where {_OF_TRACES})",
    "specs": f"fingerprint in (select spec_fingerprint from traces where {_OF_TRACES})",
    "eval_runs": f"run_id in (select run_id from verdicts where {_OF_TRACES})",
    "verdicts": _OF_TRACES,
    "labels": _OF_TRACES,
    "scores": f"score_id in (select score_id from score_matches where {_OF_TRACES}) "
    f"or (trace_id is null and session_id in (select session_id from traces where {_OF_TRACES}))",
}


@read_operation
def export_table(service: Service, table: str, where: str | None = None) -> pa.RecordBatchReader:
    """`where` is a SQL condition on `traces`."""
    check_table(table)
    return _rows(service, _SCORES if table == "scores" else f"select * from {table}", TABLES[table], where)


@read_operation
def export_spans(service: Service, where: str | None = None) -> pa.RecordBatchReader:
    """The spans as they were sent."""
    return _rows(service, f"select {SENT_COLUMNS} from stored_spans", f"stored_spans.{_OF_TRACES}", where)


def check_table(table: str) -> None:
    if table not in TABLES:
        raise NotFound(f"There is no table {table!r}; there are: {listing(TABLES)}.")


def _rows(service: Service, select: str, belonging: str, where: str | None) -> pa.RecordBatchReader:
    if where is None:
        return stream(RunningQuery(service.database, math.inf), select)
    opening = "select trace_id from traces where ("
    try:
        chosen = query(service, f"{opening}{where}\n)").read_all()
    except SqlSyntaxError as error:
        raise SqlSyntaxError(error.cause, where, max(error.position - len(opening), 0)) from None
    return stream(RunningQuery(service.database, math.inf, chosen=chosen), f"{select} where {belonging}")
