"""A query's result as text, a batch at a time."""

import csv
import io
from base64 import b64encode
from collections.abc import Callable, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any

import orjson
import pyarrow as pa

from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.plaintext import aligned, markdown_text, one_line, spreadsheet_text

WIDEST_CELL = 120  # of a table that has several columns
ROWS_ALIGNED = 10_000  # at least; a table waits for these, however small its batches are


def as_csv(reader: pa.RecordBatchReader) -> Iterator[str]:
    def cell(value: Any) -> Any:
        return (
            value
            if value is None or isinstance(value, int | float | Decimal)
            else spreadsheet_text(text_of(value))
        )

    def lines(rows: Any) -> str:
        csv.writer(buffer := io.StringIO()).writerows(map(cell, row) for row in rows)
        return buffer.getvalue()

    yield lines([reader.schema.names])
    yield from map(lines, _rows(reader))


def as_json(reader: pa.RecordBatchReader) -> Iterator[str]:
    names = _distinct(reader.schema.names)
    opening = "["
    for rows in _rows(reader):
        yield opening + ",\n ".join(_json(dict(zip(names, row, strict=True))) for row in rows)
        opening = ",\n "
    yield "[]\n" if opening == "[" else "]\n"


def as_markdown(reader: pa.RecordBatchReader) -> Iterator[str]:
    def line(row: Any) -> str:
        return "| " + " | ".join(markdown_text(text_of(value)) for value in row) + " |\n"

    yield line(reader.schema.names) + "|" + " --- |" * len(reader.schema) + "\n"
    for rows in _rows(reader):
        yield "".join(map(line, rows))


def as_table(reader: pa.RecordBatchReader) -> Iterator[str]:
    limit = WIDEST_CELL if len(reader.schema) > 1 else None
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    numeric = [i for i, column in enumerate(reader.schema.types) if any(is_kind(column) for is_kind in kinds)]
    header = list(map(one_line, reader.schema.names))
    pending = [header, ["-" * len(name) for name in header]]
    for rows in _rows(reader):
        pending += [[one_line(text_of(value), limit) for value in row] for row in rows]
        if len(pending) >= ROWS_ALIGNED:
            yield "\n".join(aligned(pending, numeric)) + "\n"
            pending = []
    if pending:
        yield "\n".join(aligned(pending, numeric)) + "\n"


WRITERS: dict[str, Callable[[pa.RecordBatchReader], Iterator[str]]] = {
    "table": as_table,
    "json": as_json,
    "csv": as_csv,
    "markdown": as_markdown,
}


def text_of(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        return _json(value)
    if isinstance(value, float):
        return f"{value:.12g}"
    return "NULL" if value is None else str(value)


def _distinct(names: list[str]) -> list[str]:
    """A repeated name gets the first number that no other column has."""
    given, distinct = set(names), dict[str, None]()
    for name in names:
        chosen, number = name, 0
        while chosen in distinct or (number and chosen in given):
            number += 1
            chosen = f"{name}_{number}"
        distinct[chosen] = None
    return list(distinct)


def _rows(reader: pa.RecordBatchReader) -> Iterator[Iterator[tuple[Any, ...]]]:
    for batch in reader:
        if len(batch):
            yield zip(*map(values_of, batch.columns), strict=True)


def values_of(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    try:
        if column.type == pa.month_day_nano_interval():
            return [span and _interval_text(*span) for span in column.to_pylist()]
        if pa.types.is_map(column.type) and column.type.key_type == pa.string():
            return list(column.to_pylist(maps_as_pydicts="lossy"))
        return list(column.to_pylist())
    except (OverflowError, ValueError):  # times that Python cannot hold, such as those to the nanosecond
        if pa.types.is_nested(column.type):
            raise InvalidInput(
                f"A value of type {column.type} cannot be shown; cast it to varchar."
            ) from None
        return list(column.cast(pa.string()).to_pylist())


def _interval_text(months: int, days: int, nanoseconds: int) -> str:
    rest = timedelta(days, microseconds=nanoseconds // 1000)
    text = f"-{-rest}" if rest < timedelta() else str(rest)
    return f"{months} month{'s' * (months != 1)}, {text}" if months else text


def _json(value: object) -> str:
    return orjson.dumps(value, default=_json_form).decode()


def _json_form(value: object) -> object:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    # DuckDB gives a sum of integers as a decimal.
    return orjson.Fragment(f"{value:f}") if isinstance(value, Decimal) else str(value)
