"""CSV as spreadsheets write it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.plaintext import one_line
from spantrial_evalrules.userfiles.text import FilePath, lines_of, read_text

SEPARATORS = ",;\t|"
_NAMES_SHOWN = 8
_HEADER_CHARACTERS = 1 << 20
HEADER_WITHIN = 50  # rows; what stands above the header is a title


class CsvRow(NamedTuple):
    line: int  # where it starts, from 1
    cells: dict[str, str]  # by `column_name`; every named column is there


def column_name(heading: str) -> str:
    """`heading` in one spelling: `Task ID`, `task-id` and `taskId` are all `task_id`."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-zA-Z])", " ", heading)
    return "_".join(words.lower().replace("-", " ").split())


def read_csv(path: FilePath, required: Sequence[str | Sequence[str]], advice: str = "") -> list[CsvRow]:
    """The rows under the first one that has every `required` column; of a tuple of names, one will do.

    `advice` ends the error for a file without such a row.
    """
    names, rows = csv_cells(path, read_text(path), required, advice)
    return [CsvRow(line, {n: c for n, c in zip(names, cells, strict=True) if n}) for line, cells in rows]


def csv_cells(
    path: FilePath, text: str, required: Sequence[str | Sequence[str]], advice: str = ""
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """As `read_csv`, for a large `text`: the columns' names, and each row's line with a cell for each."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    wanted = [[names] if isinstance(names, str) else list(names) for names in required]
    found = [match for separator in SEPARATORS if (match := _find_header(text, separator, wanted))]
    if not found:
        needs = " and ".join(" or ".join(names[:_NAMES_SHOWN]) for names in wanted)
        first = one_line(text.strip().partition("\n")[0], 80)
        raise InvalidInput(f"{path} needs a header row with {needs}; it starts with {first!r}{advice}.")
    header_line, separator, header = min(found, key=lambda match: (match[0], -len(match[2])))
    names = [column_name(cell) for cell in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InvalidInput(f"{path} has more than one column named {listing(repeated)}; rename them.")

    def rows() -> Iterator[tuple[int, list[str]]]:
        try:
            for line, cells in _rows(text, separator):
                if line > header_line and cells != header:
                    fits = len(cells) == len(names)
                    yield line, cells if fits else _fitted(line, cells, len(names), separator)
        except InvalidInput as error:
            raise InvalidInput(f"{path}, {error}") from None

    return names, rows()


def _find_header(text: str, separator: str, wanted: list[list[str]]) -> tuple[int, str, list[str]] | None:
    for line, cells in islice(_rows(text[:_HEADER_CHARACTERS], separator, strict=False), HEADER_WITHIN):
        names = set(map(column_name, cells))
        if all(names.intersection(choices) for choices in wanted):
            return line, separator, cells
    return None


def _rows(text: str, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            # In a cell of several lines, such as code, leading space is content.
            cells = [cell if "\n" in cell else cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f'line {line}: a quote is not closed or not doubled ("") ({error}).') from None


def _fitted(line: int, cells: list[str], count: int, separator: str) -> list[str]:
    if any(cells[count:]):
        raise InvalidInput(
            f"line {line}: {len(cells)} cells under {count} columns; quote text with {separator!r}."
        )
    return (cells + [""] * count)[:count]
