"""The agent, graders and spec that a config file or a flag names. Loading them runs the user's code."""

import inspect
import os
import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from spantrial.trials.adapters import AgentAdapter, HTTPAdapter
from spantrial.trials.config import as_path, checked
from spantrial.trials.users import AS_RECORDED, SimulatedUser
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.judge.config import KEY_VARIABLES
from spantrial_evalrules.rules import Rule, as_rules, load_rules
from spantrial_evalrules.rules.custom import PythonRule, RuleOptions, rule
from spantrial_evalrules.specs import DecisionSpec
from spantrial_evalrules.userfiles import YAML_SUFFIXES, load_module
from spantrial_evalrules.userfiles.documents import read_document
from spantrial_evalrules.userfiles.python import cause_of

HTTP_KEYS = {"url": str, "headers": dict[str, str], "input_field": str, "output_field": str}


def load_adapter(given: Any, folder: Path) -> Any:
    """The agent that `given` names, or describes as HTTP options. Paths are relative to `folder`."""
    if isinstance(given, str) and "://" in given:
        given = {"url": given}
    if isinstance(given, str):
        found = load_named(given, folder)
        if not isinstance(found, type):
            return found
        if not issubclass(found, AgentAdapter):
            raise InvalidInput(f"{given} is a class but no AgentAdapter; name a function of a task's input.")
        try:
            return found()
        except Exception as error:
            raise InvalidInput(f"Cannot make {given}: {cause_of(error)}") from None
    if callable(given) or isinstance(given, AgentAdapter):
        return given
    options = checked(given, HTTP_KEYS, folder, "adapter")
    headers = {name: _expanded(value) for name, value in options.pop("headers", {}).items()}
    return HTTPAdapter(_expanded(options.pop("url", "")), headers=headers, **options)


def load_graders(given: Any, folder: Path) -> list[Any]:
    """The graders that `given` names. Paths are relative to `folder`."""
    graders: list[Any] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        found = item  # a built-in rule's name, or its options
        if isinstance(item, str) and item.lower().endswith(YAML_SUFFIXES):
            found = load_rules(folder / as_path(item))
        elif isinstance(item, str) and ("." in item or ":" in item):
            found = load_named(item, folder)
        elif isinstance(item, Mapping) and PythonRule.kind in item:
            found = _python_rule(dict(item), folder)
        graders += found if isinstance(found, list | tuple) else [found]
    return graders


def load_stubs(given: Any, folder: Path) -> dict[Any, Any]:
    """The stubs that `given` holds or names. A whole file gives its own functions, and its `stubs`."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    if isinstance(given, list | tuple):
        merged: dict[Any, Any] = {}
        for tool, stub in (pair for each in given for pair in load_stubs(each, folder).items()):
            if merged.setdefault(tool, stub) is not stub:
                raise InvalidInput(f"The stub for {tool} is given more than once; keep one.")
        return merged
    if not isinstance(given, str | os.PathLike):
        raise InvalidInput(f'stubs must be like {{"refund": fake_refund}}, or a Python file, not {given!r}.')
    if (source := os.fspath(given)).endswith(".py") or ":" not in source:
        module = load_module(str(as_path(source)), folder)
        found = {
            name: value
            for name, value in vars(module).items()
            if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0] != "_"
        }
        listed = getattr(module, "stubs", {})
    else:
        found, listed = {}, load_named(source, folder)
    if not isinstance(listed, Mapping) or not (found or listed):
        raise InvalidInput(
            f"{source} has no stubs; give it functions that are named after the tools, or a dict `stubs`."
        )
    return found | dict(listed)


def load_user(given: Any, folder: Path) -> Any:
    """What `given` names: "recorded", "simulated", a model to simulate the user, or a function."""
    if not isinstance(given, str) or given == AS_RECORDED:
        return SimulatedUser(given) if isinstance(given, Mapping) else given
    if given == "simulated" or given.partition(":")[0] in KEY_VARIABLES:
        return SimulatedUser(None if given == "simulated" else given)
    return load_named(given, folder)


def load_spec(given: Any, folder: Path) -> DecisionSpec | None:
    """The spec that `given` names or spells out. Paths are relative to `folder`."""
    found = given
    if isinstance(given, str) and given.lower().endswith((".json", *YAML_SUFFIXES)):
        found = read_document(folder / as_path(given))
    elif isinstance(given, str):
        found = load_named(given, folder)
    if isinstance(found, dict):
        return DecisionSpec(**{str(key): value for key, value in found.items()})
    if isinstance(found, DecisionSpec):
        return found
    if given is None:
        return None
    raise InvalidInput(f"decision_spec must be a DecisionSpec or its fields, not a {type(found).__name__}.")


def load_named(reference: str, folder: Path) -> Any:
    """What `reference` names: `file.py:name`, relative to `folder`, `module:name` or `module.name`."""
    source, _, name = reference.strip().rpartition(":" if ":" in reference else ".")
    if not source or (name == "py" and ":" not in reference):
        raise InvalidInput(
            f"{reference!r} must name what to take from it, as in FILE.py:NAME or MODULE:NAME."
        )
    module = load_module(str(as_path(source)), folder)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        own = (key for key, value in vars(module).items() if key[0] != "_" and not inspect.ismodule(value))
        raise NotFound(f"{source} has no {name!r}; it has {listing(own)}.") from None


def _python_rule(options: dict[str, Any], folder: Path) -> Rule:
    """`{python: FILE.py:NAME}`, with any options of `st.rule`. Even a CodeGrader then judges each turn."""
    reference = str(options.pop(PythonRule.kind))
    found = as_rules(load_named(reference, folder))
    if len(found) != 1 or not isinstance(found[0], PythonRule):
        raise InvalidInput(f"{reference} must be one Python rule or grader.")
    own = {name: getattr(found[0], name) for name in RuleOptions.__annotations__}
    return rule(found[0].function, **own | options)


def _expanded(text: str) -> str:
    """With each ${NAME} from the environment, so that no key need be in the file."""

    def value(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise InvalidInput(f"The adapter needs the environment variable {match[1]}, which is not set.")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)
