"""Rules from whatever users hand over: functions, names, mappings, YAML files and Python files."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.judge import JudgeLike, resolve_judge
from spantrial_evalrules.rules.base import Rule
from spantrial_evalrules.rules.catalogue import BUILT_INS, make_rule, rule_from_mapping, usable
from spantrial_evalrules.rules.custom import PythonRule, Rubric
from spantrial_evalrules.rules.zero_config import ZeroConfig
from spantrial_evalrules.userfiles import YAML_SUFFIXES, FilePath, load_module

TEXT_OPTIONS = (
    "name",
    "equals",
    "contains",
    "text",
    "regex",
    "pattern",
    "sql",
    "expression",
    "score",
    "good",
)

# A Rule or its class, a function or CodeGrader, a built-in's name or options, or the path of a YAML file.
RuleLike = Rule | Callable[..., object] | Mapping[str, object] | FilePath
RulesLike = RuleLike | Iterable[RuleLike] | None


def rule_items(given: RulesLike) -> list[RuleLike]:
    """`given` as a list, whether it is one rule, several or None."""
    items: Any = [given] if isinstance(given, str | Mapping) or not isinstance(given, Iterable) else given
    return [item for item in items if item is not None]


def as_rules(given: RulesLike, *, judge: JudgeLike = None) -> list[Rule]:
    """The rules that `given` stands for. `judge` goes to those that can use one and have none."""
    rules = [_with_judge(rule, judge) for item in rule_items(given) for rule in _rules_in(item)]
    for name, count in Counter(rule.name for rule in rules).items():
        if count > 1:
            raise InvalidInput(f"{count} rules are named {name!r}; give each a name of its own.")
    return rules


def load_rules(source: FilePath) -> list[Rule]:
    """Read rules from a file.

    Args:
        source: A YAML file of rules, or a Python file or module, which is run for its top-level rules.
    """
    if Path(source).suffix.lower() in YAML_SUFFIXES:
        return _read_yaml(source)
    found = [
        item
        for value in vars(load_module(os.fspath(source))).values()
        for item in (value if isinstance(value, list | tuple) else [value])
        if isinstance(item, Rule)
    ]
    if not found:
        raise InvalidInput(f"{source} defines no rules; mark each function with @st.rule.")
    return list({id(rule): rule for rule in found}.values())


def _rules_in(item: Any) -> Iterator[Rule]:
    if isinstance(item, PythonRule) or type(item) in BUILT_INS.values():
        yield item
    elif isinstance(item, type) and item in BUILT_INS.values():
        yield make_rule(item.kind, {})  # type: ignore[attr-defined]
    elif isinstance(item, type) and (issubclass(item, Rule) or hasattr(item, "as_rule")):
        try:
            made = item()
        except TypeError as error:
            raise InvalidInput(f"Cannot make a {item.__name__} with no arguments: {error}") from None
        yield from _rules_in(made)
    elif isinstance(item, Rule):
        yield _from_subclass(item)
    elif hasattr(item, "as_rule"):  # a CodeGrader
        yield item.as_rule()
    elif isinstance(item, str | os.PathLike) and os.fspath(item).lower().endswith(YAML_SUFFIXES):
        yield from _read_yaml(item)
    elif callable(item):
        yield PythonRule(item)
    else:
        yield _from_data(item)


def _from_subclass(rule: Any) -> Rule:
    """A user's subclass is code, like a function. Its `revision` and other fields are part of that code."""
    options: dict[str, Any] = {"name": rule.name, "level": getattr(rule, "level", "trace")}
    # Out of these ranges the field means something else, such as a number of characters.
    if isinstance(threshold := getattr(rule, "threshold", None), Real) and 0 <= float(threshold) <= 1:
        options["threshold"] = float(threshold)
    if isinstance(timeout := getattr(rule, "timeout", None), Real) and float(timeout) > 0:
        options["timeout"] = float(timeout)
    return PythonRule(rule.check, **options)


def _from_data(item: Any) -> Rule:
    return rule_from_mapping(item) if isinstance(item, Mapping) else make_rule(item, {})


def _with_judge(rule: Rule, judge: JudgeLike) -> Rule:
    if isinstance(rule, Rubric | ZeroConfig) and not rule.judge:
        return usable(replace(rule, judge=resolve_judge(judge)))
    return rule


def _read_yaml(path: FilePath) -> list[Rule]:
    from spantrial_evalrules.userfiles.documents import read_document  # PyYAML is slow to import

    document = read_document(path, _is_text_option)
    entries = document.get("rules") if isinstance(document, dict) and len(document) == 1 else document
    if not isinstance(entries, list) or not entries:
        raise InvalidInput(f"{path} must hold only a list of rules under `rules:`, such as `- no_errors`.")
    rules = []
    for number, entry in enumerate(entries, 1):
        try:
            rules.append(_from_data(entry))
        except InvalidInput as error:
            raise type(error)(f"{path}, rule {number}: {error}") from None
    return rules


def _is_text_option(keys: Sequence[str]) -> bool:
    """`equals: true` and `contains: 1.50` mean those characters, not a boolean and a number."""
    return keys[-1] in TEXT_OPTIONS and not {"json_schema", "schema"}.intersection(keys)
