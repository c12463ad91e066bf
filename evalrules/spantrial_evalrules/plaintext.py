"""Users' text on a terminal, in Markdown or in a spreadsheet, where it must stay text."""

import re
from collections.abc import Iterable, Iterator, Sequence

# Control characters, which a terminal would obey, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# An underscore inside a word is plain text already.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
# What stands in an input for an attachment, such as "[image: image/png, sha256 1f2e3d4c5b6a]".
SHORT_FINGERPRINT = 12  # the digits that people see, and may give
MEDIA_LINE = re.compile(r"^\[(?:image|audio|video|file): .*\]$", re.MULTILINE)


def one_line(text: object, limit: int | None = None) -> str:
    """With control characters spelled out, and cut to `limit` characters."""
    shown = str(text)
    if limit is not None and len(shown) > limit:
        shown = shown[: limit - 1] + "…"
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], shown)


def markdown_text(text: object, limit: int | None = None) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text, limit))


def spreadsheet_text(text: str) -> str:
    """A leading quote stops a spreadsheet from running the cell as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def aligned(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> Iterator[str]:
    """The rows as lines of padded columns; those numbered in `right` are set flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    flush_right = set(right)
    for row in rows:
        cells = (c.rjust(widths[i]) if i in flush_right else c.ljust(widths[i]) for i, c in enumerate(row))
        yield "  ".join(cells).rstrip()


def without_media(text: str | None) -> str:
    """Only the words of an input."""
    return MEDIA_LINE.sub("", text).strip() if text and "[" in text else text or ""
