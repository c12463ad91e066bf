"""`spantrial eval`."""

from typing import Any

import click

from spantrial.cli.options import format_option, rule_options, store_options, tag_option


@click.command("eval")
@click.option("--agent", "--agent-id", "agent_id", metavar="NAME")
@click.option("--agent-version", "--version", "agent_version", metavar="VERSION")
@click.option("--sample-pct", type=float, help="The share of conversations to evaluate.  [default: 100]")
@click.option("--since", metavar="TIME", help="ISO 8601; UTC unless it names a zone.")
@click.option("--until", metavar="TIME")
@click.option("--environment", metavar="NAME")
@tag_option
@click.option("--split-name", metavar="NAME")
@click.option("--spec-fingerprint", metavar="HASH")
@click.option("--session-id", metavar="ID")
@click.option("--trace-id", metavar="ID")
@rule_options
@click.option("--name", help="A name by which other commands can find the run.")
@click.option("--compare-with", metavar="RUN", help="The baseline, whose methods of judging are reused.")
@click.option("--resume", metavar="RUN", help="Finish an interrupted run instead of starting one.")
@click.option("--executor", metavar="URL", help="A Ray cluster to apply the rules, as ray://HOST:PORT.")
@format_option()
@store_options
def command(
    resume: str | None, since: str | None, until: str | None, output_format: str, **scope: Any
) -> None:
    """Apply rules to a sample of stored traces.

    With no rule named: task_completion_rate, hallucination and sentiment.
    """
    from spantrial import evals
    from spantrial.cli.output import print_summary
    from spantrial.stored_runs import completed

    options = {name: scope.pop(name) for name in ("rules", "executor", "name", "compare_with", "judge")}
    if resume:
        run = evals.resume(resume, rules=options["rules"], executor=options["executor"])
    else:
        run = evals.run(scope | {"time_range": {"start": since, "end": until}}, **options)
    print_summary(evals.summary(completed(run)), output_format)
    if run.compare_with:
        click.echo(f"Next: spantrial compare {run.compare_with} {run.id}", err=True)
