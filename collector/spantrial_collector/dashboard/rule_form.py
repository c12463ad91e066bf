"""The rules that a form offers, and those that were chosen in it."""

from collections.abc import Sequence
from dataclasses import MISSING, fields

from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.evaluation.runs.creation import named_rule
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rules import ZERO_CONFIGS, Sql
from spantrial_evalrules.rules.catalogue import BUILT_INS, make_rule
from spantrial_evalrules.verdict import RuleSpec

SCORE_OPTIONS = ("good", "threshold", "absent", "within")


def choices(request: PageRequest) -> list[tuple[str, str, bool]]:
    """The name of each rule that needs no options, what it checks, and whether it is ticked at first."""
    hints = {
        name: what_it_checks(name)
        for name, rule in BUILT_INS.items()
        if all(field.default is not MISSING for field in fields(rule))
    }
    for name in request.service.rules:
        hints[name] = question(named_rule(request.service, name)) or "Given to the collector with --rules."
    return [(name, hint, name in ZERO_CONFIGS) for name, hint in hints.items()]


def what_it_checks(kind: str) -> str:
    rule = BUILT_INS.get(kind)
    said = (rule.__doc__ or "").partition("\n\n")[0] if rule else ""
    return "" if rule and said.startswith(f"{rule.__name__}(") else said.replace("`", "")  # a dataclass's own


def question(spec: RuleSpec) -> str:
    """What a rule asks of a trace: its docstring, criterion or SQL."""
    stated = spec.config.get("criterion") or spec.config.get("expression")
    return spec.description or str(stated or what_it_checks(spec.kind))


def described(spec: RuleSpec) -> str:
    """What a rule checks, with its SQL, criterion or options."""
    if spec.kind in ("sql", "python") or "criterion" in spec.config:
        return question(spec) or spec.runtime
    given = (f"{key}={value}" for key, value in spec.config.items() if value not in (None, "auto", [], ()))
    return ", ".join(given) if spec.kind not in ZERO_CONFIGS and spec.config else what_it_checks(spec.kind)


def chosen(request: PageRequest, kept: Sequence[RuleSpec] = ()) -> list[RuleSpec]:
    """A rule in the form replaces one of `kept` that has its name."""
    specs = [named_rule(request.service, name) for name in request.params.getlist("rule")]
    if score := request.text("score").strip():
        specs.append(_score_rule(request, score))
    elif any(request.text(f"score_{name}").strip() for name in ("threshold", "categories", "within")):
        raise InvalidInput("score must be given, for the options beside it to apply.")
    if expression := request.text("sql").strip():
        specs.append(Sql(expression, name=request.text("sql_name").strip()).spec)
    named = {spec.name for spec in specs}
    specs = [spec for spec in kept if spec.name not in named] + specs
    if not specs:
        raise InvalidInput("Tick at least one rule, name a score, or write a SQL rule.")
    return specs


def _score_rule(request: PageRequest, score: str) -> RuleSpec:
    given: dict[str, object] = {name: request.text(f"score_{name}").strip() for name in SCORE_OPTIONS}
    if categories := [*filter(None, map(str.strip, request.text("score_categories").split(",")))]:
        if given["good"] == "false" or given["threshold"]:
            raise InvalidInput("score_categories cannot be combined with “false or low” or score_threshold.")
        given["good"] = categories
    return make_rule("score", {"score": score} | {name: value for name, value in given.items() if value}).spec
