"""`spantrial runs`."""

import click

from spantrial.cli.options import format_option, store_options

LISTING = (
    "select run_id, name, agent_id, agent_version, status, trace_count, rules, "
    "date_trunc('second', created_at) as created_at from eval_runs order by eval_runs.created_at desc limit ?"
)


@click.command("runs")
@click.argument("run", required=False)
@click.option("--failures", is_flag=True, help="List RUN's failed verdicts, with inputs and reasons.")
@click.option("--cancel", is_flag=True, help="Stop RUN.")
@click.option("--delete", is_flag=True, help="Remove RUN and its verdicts.")
@click.option("--limit", type=click.IntRange(min=0), default=50, show_default=True)
@format_option()
@store_options
def command(
    run: str | None, failures: bool, cancel: bool, delete: bool, limit: int, output_format: str
) -> None:
    """List evaluation runs, or show one by its id or name."""
    from spantrial import evals, sql
    from spantrial.cli.output import print_rows, print_summary
    from spantrial.client import refuse_missing_folder, service
    from spantrial_collector.evaluation.runs.results import read_verdicts, summarise_run

    refuse_missing_folder()
    if run is None:
        if failures or cancel or delete:
            raise click.UsageError("Name the RUN.")
        print_rows(sql(LISTING, [limit]).to_reader(), output_format)
    elif delete:
        found = evals.cancel(run) if cancel else evals.get(run)
        evals.delete(found)
        click.echo(f"Deleted run {found.id}.", err=True)
    elif failures:
        failed = service().call(read_verdicts, run, passed=False, limit=limit)
        print_rows(
            failed.select(["trace_id", "rule_name", "score", "input", "reason"]).to_reader(), output_format
        )
    else:
        print_summary(service().call(summarise_run, evals.cancel(run).id if cancel else run), output_format)
