"""Traces at hand, such as a trials file's, as the source of an explanation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from spantrial_collector.evaluation.explanations.source import SqlSource
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.rows import to_json, to_table
from spantrial_evalrules.stats.arrays import Ints
from spantrial_evalrules.trace import Span, Trace

_TEXT, _FLAG = pa.string(), pa.bool_()
_PLACE = {"conversation": pa.int64(), "position": pa.int64(), "turn": pa.int64()}
_TURNS = dict.fromkeys(["trace_id", "input", "output", "model", "environment"], _TEXT)
_TURNS |= {"tools": pa.list_(_TEXT), "crashed": _FLAG, "tags": pa.map_(_TEXT, _TEXT)}
_STEPS = dict.fromkeys(["kind", "name", "arguments", "status_message", "result", "attributes"], _TEXT)
_STEPS |= {"is_root": _FLAG, "raised": _FLAG, "start_ns": pa.int64()}


class TracesSource(SqlSource):
    """Each trace is a conversation, whose key is its place. `failures` has its reasons, by rule."""

    def __init__(self, traces: Sequence[Trace], failures: Sequence[Mapping[str, str]]) -> None:
        self._traces, self._connection = traces, duckdb.connect()
        turns = [(at, at, 0, *_turn(trace)) for at, trace in enumerate(traces)]
        steps = [(at, at, 0, *step) for at, trace in enumerate(traces) for step in _steps(trace)]
        reasons = [(at, at, 0, *pair) for at, failed in enumerate(failures) for pair in failed.items()]
        self._tables = {
            "turns": to_table(turns, pa.schema(_PLACE | _TURNS)),
            "steps": to_table(steps, pa.schema(_PLACE | _STEPS)),
            "failures": to_table(reasons, pa.schema(_PLACE | {"rule_name": _TEXT, "reason": _TEXT})),
        }

    @contextmanager
    def open(self, conversations: Ints | None) -> Iterator[tuple[Cursor, str]]:
        with self._connection.cursor() as cursor:
            for name, table in self._tables.items():
                cursor.register(f"all_{name}", table)
            cursor.register(
                "wanted",
                self._tables["turns"].select([0])
                if conversations is None
                else pa.table({"key": conversations}),
            )
            own = (
                f"{name} as (from all_{name} where conversation in (from wanted))" for name in self._tables
            )
            yield cursor, ", ".join([*own, "members as (from turns)"])

    def spans(self, conversations: Ints) -> list[Sequence[Span]]:
        return [self._traces[at].spans for at in conversations.tolist()]


def _turn(trace: Trace) -> tuple[object, ...]:
    texts = trace.trace_id or None, trace.input, trace.output, trace.model, trace.environment
    return *texts, trace.tools, trace.status == "error", {}


def _steps(trace: Trace) -> Iterator[tuple[object, ...]]:
    for order, span in enumerate(trace.spans):
        arguments = None if span.tool_arguments is None else to_json(span.tool_arguments)
        attributes = to_json(span.attributes if span.kind == "agent" else {})
        texts = (
            span.kind,
            span.tool_name or span.name,
            arguments,
            span.status_message,
            span.output,
            attributes,
        )
        yield *texts, span.parent_span_id is None, span.status == "error", order
