"""A ranking's report, as blocks."""

from collections.abc import Iterator, Sequence
from math import isnan

from spantrial_evalrules.report.blocks import Heading, Lines, Section, Table
from spantrial_evalrules.report.guard_wording import guard_cells
from spantrial_evalrules.report.ranking_results import RankingFindings, Standing
from spantrial_evalrules.report.results import EvalCompareRuleDelta
from spantrial_evalrules.report.wording import IN_A_TABLE, Figures, counted, in_full, p_text, percent
from spantrial_evalrules.stats.decision import DRIFT_WORDS

UNKNOWN = "unknown"


def ranking_outline(ranking: RankingFindings) -> list[Section]:
    sections: list[Section] = [
        [Heading(f"{advice(ranking)}: {ranking.reason}."), Lines(list(contender_lines(ranking)))],
        [Heading(title(ranking)), standings_table(ranking), Lines(list(method_lines(ranking)))],
        *remarks(ranking),
    ]
    return [*sections, [Heading(ranking_verdict_line(ranking))]]


def advice(ranking: RankingFindings) -> str:
    if ranking.recommended is None:
        return "No run can be recommended" + " yet" * any(
            each.verdict not in (None, "regression") for each in ranking.standings
        )
    return f"{'Keep' if ranking.recommended == ranking.baseline else 'Use'} {ranking.recommended}"


def ranking_verdict_line(ranking: RankingFindings) -> str:
    words = advice(ranking)
    return f"Verdict: {words[0].lower()}{words[1:]} (exit {ranking.exit_code})"


def title(ranking: RankingFindings) -> str:
    candidates = counted(len(ranking.standings) - 1, "candidate")
    metric = f"{ranking.metric}, " * (ranking.metric != ranking.rank_by)
    return (
        f"Ranked {candidates} and the baseline {ranking.baseline} by {ranking.rank_by} "
        f"({metric}{ranking.direction} is better)"
    )


def contender_lines(ranking: RankingFindings) -> Iterator[str]:
    named = [each for each in ranking.standings if each.label in ranking.contenders]
    sure = f"on {ranking.rank_by}, with {percent(ranking.confidence)} confidence"
    if len(named) == 1:
        yield f"{named[0].label} is the best {sure}."
        return
    yield f"{_joined(ranking.contenders)} cannot be told from the best {sure}."
    unknown = any(isnan(each.cost) for each in named)
    cheapest = next((each for each in named if each.label == ranking.cheapest), None)
    if not cheapest:
        yield "None of these has a known cost."
        return
    among = "those with a known cost" if unknown else "these"
    line = f"The cheapest of {among} is {cheapest.label}, at {cost_text(cheapest)} a {ranking.cost_per}"
    if cheapest.objection:
        line += ", but it cannot be recommended"
    elif ranking.recommended not in (None, cheapest.label):
        line += f", but it has not been shown to be both as good as {ranking.recommended} and cheaper"
    yield f"{line}."
    # A run that has no place lacks more than a price.
    if unpriced := [each.label for each in named if isnan(each.cost) and each.placed]:
        yield f"The cost of {_joined(unpriced)} is not known; `spantrial prices` sets a model's price."


def method_lines(ranking: RankingFindings) -> Iterator[str]:
    designs: dict[str, list[str]] = {}
    for each in ranking.standings:
        for test in (row.significance for row in each.per_rule if row.rule_name == ranking.rank_by):
            design = f"paired by {test.unit}" if test.design == "paired" else f"unpaired, by {test.unit}"
            design += {"side_by_side": ", side by side", "before_after": ", before and after"}.get(
                test.timing or "", ""
            )
            design += ", randomised by st.split" * bool(each.split)
            design += ", with conversations scored whole" * test.whole_conversations
            designs.setdefault(design, []).append(each.label)
    for design, labels in designs.items():
        yield f"{_joined(labels) if len(designs) > 1 else 'Each'} against {ranking.baseline}: {design}."
    yield (
        f"Intervals and p-values allow for {counted(len(ranking.standings) - 1, 'candidate')}"
        f"{', and are valid at every look' * ranking.live}. The threshold is {in_full(ranking.threshold)}."
    )


def remarks(ranking: RankingFindings) -> list[Section]:
    parts = {
        "Cannot be recommended": [each.objection for each in ranking.standings if each.objection],
        "Notes": ranking.notes,
    }
    return [[Heading(heading), Lines(lines)] for heading, lines in parts.items() if lines]


def standings_table(ranking: RankingFindings) -> Table:
    header = ["#", "run", "rule", ranking.metric, "change", f"{percent(ranking.confidence)} CI", "p"]
    header += ["verdict", f"cost a {ranking.cost_per}", "p95", "standing"]
    rows = []
    for place, each in zip(places(ranking), ranking.standings, strict=True):
        first, *rest = result_rows(ranking, each)
        rows.append([place, each.label, *first, cost_text(each), p95_text(each), status(ranking, each)])
        rows += [["", "", *cells, "", "", ""] for cells in rest]
    return Table(header, rows, {0, 3, 4, 5, 6, 8, 9})


def places(ranking: RankingFindings) -> list[str]:
    return [str(place) if each.placed else "-" for place, each in enumerate(ranking.standings, 1)]


def result_rows(ranking: RankingFindings, standing: Standing) -> list[list[str]]:
    """Name, value, change, interval, p and verdict: of the rule that ranks, other rules and each guard."""
    if standing.is_baseline:
        values = {ranking.rank_by: standing.value}
        for row in (row for each in ranking.standings for row in each.per_rule):
            if not isnan(row.significance.a_mean):
                values.setdefault(row.rule_name, row.significance.a_mean)
        return [
            [name, Figures(ranking.metric, value).value(value), "", "", "", "baseline" * (not at)]
            for at, (name, value) in enumerate(values.items())
        ]
    rules = sorted(standing.per_rule, key=lambda row: row.rule_name != ranking.rank_by)
    rows = [_rule_cells(ranking, row) for row in rules] or [["no rule", *[""] * 5]]
    for name, _, value, change, interval, held in map(guard_cells, standing.guards):
        rows.append([name, value, change, interval, "", held])
    if standing.split and standing.split.mismatch:
        rows.append(["shares of the split", "", "", "", "", "MISMATCH"])
    return rows


def status(ranking: RankingFindings, standing: Standing) -> str:
    words = ["recommended"] * (standing.label == ranking.recommended)
    if standing.label not in ranking.contenders:
        words.append(f"below {standing.beaten_by[0]}")
    elif not standing.placed:
        words.append("not placed")
    elif len(ranking.contenders) == 1:
        words.append("best")
    else:
        words += ["may be best", *["cheapest"] * (standing.label == ranking.cheapest)]
    return ", ".join(words)


def cost_text(standing: Standing) -> str:
    return UNKNOWN if isnan(standing.cost) else Figures("cost", standing.cost).value(standing.cost)


def p95_text(standing: Standing) -> str:
    return Figures("duration", standing.p95_ms).value(standing.p95_ms)


def _rule_cells(ranking: RankingFindings, row: EvalCompareRuleDelta) -> list[str]:
    test, sign = row.significance, 1 if ranking.direction == "higher" else -1
    write, words = (
        Figures(ranking.metric, test.a_mean, test.b_mean),
        DRIFT_WORDS if ranking.live else IN_A_TABLE,
    )
    return [
        row.rule_name,
        "at most " * (row.ceiling and not isnan(test.b_mean)) + write.value(test.b_mean),
        write.change(sign * test.delta),
        write.interval(sign * test.ci_lower, sign * test.ci_upper),
        p_text(test.p_adjusted),
        "left out" if row.left_out else words[test.verdict],
    ]


def _joined(labels: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
