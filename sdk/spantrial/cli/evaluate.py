"""`spantrial eval`."""

from typing import Any

import click

from spantrial.cli.options import executor_option, format_option, rule_options, scope_options, store_options


@click.command("eval")
@click.option("--agent", "--agent-id", "agent_id", metavar="NAME")
@click.option("--agent-version", "--version", "agent_version", metavar="VERSION")
@scope_options
@click.option("--spec-fingerprint", metavar="HASH")
@click.option("--session", "--session-id", "session_id", metavar="ID", help="Only this conversation.")
@click.option("--trace-id", metavar="ID")
@rule_options
@click.option("--name", help="A name by which other commands can find the run.")
@click.option("--compare-with", metavar="RUN", help="The baseline, whose methods of judging are reused.")
@click.option("--resume", metavar="RUN", help="Finish an interrupted run instead of starting one.")
@executor_option
@format_option()
@store_options
def command(resume: str | None, scope: dict[str, Any], output_format: str, **given: Any) -> None:
    """Apply rules to a sample of stored traces.

    With no rule named: task_completion_rate, hallucination and sentiment.
    """
    from spantrial import evals
    from spantrial.cli.output import print_summary
    from spantrial.stored_runs import completed

    options = {name: given.pop(name) for name in ("rules", "executor", "name", "compare_with", "judge")}
    if resume:
        run = evals.resume(resume, rules=options["rules"], executor=options["executor"])
    else:
        run = evals.run(scope | given, **options)
    print_summary(evals.summary(completed(run)), output_format)
    if run.compare_with:
        click.echo(f"Next: spantrial compare {run.compare_with} {run.id}", err=True)
