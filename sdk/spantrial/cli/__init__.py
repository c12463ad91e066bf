"""The `spantrial` command. A command's module imports only click until the command runs, so help is quick."""

import os
import sys
from importlib import import_module

import click

from spantrial.cli.repeats import refuse_repeated_options
from spantrial_evalrules.errors import SpantrialError

CANNOT_TELL = 2  # the exit code of every error: 1 means a regression and nothing else

MODULES = {
    "demo": "demo",
    "serve": "serve",
    "eval": "evaluate",
    "runs": "runs",
    "compare": "compare",
    "explain": "explain",
    "drift": "drift",
    "monitors": "monitors",
    "replay": "replay",
    "tasks": "tasks",
    "scores": "scores",
    "labels": "labels",
    "init": "init",
    "run": "run",
    "baseline": "baseline",
    "sql": "sql",
    "mcp": "mcp",
    "import": "import_files",
    "remap": "remap",
    "prices": "prices",
    "export": "export",
    "prune": "prune",
    "backup": "backup",
    "restore": "restore",
    "recover": "recover",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{MODULES[cmd_name]}").command if cmd_name in MODULES else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeated_options(ctx, command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        # Click would turn these two into exit 1.
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(CANNOT_TELL)
        return result


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="spantrial")
def cli() -> None:
    """Did that prompt or model change help, or is it noise?

    Exit codes: 0 no regression, 1 regression, 2 cannot tell or any error.
    """


def main() -> None:
    try:
        sys.exit(cli.main(prog_name="spantrial", standalone_mode=False))
    except click.ClickException as error:
        error.show()
    except click.Abort:
        click.echo("Stopped.", err=True)
    except (SpantrialError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
    sys.exit(CANNOT_TELL)
