"""Ids and values in the cells of a sheet, where a spreadsheet or pandas may have changed them."""

import re
import unicodedata

from spantrial_collector.ingest.otlp.fields import Rejected
from spantrial_collector.ingest.spellings import SPAN_ID_DIGITS, TRACE_ID_DIGITS, hex_id, score_number

BLANK = ("", "null", "\\n", "nan")  # in lower case, as databases and pandas write an empty cell
BLANK_WORDS = ("nat", "none", "n/a", "#n/a", "na", "<na>", "-", "–", "—")
_CHANGED_ID = re.compile(r"(?P<rounded>\d[.,]\d+[Ee]\+\d+)|(?P<whole>\d+)\.0|'(?P<quoted>[=+@-].*)")
_DECIMAL_COMMA = re.compile(r"[+-]?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))(?:[Ee][+-]?\d+)?")
_LIKE_A_NUMBER = re.compile(r"[+(-]?[$€£]? ?\d[\d.,' ]* ?[$€£)-]?|#[A-Z/0]+[!?]|[\[{].*", re.DOTALL)


def plain_id(text: str) -> str:
    if not (found := _CHANGED_ID.fullmatch(text)):
        return text
    if found["rounded"]:
        raise Rejected(f"a spreadsheet has rounded the id {text}; export it again, with that column as text")
    return found["whole"] or found["quoted"]


def trace_id(text: str) -> str:
    return hex_id(plain_id(text), TRACE_ID_DIGITS)


def span_id(text: str) -> str:
    return hex_id(plain_id(text), SPAN_ID_DIGITS)


def number(text: str) -> float | None:
    """None for a category."""
    plain = " ".join(unicodedata.normalize("NFKC", text).split()).removeprefix("'").replace("\u2212", "-")
    digits = plain.removesuffix("%").rstrip()
    found = score_number((digits.replace(",", ".") if _DECIMAL_COMMA.fullmatch(digits) else digits) or text)
    if found is None and _LIKE_A_NUMBER.fullmatch(digits):
        raise Rejected(f"the value {text[:40]!r} is unclear; write a number as 1234.5")
    return found if found is None or digits == plain else found / 100
