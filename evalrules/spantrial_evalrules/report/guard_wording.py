"""How guards are written."""

from math import isnan

from spantrial_evalrules.report.blocks import Table
from spantrial_evalrules.report.results import Findings, Guard
from spantrial_evalrules.report.wording import NONE, Figures, percent

TOO_FEW_TRACES = "there are too few traces to bound it"


def guard_table(comparison: Findings) -> Table:
    sides = comparison.a.label, comparison.b.label
    rows = list(map(guard_cells, comparison.guards))
    return Table(
        ["guard", *sides, "change", f"{percent(comparison.confidence)} CI", "status"], rows, {1, 2, 3, 4}
    )


def guard_cells(guard: Guard) -> list[str]:
    return [
        guard.guard + " (a conversation)" * guard.per_conversation,
        *map(_figures(guard).value, (guard.a_value, guard.b_value)),
        "" if guard.kind == "level" else _tested(guard, guard.value),
        _interval(guard),
        guard.status.upper() if guard.status == "broken" else guard.status,
    ]


def guard_grounds(guard: Guard) -> str:
    """Such as "cost a trace went from 0.0026 USD to 0.0251 USD, +865% [+840%, +891%]"."""
    write = _figures(guard)
    if guard.measure == "duration":
        subject = f"{f'p{guard.quantile * 100:.0f}' if guard.quantile else 'mean'} duration"
    elif guard.measure == "error_rate":
        subject = "the error rate"
    else:
        subject = f"{guard.measure} a {'conversation' if guard.per_conversation else 'trace'}"
    if guard.kind == "level":
        return f"{subject} is {write.value(guard.b_value)} {_interval(guard)}"
    moved = f"{subject} went from {write.value(guard.a_value)} to {write.value(guard.b_value)}"
    return moved if isnan(guard.value) else f"{moved}, {_tested(guard, guard.value)} {_interval(guard)}"


def _figures(guard: Guard) -> Figures:
    return Figures(guard.measure, min(filter(None, [guard.a_value, guard.b_value]), default=0))


def _tested(guard: Guard, value: float) -> str:
    if isnan(value):
        return NONE
    if guard.kind == "relative":
        return f"{value:+z,.{1 if abs(value) < 1 else 0}%}"
    return _figures(guard).value(value) if guard.kind == "level" else _figures(guard).change(value)


def _interval(guard: Guard) -> str:
    lower, upper = (_tested(guard, end) for end in (guard.ci_lower, guard.ci_upper))
    if NONE in (lower, upper):
        return NONE if lower == upper else f"[{lower} or more]" if upper == NONE else f"[{upper} or less]"
    return f"[{lower}, {upper}]"
