"""Rules from data: a name, a mapping as YAML gives it, or a stored spec. No code is ever named by data."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from spantrial_evalrules.errors import InvalidInput, NotFound, SpantrialError, listing, nearest
from spantrial_evalrules.rules import answers, budgets, custom, scores, steps, zero_config
from spantrial_evalrules.rules.base import Rule
from spantrial_evalrules.verdict import RuleSpec

# Every rule class of these modules that has a `kind`, but for the one that wraps users' code.
BUILT_INS: dict[str, type[Rule]] = {
    rule.kind: rule
    for module in (zero_config, steps, answers, budgets, scores, custom)
    for rule in vars(module).values()
    if isinstance(rule, type) and issubclass(rule, Rule) and rule.kind not in ("", custom.PythonRule.kind)
}


def make_rule(kind: object, options: Mapping[Any, Any]) -> Rule:
    """The built-in rule named `kind`, with `options`."""
    if not isinstance(kind, str) or kind not in BUILT_INS:
        hint = f" Did you mean {near}?" if (near := nearest(str(kind), BUILT_INS)) else ""
        raise NotFound(f"Unknown rule {kind!r}; the built-in rules are {', '.join(BUILT_INS)}.{hint}")
    known = {field.name: field for field in fields(BUILT_INS[kind])}
    if unknown := [name for name in options if name not in known]:
        raise InvalidInput(f"{kind} has no option {unknown[0]!r}; it takes {listing(known)}.")
    if missing := [name for name, field in known.items() if field.default is MISSING and name not in options]:
        raise InvalidInput(f"{kind} needs its {missing[0]}: write {{{kind!r}: {missing[0].upper()}}}.")
    return BUILT_INS[kind](**options)


def rule_from_mapping(mapping: Mapping[Any, Any]) -> Rule:
    """A `mapping` such as `{"contains": "a", "ignore_case": True}`, or with nested options or a "kind"."""
    options = dict(mapping)
    if "kind" in options:
        return make_rule(options.pop("kind"), options)
    kinds = [key for key in options if key in BUILT_INS]
    if len(kinds) > 1:
        raise InvalidInput(f"One entry names several rules ({listing(kinds)}); give each its own entry.")
    kind: Any = kinds[0] if kinds else next((key for key in options if key != "name"), options.get("name"))
    value = options.pop(kind, None)
    if kinds and value is not None:
        main = next((field.name for field in fields(BUILT_INS[kind]) if not field.kw_only), None)
        if isinstance(value, Mapping) and (kind != answers.JsonSchema.kind or main in value):
            options |= value
        elif main:
            options[main] = value
        elif str(value).lower() not in ("true", "yes", "on"):
            raise InvalidInput(f"{kind} takes no value, but was given {value!r}.")
    return make_rule(kind, options)


def usable(rule: Rule) -> Rule:
    """`rule`, or an error if it needs a judge and has none."""
    if rule.lacks_judge:
        raise InvalidInput(
            f"Rule {rule.name!r} needs a judge: pass judge='openai:MODEL' or set SPANTRIAL_JUDGE."
        )
    return rule


def build_rule(spec: RuleSpec, code_rules: Mapping[str, Rule]) -> Rule:
    """The rule that `spec` describes. A match in `code_rules` wins, since it may hold a judge's key."""
    given = code_rules.get(spec.name)
    for rule in (zero_config.resolve_method(given, 0), zero_config.resolve_method(given, 1)) if given else ():
        if rule.spec.fingerprint == spec.fingerprint:
            return rule
    if spec.kind != custom.PythonRule.kind:
        return usable(make_rule(spec.kind, {**spec.config, "name": spec.name}))
    if given:
        raise InvalidInput(
            f"The code of rule {spec.name!r} has changed since the run began; start a new run."
        )
    raise NotFound(
        f"Rule {spec.name!r} is Python code that this process does not have; "
        "pass it in rules= (--rules FILE), or start the collector with --rules FILE."
    )


def current_spec(spec: RuleSpec) -> RuleSpec:
    """`spec` as this release would write it, which differs if a built-in rule now judges differently."""
    try:
        current = build_rule(spec, {}).spec
    except SpantrialError:  # users' code, or a method whose extra only another process has
        return spec
    return spec if current.fingerprint == spec.fingerprint else current
