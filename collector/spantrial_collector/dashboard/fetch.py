"""Fetching a few traces and their conversations, without reading the rest of the store."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.evaluation.runs.conversations import batches_of, conversations_of
from spantrial_collector.evaluation.runs.page_work import SpanLoader, traces_of
from spantrial_collector.evaluation.runs.pages import TRACE_COLUMNS, read_spans
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import NotFound
from spantrial_evalrules.trace import Trace

TRACE_ID = re.compile(r"[0-9a-f]{32}")
ONE_BY_ONE = 64
_ALL_COLUMNS = ", ".join([*TRACE_COLUMNS[1:], "first_batch", "batch", "0 as conversation_key"])
_OF_A_TURN = "user_id, outcome, status, complete, duration_ms, cost_usd, llm_calls, tags"


def traces_by_id(service: Service, ids: Sequence[str], columns: str) -> dict[str, dict[str, Any]]:
    """These `columns` of the traces that have not been pruned."""
    return {row["trace_id"]: row for row in _read(service, ids, columns).to_pylist()}


def read_traces(service: Service, ids: Sequence[str]) -> list[Trace]:
    """In order of time. Their spans are fetched when the first are asked for."""
    table = _read(service, ids, _ALL_COLUMNS)
    return traces_of(table, _spans(service, table))


def read_trace(service: Service, trace_id: str) -> Trace:
    if found := read_traces(service, [trace_id.strip().lower()]):
        return found[0]
    raise NotFound(f"There is no trace {trace_id!r}; it may have been pruned.")


def turns_of(service: Service, trace: Trace) -> list[dict[str, Any]]:
    """The ids and figures of the turns of the conversation that `trace` is in, in order."""
    if trace.session_id is None:
        return list(traces_by_id(service, [trace.trace_id], _OF_A_TURN).values())
    params = [trace.session_id, trace.agent_id, trace.agent_version, trace.purpose]
    return service.database.rows(sql_file(__file__, "turns").format(columns=_OF_A_TURN), params)


def with_conversation(service: Service, trace_id: str) -> Trace:
    trace = read_trace(service, trace_id)
    if len(ids := [turn["trace_id"] for turn in turns_of(service, trace)]) < 2:
        return trace
    table = _read(service, ids, _ALL_COLUMNS)
    turns = (turn for turns in conversations_of(table, _spans(service, table)) for turn in turns)
    return next((turn for turn in turns if turn.trace_id == trace.trace_id), trace)


def _read(service: Service, ids: Sequence[str], columns: str) -> pa.Table:
    """DuckDB unpacks all the text of a row group for `in`, but only the one row's for `=`."""
    valid = [*filter(TRACE_ID.fullmatch, ids)] or ["0"]
    tails = [int(trace_id[-8:], 16) for trace_id in valid]
    with service.database.cursor() as cursor:
        cursor.begin()  # row ids are stable only within a transaction
        found = cursor.sql(f"select rowid from stored_traces where id_tail in ({str(tails)[1:-1]})")
        rows = [row for (row,) in found.fetchall()] or [-1]
        parts = [f"= {row}" for row in rows] if len(rows) <= ONE_BY_ONE else [f"in ({str(rows)[1:-1]})"]
        select = f"select trace_id, {columns}, start_ns as sort_key from stored_traces where rowid "
        table = cursor.sql(" union all ".join(select + part for part in parts)).to_arrow_table()
    wanted = table.filter(pc.is_in(table["trace_id"], pa.array(valid, pa.string())))
    return wanted.sort_by([("sort_key", "ascending"), ("trace_id", "ascending")])


def _spans(service: Service, table: pa.Table) -> SpanLoader:
    return SpanLoader(partial(read_spans, service, table["trace_id"].to_pylist(), *batches_of(table)))
