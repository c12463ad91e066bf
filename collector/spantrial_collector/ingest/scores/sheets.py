"""CSV files, JSON Lines and request bodies as columns of text, so that one reader serves them all."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.userfiles import FilePath, column_name, read_text
from spantrial_evalrules.userfiles.tables import csv_cells
from spantrial_evalrules.userfiles.text import lines_of

ROWS_AT_ONCE = 500  # few enough to be freed before the garbage collector looks at them
MOST_COLUMNS = 200
_TOTALS = ("total", "totals", "grand total", "sum", "average")  # how a spreadsheet's last row may start
_column_name = lru_cache(maxsize=1024)(column_name)


class Sheet(NamedTuple):
    cells: pa.Table  # every column is text, named by `column_name`; a cell is empty or null where it has none
    places: Sequence[int]  # of each row: its line, or its number in a list
    unit: str  # what `places` count
    problems: list[tuple[int, str]]  # by place, the rows that could not be read at all


def read_sheet(path: FilePath, id_columns: Sequence[str]) -> Sheet:
    """A CSV file's header is its first row that has one of `id_columns`."""
    text = read_text(path)
    start = text[:1000].lstrip()[:1]
    if start not in ("{", "["):
        advice = "; --field session_id=COLUMN names another column"
        return _from_csv(*csv_cells(path, text, [id_columns], advice))
    try:
        document = _loads(text)
    except json.JSONDecodeError as error:
        if start == "[":
            raise InvalidInput(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        return _from_records(_json_lines(text), "line")
    return sheet_of(document if isinstance(document, list) else [document])


def sheet_of(records: Iterable[Any]) -> Sheet:
    return _from_records(enumerate(records, 1), "score")


def _from_csv(names: list[str], rows: Iterator[tuple[int, list[str]]]) -> Sheet:
    lines: list[int] = []
    schema = pa.schema((name, pa.string()) for name in names if name)
    parts = [schema.empty_table()]
    while chunk := list(islice(rows, ROWS_AT_ONCE)):
        lines += [line for line, _ in chunk]
        columns = zip(names, zip(*[cells for _, cells in chunk], strict=True), strict=True)
        parts.append(pa.table({name: pa.array(cells, pa.string()) for name, cells in columns if name}))
    cells = pa.concat_tables(parts)
    if cells and cells[0][-1].as_py().lower().rstrip(":") in _TOTALS:
        cells, lines = cells[:-1], lines[:-1]
    return Sheet(cells, lines, "line", [])


def _json_lines(text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines_of(text), 1):
        if line := line.strip().lstrip("\ufeff"):  # files that were joined keep their byte order marks
            try:
                yield number, _loads(line)
            except json.JSONDecodeError as error:
                yield number, error


def _loads(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        if "NaN" not in text:  # which Python writes for a missing number
            raise
        return orjson.loads(json.dumps(json.loads(text, parse_constant=lambda _: None)))


def _from_records(numbered: Iterator[tuple[int, Any]], unit: str) -> Sheet:
    places, problems, parts, seen = [], [], [pa.table({})], set[str]()
    while chunk := list(islice(numbered, ROWS_AT_ONCE)):
        records = []
        for place, record in chunk:
            if isinstance(record, dict) and record:
                places.append(place)
                records.append(record)
            else:
                is_broken = isinstance(record, json.JSONDecodeError)
                why = f"not valid JSON ({record.msg})" if is_broken else "expected an object with a score"
                problems.append((place, why))
        keys = dict.fromkeys(key for record in records for key in record)
        seen.update(keys)
        if len(seen) > MOST_COLUMNS:
            raise InvalidInput(f"The scores have more than {MOST_COLUMNS} different fields.")
        columns: dict[str, list[str | None]] = {}
        for key in keys:
            cells = [_text(record.get(key)) for record in records]
            if earlier := columns.get(name := _column_name(key)):  # `traceId` here and `trace_id` there
                cells = [one or other for one, other in zip(earlier, cells, strict=True)]
            columns[name] = cells
        parts.append(pa.table({name: pa.array(cells, pa.string()) for name, cells in columns.items()}))
    return Sheet(pa.concat_tables(parts, promote_options="default"), places, unit, problems)


def _text(value: Any) -> str | None:
    return value if value is None or type(value) is str else orjson.dumps(value).decode()
