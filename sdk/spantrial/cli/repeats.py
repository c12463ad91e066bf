"""Click keeps the last value of an option that is given twice. This refuses two that differ."""

from copy import copy

import click


def refuse_repeated_options(parent: click.Context, command: click.Command, args: list[str]) -> None:
    """`args` follow the command's name, and may go on to a subcommand."""
    single = [p for p in command.params if isinstance(p, click.Option) and not (p.multiple or p.count)]
    # A copy of the command's options, all repeatable, keeps every value. Its arguments are left over.
    repeatable: list[click.Parameter] = [copy(p) for p in command.params if isinstance(p, click.Option)]
    for option in repeatable:
        option.multiple = True
    context = click.Context(command, parent, command.name)
    try:
        given, rest, _ = click.Command(None, params=repeatable).make_parser(context).parse_args(list(args))
    except click.UsageError:  # the command reports it
        return
    for option in single:
        values = given.get(option.name or "", [])
        if any(value != values[0] for value in values):  # they may be secrets, so they are not shown
            flags = " or ".join(option.opts + option.secondary_opts)
            raise click.UsageError(f"{flags} is given more than once, with different values; keep one.")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(context, rest[0])):
        refuse_repeated_options(context, inner, rest[1:])
