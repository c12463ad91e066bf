"""`spantrial labels`."""

import click

from spantrial.cli.options import format_option, store_options

rule_option = click.option("--rule", metavar="NAME", required=True, help="The rule that the labels answer.")
labeller_option = click.option(
    "--labeller", metavar="NAME", help="Who labels. By default SPANTRIAL_LABELLER, or else your login name."
)


@click.group("labels")
def command() -> None:
    """Check a rule against people's labels."""


@command.command()
@click.argument("run")
@rule_option
@click.option("--count", type=int, default=50, show_default=True)
@click.option("--output", "-o", metavar="FILE", default="to-label.csv", show_default=True)
@labeller_option
@click.option("--second-opinion", is_flag=True, help="Draw traces that only others have labelled.")
@store_options
def draw(run: str, rule: str, count: int, output: str, labeller: str | None, second_opinion: bool) -> None:
    """Write a random sample of RUN's traces to a CSV file.

    The rule's verdicts are left out, so that they cannot sway whoever labels it.
    """
    from spantrial import evals

    if drawn := evals.draw_labels(
        run, rule, count, to=output, labeller=labeller, second_opinion=second_opinion
    ):
        click.echo(f"Wrote {len(drawn):,} traces to {output}.")
        click.echo("Put yes or no in its `passed` column, then give it to `spantrial labels import`.")
    elif second_opinion:
        click.echo("No trace that others have labelled waits for your opinion.")
    else:
        click.echo("Every trace that the rule scored is labelled, or is with another labeller.")


@command.command("import")
@click.argument("file")
@click.option("--rule", metavar="NAME", help="The rule that the labels answer, if the file does not say.")
@labeller_option
@store_options
def import_file(file: str, rule: str | None, labeller: str | None) -> None:
    """Keep the labels in a CSV file."""
    from spantrial import evals

    click.echo(f"Saved {evals.import_labels(file, rule, labeller=labeller):,} labels.")


@command.command()
@click.argument("run")
@rule_option
@click.option("--confidence", type=float, default=0.95, show_default=True)
@click.option(
    "--repeats", type=int, default=1, help="Ask the judge this many times, to see if it agrees with itself."
)
@format_option(("table", "json"))
@store_options
def calibrate(run: str, rule: str, confidence: float, repeats: int, output_format: str) -> None:
    """Show how well a rule agrees with the labels in RUN."""
    import orjson

    from spantrial import evals

    result = evals.calibrate(run, rule, confidence=confidence, repeats=repeats)
    click.echo(orjson.dumps(result, option=orjson.OPT_INDENT_2) if output_format == "json" else result)
