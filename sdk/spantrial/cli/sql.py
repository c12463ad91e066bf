"""`spantrial sql`."""

import sys

import click

from spantrial.cli.options import format_option, store_options


@click.command("sql")
@click.argument("statement")
@click.option("--param", "params", metavar="VALUE", multiple=True, help="Fills the next ? in the statement.")
@format_option()
@store_options
def command(statement: str, params: tuple[str, ...], output_format: str) -> None:
    """Query the store with one read-only statement.

    A STATEMENT of - is read from standard input. The tables are spans, traces, sessions, scores, specs,
    eval_runs, verdicts and labels.
    """
    from spantrial.cli.output import print_rows
    from spantrial.client import refuse_missing_folder
    from spantrial.query import stream

    refuse_missing_folder()
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if statement == "-" else statement
    with stream(text, params) as reader:
        print_rows(reader, output_format)
