"""The options by which a command takes one group of an explanation."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from spantrial.cli.explain import command as explain
from spantrial.cli.options import Command

if TYPE_CHECKING:
    from spantrial_evalrules.explain.results import Slice

GROUP_OPTIONS = ("group", "against", "found_with")


def group_options(command: Command) -> Command:
    """--group, --against and --found-with, for `chosen_group`."""
    group = click.option("--group", metavar="NUMBER", help="Only that group of `spantrial explain`.")
    against = click.option("--against", metavar="RUN", help="The baseline that explain was given, if any.")
    found_with = click.option(
        "--found-with", metavar="OPTIONS", help="The options that explain was given, in quotes."
    )
    return group(against(found_with(command)))


def chosen_group(
    run: str, rule: str | None, *, group: str | None, against: str | None, found_with: str | None
) -> "str | Slice":
    """`run`, or the group of it that the options name."""
    from spantrial import evals
    from spantrial_evalrules.plaintext import one_line

    if group is None:
        if against or found_with:
            raise click.UsageError(f"{'--against' if against else '--found-with'} goes with --group.")
        return run
    options: dict[str, Any] = {"rule": rule} if found_with is None else _search_options(found_with)
    found = evals.explain(against or run, run if against else None, **options).slice(group)
    click.echo(f"Group {found.name}: {one_line(found.label)}", err=True)
    return found


def _search_options(given: str) -> dict[str, Any]:
    """Those of the explain command's options that `st.evals.explain` takes, from part of a command line."""
    others = {"a", "b", "output", "output_format", "data_dir", "endpoint", "archive"}
    parser = click.Command(
        "explain", params=[each for each in explain.params if each.name not in others], add_help_option=False
    )
    try:
        return parser.make_context("explain", shlex.split(given)).params
    except (click.UsageError, ValueError) as error:
        said = error.format_message() if isinstance(error, click.UsageError) else str(error)
        raise click.BadParameter(said, param_hint="--found-with") from None
