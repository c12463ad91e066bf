"""What was typed in the search box, as SQL conditions on a trace. Users' text travels only as parameters."""

import re
import unicodedata
from typing import NamedTuple

from spantrial_evalrules.errors import InvalidInput

MOST_WORDS = 64
SHORTEST_PREFIX = 4  # of an id; a shorter one would match ordinary words
_TEXTS = {"low_input": "input", "low_output": "output", "low_tools": "array_to_string(tools, chr(10))"}
# The columns that the conditions read. Joining them into one would take up to twice as long.
SEARCHED = ", ".join(f"lower({text}) as {name}" for name, text in _TEXTS.items())

_WORD = re.compile(r'["“”]([^"“”]+)["“”]|([^\s"“”]+)')
_HEX = re.compile(r"[0-9a-f]+")
_GIVEN_IDS = "lower(session_id)", "lower(user_id)", "if(case_declared, lower(case_id), null)"


class Search(NamedTuple):
    """A trace matches if it meets all `conditions`, and a session if some turn meets each."""

    conditions: list[str]
    params: dict[str, str]


def search(typed: str, *, ids_only: bool = False) -> Search:
    """Each word, or phrase in quotes, must be in the text or a tool's name, or begin one of the ids."""
    typed = typed.strip()
    words = list(dict.fromkeys(phrase or word for phrase, word in _WORD.findall(typed))) or typed.split()
    if len(words) > MOST_WORDS:
        raise InvalidInput(f"Search for at most {MOST_WORDS} words, or put a long passage in double quotes.")
    params: dict[str, str] = {}

    def param(value: str) -> str:
        params[name := f"word_{len(params)}"] = value
        return f"${name}"

    def in_ids(word: str) -> list[str]:
        given, long = param(word := _lower(word)), len(word) >= SHORTEST_PREFIX
        columns = [*_GIVEN_IDS, *(("trace_id", "sender_trace_id") if _HEX.fullmatch(word) else ())]
        tests = [f"starts_with({each}, {given})" if long else f"{each} = {given}" for each in columns]
        return [*tests, f"case_id = {given}"]

    def in_text(word: str) -> list[str]:
        spellings = [] if ids_only else map(param, _spellings(word))
        return [f"contains({column}, {each})" for each in spellings for column in _TEXTS]

    whole = in_ids(typed) if words and words != [typed] else []  # an id may have spaces in it
    return Search([f"({' or '.join([*whole, *in_ids(word), *in_text(word)])})" for word in words], params)


def _spellings(word: str) -> list[str]:
    """An accent may be a character of its own, and ß and ς do not come back from their capitals."""
    cases = word, word.upper(), word.upper().lower()
    forms = (unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD"))
    return sorted(set(map(_lower, forms)))


def _lower(text: str) -> str:
    """A character at a time, as DuckDB does it."""
    return "".join(character.lower()[0] for character in text)
