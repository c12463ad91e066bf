"""Ages on the command line."""

from datetime import timedelta

import click

from spantrial_evalrules.durations import EXAMPLES, parse_duration


def age(value: str) -> timedelta:
    if (seconds := parse_duration(value)) is None:
        raise click.BadParameter(f"{value!r} is not an age; write it like {EXAMPLES}.")
    return timedelta(seconds=seconds)


AGE = click.types.FuncParamType(age)
