"""The report for a terminal."""

from collections.abc import Iterable, Iterator

from spantrial_evalrules.plaintext import aligned, one_line
from spantrial_evalrules.report.blocks import Block, Command, Heading, Lines, Section, Table
from spantrial_evalrules.report.outline import outline
from spantrial_evalrules.report.ranking_outline import ranking_outline
from spantrial_evalrules.report.ranking_results import RankingFindings
from spantrial_evalrules.report.results import Findings

INDENT = "  "


def to_text(comparison: Findings | RankingFindings) -> str:
    if isinstance(comparison, RankingFindings):
        return sections_as_text(ranking_outline(comparison))
    return sections_as_text(outline(comparison))


def sections_as_text(sections: Iterable[Section]) -> str:
    return "\n\n".join(
        "\n".join(one_line(line).rstrip() for block in section for line in _lines(block))
        for section in sections
    )


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Heading(text):
            yield text
        case Lines(lines):
            yield from (INDENT + line for line in lines)
        case Command(lead, command):
            first, *rest = command.split("\n")
            yield f"{INDENT}{lead} {first}"
            yield from (f"{INDENT}{' ' * len(lead)} {line}" for line in rest)
        case Table(header, rows, numeric):
            cells = [[one_line(cell) for cell in row] for row in (header, *rows)]
            yield from (INDENT + line for line in aligned(cells, numeric))
