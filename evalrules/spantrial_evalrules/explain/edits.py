"""What was edited: the passages in which two versions' prompts and tool descriptions differ."""

from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher

from spantrial_evalrules.explain.results import Edit
from spantrial_evalrules.report.word_diff import word_diff

VARIES = "…"
VARIANTS_READ = 6
MOST_EDITS, MOST_LINES, LONGEST_PASSAGE = 12, 2_000, 4_000


def edits(a: Mapping[str, list[str]], b: Mapping[str, list[str]]) -> list[Edit]:
    """From each text that either side sent, by its name. Only what both sides recorded can be compared."""
    found = [
        Edit(name, *passages)
        for name in a
        if name in b and _usual(a[name]) not in b[name] and _usual(b[name]) not in a[name]
        for passages in _changed_passages(_template(a[name]), _template(b[name]))
    ]
    return found[:MOST_EDITS]


def _usual(texts: list[str]) -> str:
    return Counter(texts).most_common(1)[0][0]


def _template(texts: list[str]) -> str:
    """Without what differs between one version's own calls, such as a date or a customer's name."""
    (template, _), *others = Counter(texts).most_common(VARIANTS_READ)
    for other, _ in others:
        lines, other_lines = template.splitlines()[:MOST_LINES], other.splitlines()[:MOST_LINES]
        for _, start, end, *theirs in reversed(_differing(lines, other_lines)):
            parts = word_diff("\n".join(lines[start:end]), "\n".join(other_lines[slice(*theirs)]))[0]
            lines[start:end] = "".join(VARIES if differs else text for text, differs in parts).splitlines()
        template = "\n".join(lines)
    return template


def _changed_passages(a: str, b: str) -> Iterator[tuple[str, str]]:
    a_lines, b_lines = a.splitlines()[:MOST_LINES], b.splitlines()[:MOST_LINES]
    for _, a_start, a_end, b_start, b_end in _differing(a_lines, b_lines):
        old, new = "\n".join(a_lines[a_start:a_end]).strip(), "\n".join(b_lines[b_start:b_end]).strip()
        changed = [text for parts in word_diff(old, new) for text, differs in parts if differs]
        # What is left of a value that varies, such as the year of a date, is no edit.
        if any(any(map(str.isalnum, text)) for text in changed) and not all(
            VARIES in passage and not any(map(str.isalpha, "".join(changed))) for passage in (old, new)
        ):
            yield old[:LONGEST_PASSAGE], new[:LONGEST_PASSAGE]


def _differing(a: list[str], b: list[str]) -> list[tuple[str, int, int, int, int]]:
    return [step for step in SequenceMatcher(None, a, b).get_opcodes() if step[0] != "equal"]
