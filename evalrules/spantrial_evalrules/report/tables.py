"""The tables of a report."""

from collections.abc import Iterator
from dataclasses import replace
from math import isnan

from spantrial_evalrules.plaintext import SHORT_FINGERPRINT
from spantrial_evalrules.report.blocks import Table
from spantrial_evalrules.report.data import FLIPS_INCLUDED
from spantrial_evalrules.report.results import EvalCompareRuleDelta, Findings, Side, Significance
from spantrial_evalrules.report.wording import IN_A_TABLE, Figures, p_text, percent, shortened
from spantrial_evalrules.stats.decision import DRIFT_WORDS

SEGMENTS_SHOWN = 8
FLIPS_SHOWN, FIXES_SHOWN = 5, 2


def evidence(comparison: Findings) -> Table:
    def counts(side: Side) -> dict[str, int]:
        if comparison.trials:
            return {"trials": side.sampled, "agent errors": side.crashed, "other errors": side.errored}
        return {
            "traces": side.received,
            "sampled": side.sampled,
            "incomplete": side.incomplete,
            "unscored": side.unscored,
            "errored": side.errored,
            "dropped spans": side.dropped_spans,
        }

    def spec(side: Side) -> str:
        prints = side.spec_fingerprints
        return f"{len(prints)} specs" if len(prints) > 1 else "".join(prints)[:SHORT_FINGERPRINT]

    sides = comparison.a, comparison.b
    names = {
        "": [s.label for s in sides],
        "run": [s.run_id or "" for s in sides],
        "spec": [spec(s) for s in sides],
    }
    names = {title: cells for title, cells in names.items() if any(cells)}
    header = [*names, *counts(comparison.a)]
    rows = [
        [*(cells[at] for cells in names.values()), *(f"{count:,}" for count in counts(side).values())]
        for at, side in enumerate(sides)
    ]
    return Table(header, rows, set(range(len(names), len(header))))


def deltas(comparison: Findings) -> Table:
    several = sum(not rule.left_out for rule in comparison.per_rule) > 1
    header = ["rule", *_figure_titles(comparison), "p (Holm)" if several else "p", "verdict"]
    rows = [row for rule in comparison.per_rule for row in _rule_rows(comparison, rule)]
    return Table(header, rows, {1, 2, 3, 4, 5})


def measures(comparison: Findings) -> Table:
    rows = []
    for each in comparison.measures:
        if each.name != comparison.metric and (each.a_mean or each.b_mean):
            write = Figures(each.name, each.a_mean, each.b_mean)
            means = write.value(each.a_mean), write.value(each.b_mean)
            interval = write.interval(each.ci_lower, each.ci_upper)
            rows.append([each.name.replace("_", " "), *means, write.change(each.delta), interval])
    return Table(["per trace", *_figure_titles(comparison)], rows, {1, 2, 3, 4})


def reliability(comparison: Findings) -> Table:
    header = [
        "k",
        *(f"{name} {s.label}" for name in ("pass@k", "pass^k") for s in (comparison.a, comparison.b)),
    ]
    rows = [
        [
            str(r.k),
            *(f"{rate:.3f}" for rate in (r.a_pass_at_k, r.b_pass_at_k, r.a_pass_hat_k, r.b_pass_hat_k)),
        ]
        for r in comparison.reliability
    ]
    return Table(header, rows, set(range(len(header))))


def flip_lines(comparison: Findings) -> Iterator[str]:
    """Mostly regressions, and some fixes if those are at hand."""
    first = comparison.flips[:FLIPS_SHOWN]
    if FLIPS_SHOWN - FIXES_SHOWN < (regressed := comparison.flips_regressed) < FLIPS_INCLUDED - FIXES_SHOWN:
        fixes = comparison.flips[regressed : regressed + FIXES_SHOWN]
        first = [*first[: min(regressed, FLIPS_SHOWN - len(fixes))], *fixes]
    for flip in first:
        way = "fixed    " if flip.b_passed else "regressed"
        yield f'{way}  {flip.rule_name}  {flip.trace_id}  "{shortened(flip.label, 50)}"'
        failing, reason = (comparison.a, flip.a_reason) if flip.b_passed else (comparison.b, flip.b_reason)
        if reason:
            yield f"           {failing.label}: {shortened(reason, 100)}"


def _figure_titles(comparison: Findings) -> list[str]:
    return [comparison.a.label, comparison.b.label, "change", f"{percent(comparison.confidence)} CI"]


def _rule_rows(comparison: Findings, rule: EvalCompareRuleDelta) -> Iterator[list[str]]:
    main = rule.significance
    if isnan(main.a_mean) or isnan(main.b_mean):  # nothing was compared, but each side may have a figure
        own = {
            "pass_rate": (rule.a_pass_rate, rule.b_pass_rate),
            "mean_score": (rule.a_avg_score, rule.b_avg_score),
        }
        a_mean, b_mean = own.get(comparison.metric, (main.a_mean, main.b_mean))
        main = replace(main, a_mean=a_mean, b_mean=b_mean)
    write = Figures(comparison.metric, main.a_mean, main.b_mean)
    sign = 1 if comparison.direction == "higher" else -1
    words = DRIFT_WORDS if comparison.drift else IN_A_TABLE

    def row(name: str, result: Significance, *, with_verdict: bool = True) -> list[str]:
        prefix = "at most " if rule.ceiling else ""
        return [
            name,
            *(prefix * (not isnan(mean)) + write.value(mean) for mean in (result.a_mean, result.b_mean)),
            write.change(sign * result.delta),
            write.interval(sign * result.ci_lower, sign * result.ci_upper),
            p_text(result.p_adjusted if result.verdict != "insufficient_evidence" else result.p_value),
            "left out" if rule.left_out else words[result.verdict] * with_verdict,
        ]

    yield (first := row(rule.rule_name, main))
    if rule.traffic:
        by_traffic = row("  weighted by traffic", rule.traffic, with_verdict=False)
        if by_traffic[1:3] != first[1:3] or (rule.traffic.verdict == "regression" and main.reason):
            yield by_traffic
    for segment in rule.segments[:SEGMENTS_SHOWN]:
        name = f"  {shortened(segment.name, 30)} (n {segment.a_total:,}/{segment.b_total:,})"
        yield row(name, segment.significance)
    if len(rule.segments) > SEGMENTS_SHOWN:
        yield ["  smaller segments not shown", *[""] * 6]
    if rule.adjusted:
        yield row(f"  same mix of {comparison.by}", rule.adjusted)
