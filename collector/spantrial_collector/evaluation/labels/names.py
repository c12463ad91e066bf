"""The names in a label, which people type and spreadsheets capitalise."""

import unicodedata
from collections.abc import Callable, Iterable

from spantrial_collector.store.database import Database
from spantrial_evalrules.errors import InvalidInput

LONGEST_NAME = 100


def rule_names(database: Database) -> Callable[[str], str]:
    """Gives a rule's name as it is stored. One that no run has is kept, for a run to come."""
    return _speller(row["name"] for row in database.rows("select distinct name from run_rules order by 1"))


def labeller_names(database: Database) -> Callable[[str], str]:
    """Gives a labeller's name as it was first written, so that "Ann" and "ann" are one person."""
    known = database.rows("select labeller from labels union select labeller from label_draws order by 1")
    spell = _speller(row["labeller"] for row in known)

    def checked(name: str) -> str:
        if len(name := " ".join(name.split())) > LONGEST_NAME:
            raise InvalidInput(f"A labeller's name has at most {LONGEST_NAME} characters, not {len(name):,}.")
        return spell(name)

    return checked


def _speller(known: Iterable[str]) -> Callable[[str], str]:
    exact = dict.fromkeys(known)
    by_plain = {_plain(name): name for name in exact}
    return lambda name: name if name in exact else by_plain.setdefault(_plain(name), name.strip())


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")
