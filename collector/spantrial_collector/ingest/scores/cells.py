"""Ids and values in the cells of a sheet, where a spreadsheet or pandas may have changed them."""

import re
import unicodedata

from spantrial_collector.ingest.otlp.fields import Rejected
from spantrial_collector.ingest.spellings import SPAN_ID_DIGITS, TRACE_ID_DIGITS, hex_id, score_number

# In lower case, as databases, pandas and JavaScript write an empty cell.
BLANK = ("", "null", "\\n", "nan", "undefined")
BLANK_WORDS = ("nat", "none", "n/a", "#n/a", "na", "<na>", "-", "–", "—")
_CHANGED_ID = re.compile(r"(?P<rounded>\d[.,]\d+[Ee]\+\d+)|(?P<whole>\d+)\.0|'(?P<quoted>[=+@-].*)")
_DECIMAL_COMMA = re.compile(r"[+-]?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))(?:[Ee][+-]?\d+)?")
# With a decimal mark too, as in 1,234.5 or 1.234,5, it is clear which mark groups the thousands.
_GROUPED = re.compile(r"[+-]?\d{1,3}(?P<group>[,.' ])\d{3}(?:(?P=group)\d{3})*(?!(?P=group))[.,]\d+")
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
    bare = digits
    if grouped := _GROUPED.fullmatch(digits):
        bare = digits.replace(grouped["group"], "").replace(",", ".")
    elif _DECIMAL_COMMA.fullmatch(digits):
        bare = digits.replace(",", ".")
    found = score_number(bare or text)
    if found is None and _LIKE_A_NUMBER.fullmatch(digits):
        raise Rejected(f"the value {text[:40]!r} is unclear; write a number as 1234.5")
    return found if found is None or digits == plain else found / 100
