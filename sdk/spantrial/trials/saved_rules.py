"""Rules as a task file names them, so that they load again as its graders."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from spantrial_evalrules.errors import SpantrialError
from spantrial_evalrules.judge import JudgeConfig
from spantrial_evalrules.rules import Rule, as_rules, code_fingerprint
from spantrial_evalrules.rules.catalogue import BUILT_INS
from spantrial_evalrules.rules.custom import PythonRule
from spantrial_evalrules.verdict import RuleSpec

# What these judge does not exist in a trial, or is not the agent's doing.
NOT_FOR_TRIALS = {
    "sql": "a SQL rule runs only in the store",
    "score": "it reads scores that arrive after a conversation, and a trial gets none",
    "sentiment": "it judges the user's words, which are recorded and so cannot change",
}
OWN_FILE = "give it a name at the top level of a file that can be imported"


class CannotSave(Exception):
    """Its message says why."""


def as_grader(spec: RuleSpec, own: Rule | None) -> str | dict[str, Any]:
    """The entry of `graders` for `spec`. A Python rule needs its code, in `own`."""
    if spec.kind in NOT_FOR_TRIALS:
        raise CannotSave(NOT_FOR_TRIALS[spec.kind])
    if spec.kind != PythonRule.kind:
        options = _without_defaults(BUILT_INS[spec.kind], spec.config)
        if judge := options.get("judge"):
            options["judge"] = _without_defaults(JudgeConfig, judge)
        options |= {"name": spec.name} if spec.name != spec.kind else {}
        return {spec.kind: options} if options else spec.kind
    if not isinstance(own, PythonRule):
        raise CannotSave(
            "it is Python code that this process does not have; pass it in rules= (--rules FILE)"
        )
    if own.spec.fingerprint != spec.fingerprint:
        raise CannotSave("its code has changed since the run; evaluate again with the new code")
    settings = {name: getattr(own, name) for name in ("name", "level", "threshold", "timeout", "version")}
    return {PythonRule.kind: _reference(own.function), **_without_defaults(PythonRule, settings)}


def _without_defaults(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {field.name: field.default for field in fields(kind)}
    plain = {name: list(value) if isinstance(value, tuple) else value for name, value in defaults.items()}
    return {name: value for name, value in values.items() if value != plain.get(name, MISSING)}


def _reference(function: Any) -> str:
    """`MODULE:NAME` in a package, and else `FILE.py:NAME`, of what loads as a rule with this code."""
    owner = getattr(function, "__self__", function)  # a subclass of Rule judges with a method
    module = sys.modules.get(getattr(getattr(owner, "func", owner), "__module__", ""))
    file = getattr(module, "__file__", None)
    if module is None or file is None or module.__name__ == "__main__":
        raise CannotSave(f"it is defined in the running script or notebook; {OWN_FILE}")
    name = next(_names_of(function, owner, vars(module)), None)
    if name is None:
        raise CannotSave(f"nothing at the top level of {Path(file).name} holds it; {OWN_FILE}")
    is_installed = "site-packages" in Path(file).parts
    return f"{module.__name__ if module.__package__ or is_installed else Path(file).absolute()}:{name}"


def _names_of(function: Any, owner: Any, variables: Mapping[str, Any]) -> Iterator[str]:
    for name, value in variables.items():
        if value is owner or (isinstance(value, PythonRule) and value.function is function):
            yield name
    for name, value in variables.items():
        if value is type(owner):  # it is made again with no arguments, which must give the same rule
            with suppress(SpantrialError):
                made: Any = as_rules(value)[0]
                if hasattr(owner, "grader_id"):
                    vars(made.function).update({key: v for key, v in vars(owner).items() if key == "name"})
                if code_fingerprint(made.function) == code_fingerprint(function):
                    yield name
