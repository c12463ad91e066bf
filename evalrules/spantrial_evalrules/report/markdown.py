"""The report for a pull request."""

import re
from collections.abc import Iterable

from spantrial_evalrules.plaintext import markdown_text, one_line
from spantrial_evalrules.report.blocks import Block, Command, Heading, Lines, Table
from spantrial_evalrules.report.outline import outline
from spantrial_evalrules.report.ranking_outline import ranking_outline, ranking_verdict_line
from spantrial_evalrules.report.ranking_results import RankingFindings
from spantrial_evalrules.report.results import Findings
from spantrial_evalrules.report.wording import verdict_line

# What GitHub would make a mention, a reference to an issue, or a link.
LINKED = re.compile(r"(?<![A-Za-z0-9])@|#(?=\d)|\bGH-(?=\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)


def to_markdown(comparison: Findings | RankingFindings) -> str:
    """The report as Markdown, led by the verdict.

    Args:
        comparison: The result of a comparison or a ranking.
    """
    if isinstance(comparison, RankingFindings):
        verdict, sections = ranking_verdict_line(comparison), ranking_outline(comparison)
    else:
        verdict, sections = verdict_line(comparison), outline(comparison)
    blocks = [block for section in sections for block in section if block != Heading(verdict)]
    return f"### {_escaped(verdict)}\n\n{blocks_as_markdown(blocks)}"


def blocks_as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_render, blocks))) + "\n"


def _render(block: Block) -> str:
    match block:
        case Heading(text):
            lead, colon, rest = _escaped(text).partition(":")
            return f"**{lead}{colon}**{rest}" if rest.startswith(" ") else lead + colon + rest
        case Lines(lines):
            return "\n".join(f"{'  ' * line.startswith(' ')}- {_escaped(line)}" for line in lines)
        case Command(lead, command):
            return f"**{lead}**\n\n" + "\n".join(f"    {one_line(line)}" for line in command.split("\n"))
        case Table(header, rows, numeric):
            rule = ["---:" if at in numeric else "---" for at in range(len(header))]
            cells = [
                ["&emsp;" * cell.startswith(" ") + _escaped(cell) for cell in row] for row in (header, *rows)
            ]
            return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:]))


def _escaped(text: str) -> str:
    # The zero-width space keeps a user's message from notifying anyone, or linking anywhere.
    return LINKED.sub(r"\g<0>&#8203;", markdown_text(text.strip()))
