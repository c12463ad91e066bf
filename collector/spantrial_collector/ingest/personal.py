"""The mask for personal data. Every repeat is bounded or anchored, so no text takes more than linear time."""

import functools
import re
from collections.abc import Callable

from spantrial_evalrules.keyless.pii import SHAPES

_MANY_DIGITS = re.compile(r"[0-9][0-9 ().-]{7}")
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]++(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,24}")
# Emails and phone numbers are matched more widely than in the no_pii rule: here a miss is the worse error.
_NUMBERS = [
    (f"[{kind}]", re.compile(shape, re.ASCII), is_real)
    for kind, shape, is_real in SHAPES
    if kind not in ("email", "phone")
]
_PHONE = re.compile(
    r"(?<![\w.+-])(?:\+\d(?:[ ().-]{0,2}\d){7,14}"  # international
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"  # North American
    r"|[2-9]\d\d[2-9]\d{6}"  # the same, unbroken
    r"|\(?0[1-9](?:\)?[ -]?\d){8,10})"  # national, with a trunk prefix
    r"(?![\w]|[-:.]\d)",
    re.ASCII,
)
_DATE = re.compile(r"\d\d-\d\d-\d{4}")


def _masked_if(is_real: Callable[[str], bool], placeholder: str, match: re.Match[str]) -> str:
    return placeholder if is_real(match[0]) else match[0]


def mask_personal(text: str) -> str:
    if "@" in text or "%40" in text:
        text = _EMAIL.sub("[email]", text)
    if not _MANY_DIGITS.search(text):
        return text
    for placeholder, shape, is_real in _NUMBERS:
        text = shape.sub(functools.partial(_masked_if, is_real, placeholder), text)
    return _PHONE.sub(lambda match: match[0] if _DATE.match(match[0]) else "[phone]", text)
