"""Which file each Python rule came from, so that a later command needs no `--rules`.

The record is in this user's data folder and not in the store, since others may write to that, and loading a
file runs it.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from spantrial import target
from spantrial_collector.store.spool import prepare_data_dir
from spantrial_evalrules.errors import SpantrialError
from spantrial_evalrules.rules import Rule, as_rules, load_rules
from spantrial_evalrules.rules.catalogue import BUILT_INS
from spantrial_evalrules.verdict import RuleSpec

FOLDER = "rule-files"  # it has a file for each fingerprint
_sources: dict[str, str] = {}  # by fingerprint
_log = logging.getLogger("spantrial")


def load(source: str) -> list[Rule]:
    """The rules of a file or a module that the command line names."""
    rules = load_rules(source)
    where = str(Path(source).expanduser().absolute()) if source.endswith(".py") else source
    _sources.update((rule.spec.fingerprint, where) for rule in _in_python(rules))
    return rules


def remember(specs: Iterable[RuleSpec]) -> None:
    """Record the file of each of `specs` that came through `load`."""
    data_dir = target.current().data_dir
    for spec in specs:
        if source := _sources.get(spec.fingerprint):
            with suppress(OSError):  # the file then has to be named again
                prepare_data_dir(data_dir)
                (data_dir / FOLDER).mkdir(exist_ok=True)
                (data_dir / FOLDER / spec.fingerprint).write_text(source, encoding="utf-8")


def recall(specs: Iterable[RuleSpec]) -> Iterator[Rule]:
    """Those of `specs` that their recorded file still holds, unchanged."""
    folder = target.current().data_dir / FOLDER
    for spec in specs:
        if spec.kind != "python" or not spec.fingerprint.isalnum():
            continue
        try:
            source = (folder / spec.fingerprint).read_text(encoding="utf-8")
            found = {(rule.name, rule.spec.fingerprint): rule for rule in _in_python(load_rules(source))}
        except OSError:
            continue
        except SpantrialError as error:
            _log.warning("Rule %s cannot be loaded again. %s", spec.name, error)
            continue
        if rule := found.get((spec.name, spec.fingerprint)):
            yield rule
        else:
            _log.warning("Rule %s has changed in %s since the run.", spec.name, source)


def _in_python(rules: Iterable[Rule]) -> list[Rule]:
    """Users' code. A built-in, which may lack its judge as yet, is rebuilt from its spec."""
    return [as_rules(rule)[0] for rule in rules if type(rule) not in BUILT_INS.values()]
