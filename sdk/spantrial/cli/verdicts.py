"""What the commands that end in a verdict share."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import click

from spantrial.cli.options import Command, format_option

if TYPE_CHECKING:
    from spantrial_evalrules.compare import Comparison
    from spantrial_evalrules.rank.ranking import Ranking

    Result: TypeAlias = Comparison | Ranking

FORMAT_OF_SUFFIX = {".md": "markdown", ".xml": "junit", ".txt": "table", ".html": "html", ".csv": "csv"}
NESTED_FIELDS = ("significance", "traffic", "segments", "adjusted", "corrected")
GUARD_COLUMNS = {"a_mean": "a_value", "b_mean": "b_value", "delta": "value"}
GUARD_COLUMNS |= {name: name for name in ("ci_lower", "ci_upper", "reason")}
config_option = click.option("--config", metavar="FILE", help="[default: ./spantrial.yaml]")
by_option = click.option(
    "--by", metavar="COLUMN", help="Also give deltas by segment: a column or an attribute."
)
guard_option = click.option(
    "--guard",
    "guards",
    metavar="LIMIT",
    multiple=True,
    callback=lambda _, __, given: given or None,
    help="Such as 'cost<=+10%', 'p95<=2s' or 'error_rate<=+1pt'; may be repeated.",
)
unmatched_tasks_option = click.option(
    "--unmatched-tasks",
    type=click.Choice(["error", "exclude"]),
    help="What to do with tasks that were edited, added or removed.  [default: error]",
)


def gives_verdict(command: Callable[..., "Result"]) -> Command:
    """Adds the options of a comparison; prints the one that `command` returns, and exits with its code."""
    # A command that evaluates has a --rule of its own, for the rules to apply.
    evaluates = any(each.name == "rule" for each in getattr(command, "__click_params__", ()))
    one_rule = ("--grader",) if evaluates else ("--rule", "--grader")

    @click.option(
        "--metric",
        metavar="NAME",
        help="pass_rate, mean_score, duration, tokens, cost or GRADER.METRIC.  [default: pass_rate]",
    )
    @click.option("--direction", type=click.Choice(["higher", "lower"]), help="Which way is better.")
    @click.option(*one_rule, "grader", metavar="NAME", help="Count this rule or grader alone.")
    @click.option("--threshold", type=float, help="The smallest change that matters.  [default: 0.03]")
    @click.option("--confidence", type=float, help="[default: 0.95]")
    @guard_option
    @click.option("--observe", is_flag=True, help="Exit 0 whatever the verdict.")
    @click.option("--output", metavar="FILE", help="Also write it as JSON (or .md, .csv, .html, JUnit .xml).")
    @format_option(("table", "json", "csv", "markdown", "junit"))
    @functools.wraps(command)
    def with_report(observe: bool, output: str | None, output_format: str, **kwargs: Any) -> NoReturn:
        from spantrial.trials.output_files import write_report

        comparison = command(**kwargs)
        if observe and comparison.exit_code:
            note = f"observing only; the gate would exit {comparison.exit_code}"
            comparison = replace(comparison, exit_code=0, notes=[*comparison.notes, note])
        click.echo(_render(comparison, output_format), nl=False)
        if output:
            write_report(
                output, _render(comparison, FORMAT_OF_SUFFIX.get(Path(output).suffix.lower(), "json"))
            )
        raise click.exceptions.Exit(comparison.exit_code)

    return with_report


def _render(comparison: "Result", output_format: str) -> str:
    from spantrial_evalrules import report

    if output_format == "html":
        from spantrial_evalrules.report.html import to_html

        return to_html(comparison)
    writers = {"json": report.to_json, "csv": _csv, "markdown": report.to_markdown, "junit": report.to_junit}
    return (
        report.to_text(comparison) + "\n" if output_format == "table" else writers[output_format](comparison)
    )


def _csv(result: "Result") -> str:
    """A row for each rule, with its counts and its test, and for each guard; in a ranking, of each run."""
    import pyarrow as pa

    from spantrial_collector.store.export.tabular import as_csv

    found = result.to_dict()
    rows = _ranking_rows(found) if "standings" in found else _rows(found)
    columns = dict.fromkeys(name for row in rows for name in row)
    table = pa.table({name: [row.get(name) for row in rows] for name in columns})
    return "".join(as_csv(table.to_reader()))


def _rows(found: dict[str, Any]) -> list[dict[str, Any]]:
    rules = [
        {name: value for name, value in rule.items() if name not in NESTED_FIELDS} | rule["significance"]
        for rule in found["per_rule"]
    ]
    return rules + [
        {"rule_name": guard["guard"], "runtime": "guard", "verdict": guard["status"]}
        | {column: guard[field] for column, field in GUARD_COLUMNS.items()}
        for guard in found["guards"]
    ]


def _ranking_rows(found: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"place": place if each["placed"] else None, "run": each["label"], "baseline": each["is_baseline"]}
        | {"contender": each["label"] in found["contenders"]}
        | {name: each["label"] == found[name] for name in ("cheapest", "recommended")}
        | {name: each[name] for name in ("cost", "p95_ms", "objection")}
        | row
        for place, each in enumerate(found["standings"], 1)
        for row in _rows(each) or [{"rule_name": found["rank_by"], "b_mean": each["value"]}]
    ]
