"""Stored traces, each with the other turns of its conversation."""

from functools import partial
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from spantrial_collector.evaluation.runs.page_work import LoadSpans, SpanLoader, traces_of
from spantrial_collector.evaluation.runs.pages import TRACE_COLUMNS, read_spans
from spantrial_collector.ingest.user_text import GREETING_WORDS
from spantrial_collector.store.rows import trace_ids
from spantrial_collector.store.service import Client, Service, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.trace import Trace

GREETING = rf"(?i)[^\pL]*({GREETING_WORDS}[^\pL]*)?"


@read_operation
def read_conversations(service: Service, ids: list[str]) -> pa.Table:
    """Every turn of the conversations that these traces are in, in order."""
    sql = sql_file(__file__, "conversations").format(columns=", ".join(TRACE_COLUMNS))
    return service.database.read(sql, wanted=trace_ids(ids))


def batches_of(turns: pa.Table) -> tuple[int, int]:
    """Where the spans of these traces lie."""
    return min(turns["first_batch"].to_pylist(), default=0), max(turns["batch"].to_pylist(), default=0)


def conversations_of(turns: pa.Table, spans: LoadSpans = lambda _: ()) -> list[list[Trace]]:
    keyed = zip(turns["conversation_key"].to_pylist(), traces_of(turns, spans), strict=True)
    conversations = [[trace for _, trace in group] for _, group in groupby(keyed, itemgetter(0))]
    for conversation in conversations:
        for turn, trace in enumerate(conversation):
            trace.conversation, trace.turn = conversation, turn
    return conversations


def traces_in_context(client: Client, ids: list[str]) -> dict[str, Trace]:
    """These traces and the other turns of their conversations, by id, with spans on demand."""
    turns = client.call(read_conversations, ids)
    spans = SpanLoader(partial(client.call, read_spans, turns["trace_id"].to_pylist(), *batches_of(turns)))
    return {trace.trace_id: trace for each in conversations_of(turns, spans) for trace in each}


@read_operation
def traces_that_call(service: Service, tool: str, agent_id: str | None) -> list[str]:
    """A few production traces that called `tool`: the latest, but first those that no rule has failed."""
    rows = service.database.rows(sql_file(__file__, "tool_users"), {"tool": tool, "agent": agent_id})
    return [row["trace_id"] for row in rows]
