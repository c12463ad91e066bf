"""Text files."""

import codecs
import io
import os
from pathlib import Path

from spantrial_evalrules.errors import InvalidInput, NotFound

YAML_SUFFIXES = (".yaml", ".yml")

FilePath = str | os.PathLike[str]


def read_text(path: FilePath) -> str:
    """The text at `path`: UTF-8, or UTF-16 with a byte order mark, as PowerShell and Excel write it."""
    try:
        content = Path(path).expanduser().read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return io.TextIOWrapper(io.BytesIO(content), "utf-16" if is_utf16 else "utf-8-sig").read()
    except OSError as error:
        raise NotFound(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def lines_of(text: str) -> io.TextIOBase:
    """For a large text: `io.StringIO` would take four bytes for each character."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="\n")
