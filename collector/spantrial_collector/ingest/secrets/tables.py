"""Secrets under a column's name, in text that holds CSV, TSV or a Markdown table."""

import re
from collections.abc import Iterator

from spantrial_collector.ingest.secrets.names import NAME_END, announced_by, is_secret, is_status
from spantrial_collector.ingest.stored_text import SECRET

Place = tuple[int, int]  # of a cell's text, without its quotes and padding
DELIMITERS = ",;\t|"
LONGEST_HEADER = 5_000

_COLUMN = re.compile(
    rf"{NAME_END}[\"'`*]{{0,2}} {{0,100}}+(?:[{DELIMITERS}]|\r?\n)", re.IGNORECASE | re.ASCII
)
_HEADING = re.compile(r"\ufeff?(?:[\w.()#/%*`'-]++ ?){0,4}+")
_CELLS = {
    delimiter: re.compile(
        rf' *+(?:"(?P<quoted>(?:[^"]|""){{0,5000}}+)" *+|(?P<bare>[^{delimiter}\r\n]*+))'
        rf"(?P<end>[{delimiter}]|\r?\n|\r|\Z)"
    )
    for delimiter in DELIMITERS
}
_RULE = re.compile(r"[ |+:=-]*+\r?\n")  # under the header, in Markdown and in a database's shell
_UNLIKE_PROSE = re.compile(r"(?=\S*(?:\d|[!@#$%^&*+~]\w))[^\s()]{6,}")


def secret_cells(text: str) -> Iterator[Place]:
    """In order. Each line is read a bounded number of times."""
    done = 0
    while named := _COLUMN.search(text, done):
        start = text.rfind("\n", 0, named.start()) + 1
        done = text.find("\n", named.start()) + 1
        if not done:
            return
        if done - start <= LONGEST_HEADER:
            delimiter = max(DELIMITERS, key=text[start:done].count)
            places, end = _table(text, start, delimiter)
            yield from places
            done = max(done, end)


def _table(text: str, start: int, delimiter: str) -> tuple[list[Place], int]:
    """The secrets of the table whose header is at `start`, and its end."""
    header, at = _row(text, start, delimiter)
    names = [text[first:last] for first, last in header]
    may_be_prose = delimiter in ",;" and f"{delimiter} " in text[start:at]  # or code
    # The first may follow other text, as in "The file has: user,password".
    headings = names if may_be_prose else names[1:]
    if sum(map(bool, names)) < 2 or not all(map(_HEADING.fullmatch, headings)):
        return [], 0
    above = text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start]
    if delimiter == "|" and above.count("|") == len(names) - 1:  # a row about passwords, in another table
        return [], 0
    columns = [(index, name) for index, name in enumerate(names) if announced_by(name[-100:])]
    if (rule := _RULE.match(text, at)) and rule[0].strip():
        at = rule.end()
    places = []
    while columns and at < len(text):
        row, end = _row(text, at, delimiter)
        if len(row) < len(names) and (end < len(text) or len(row) < 2):  # the last row may have been cut
            break
        for index, name in columns:
            if index < len(row) and _is_secret_cell(name, text[slice(*row[index])], may_be_prose):
                places.append(row[index])
        at = end
    return places, at


def _row(text: str, at: int, delimiter: str) -> tuple[list[Place], int]:
    cells = []
    while cell := _CELLS[delimiter].match(text, at):
        at, bare = cell.end(), cell["bare"]
        first, last = cell.span("quoted" if bare is None else "bare")
        cells.append((first, last if bare is None else first + len(bare.rstrip())))
        if cell["end"] != delimiter:
            break
    return cells, at


def _is_secret_cell(name: str, cell: str, may_be_prose: bool) -> bool:
    if cell in (SECRET, "-") or is_status(cell):
        return False
    if may_be_prose and not _UNLIKE_PROSE.fullmatch(cell):
        return False
    return is_secret(name, int(cell) if len(cell) < 6 and cell.isdecimal() and cell[0] != "0" else cell)
