"""`spantrial explain`."""

from pathlib import Path
from typing import Any

import click

from spantrial.cli.options import format_option, store_options
from spantrial.cli.verdicts import unmatched_tasks_option

FORMAT_OF_SUFFIX = {".md": "markdown", ".txt": "table", ".html": "html"}


@click.command("explain")
@click.argument("a")
@click.argument("b", required=False)
@click.option("--rule", "--grader", "rule", metavar="NAME", help="Look at this rule or grader alone.")
@click.option("--metric", metavar="NAME", help="As for compare.  [default: pass_rate]")
@click.option("--direction", type=click.Choice(["higher", "lower"]), help="Which way is better.")
@click.option("--threshold", type=float, help="The smallest change in a group to report.  [default: 0.03]")
@click.option("--confidence", type=float, help="[default: 0.95]")
@click.option("--pairing", type=click.Choice(["auto", "paired", "unpaired"]), help="[default: auto]")
@unmatched_tasks_option
@click.option("--embeddings", is_flag=True, help="Also group requests by meaning; needs the `local` extra.")
@click.option("--judge", metavar="MODEL", help="An LLM that names the groups, as PROVIDER:MODEL.")
@click.option("--output", metavar="FILE", help="Also write it as JSON (or .md, .txt, .html).")
@format_option(("table", "json", "markdown"))
@store_options
def command(a: str, b: str | None, output: str | None, output_format: str, **options: Any) -> None:
    """Where is B worse than A, and why?

    Each of A and B is a stored run's id or name, or a trials file. A alone is a run, for what its failures
    have in common, or a monitor, for the versions that `drift` compares. It exits with 0 whatever it finds.
    """
    from spantrial import evals
    from spantrial.trials.output_files import write_report
    from spantrial_evalrules.explain import report

    found = evals.explain(a, b, **options)
    writers = {"json": report.to_json, "markdown": report.to_markdown, "html": report.to_html}

    def render(name: str) -> str:
        return writers[name](found) if name in writers else report.to_text(found) + "\n"

    click.echo(render(output_format), nl=False)
    if output:
        write_report(output, render(FORMAT_OF_SUFFIX.get(Path(output).suffix.lower(), "json")))
