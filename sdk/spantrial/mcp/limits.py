"""Keeps answers small enough for a model's context. Whatever is left out is said to be."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from spantrial.query import Params, stream
from spantrial_collector.store.export.tabular import text_of, values_of

MAX_ANSWER = 20_000  # characters
MAX_ROWS = 200
_NOTE_ROOM = 300
_SHORTEST_CELL = 40


def cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    kept = max(limit - len(f"… [cut: {len(text):,} more characters]"), 0)
    return f"{text[:kept]}… [cut: {len(text) - kept:,} more characters]"


def rows_text(sql: str, params: Params, room: int, longest_cell: int, advice: str) -> str:
    """A JSON list of the columns' names, then one for each row that fits in `room` characters."""
    with stream(sql, params) as reader:
        lines = [cut(text_of(reader.schema.names), room // 4)]
        room -= len(lines[0]) + _NOTE_ROOM
        for row in _rows(reader):
            line = _line(row, longest_cell, room if len(lines) == 1 else None)
            if len(line) > room or len(lines) > MAX_ROWS:
                return "\n".join([*lines, f"[cut: more rows follow these {len(lines) - 1}; {advice}]"])
            lines.append(line)
            room -= len(line) + 1
    return "\n".join(lines) if len(lines) > 1 else f"{lines[0]}\n(no rows)"


def _rows(reader: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    batches = (batch.slice(0, MAX_ROWS + 1) for batch in reader)
    rows = (row for batch in batches for row in zip(*map(values_of, batch.columns), strict=True))
    return islice(rows, MAX_ROWS + 1)


def _line(row: tuple[Any, ...], longest: int, must_fit: int | None) -> str:
    texts = [text_of(value) for value in row]
    while True:
        cells = (cut(t, longest) if len(t) > longest else v for v, t in zip(row, texts, strict=True))
        line = text_of(list(cells))
        if must_fit is None or len(line) <= must_fit or longest <= _SHORTEST_CELL:
            return line
        longest = max(longest * 3 // 4, _SHORTEST_CELL)
