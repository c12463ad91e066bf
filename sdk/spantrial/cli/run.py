"""`spantrial run`."""

import contextlib
import os
import sys
from typing import Any

import click

from spantrial.cli import CANNOT_TELL
from spantrial.cli.options import format_option, named_values, stand_in_options, store_options
from spantrial.cli.verdicts import config_option, guard_option


class _SeveralValues(click.Command):
    """Takes `--task-id a b`, which click knows only as `--task-id a --task-id b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        repeatable = {flag for param in self.params if param.multiple for flag in param.opts}
        spread: list[str] = []
        flag = None
        for word in args:
            if word.startswith("-"):
                name = word.partition("=")[0]
                flag = name if name in repeatable else None
            elif flag and spread[-1] != flag:
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command("run", cls=_SeveralValues)
@config_option
@click.option("--eval-set", metavar="FILE", help="The suite: JSON, JSON Lines, YAML or CSV.")
@click.option(
    "--column",
    "columns",
    metavar="FIELD=NAME",
    multiple=True,
    callback=named_values,
    help="The task file's own name for a field, as in input=question,context or expected=gold.",
)
@click.option("--adapter", metavar="FILE.py:NAME", help="The agent: a function, an adapter or a URL.")
@click.option("--graders", metavar="NAME...", multiple=True, help="FILE.py:NAME, a built-in, or a YAML file.")
@stand_in_options
@click.option(
    "--decision-spec", metavar="FILE.py:NAME", help="A DecisionSpec, or a JSON or YAML file of one."
)
@click.option("--agent", "--agent-name", "agent_name", metavar="NAME", help="The agent's name in its traces.")
@click.option(
    "--agent-version", "--version", "agent_version", metavar="VERSION", help="Labels the run and its traces."
)
@click.option(
    "--task-id",
    "task_ids",
    metavar="ID...",
    multiple=True,
    help="Run only these tasks, leaving the config's outputs, checkpoint and baseline alone.",
)
@click.option("--num-runs", "--trials", "num_runs", type=int, help="Trials of each task.  [default: 1]")
@click.option(
    "--max-concurrency", "--concurrency", "max_concurrency", type=int, help="Trials at a time.  [default: 5]"
)
@click.option("--timeout", type=float, metavar="SECONDS", help="For each trial.  [default: 300]")
@click.option("--checkpoint", metavar="FILE", help="Lets the same command resume an interrupted run.")
@click.option("--save-trials", "trials", metavar="FILE", help="Every trial, for `spantrial compare`.")
@click.option("--output", "results", metavar="FILE", help="The summary as JSON.")
@click.option("--report", metavar="FILE", help="The summary as Markdown.")
@click.option("--html-report", metavar="FILE", help="The summary as a web page.")
@click.option("--overwrite", is_flag=True, help="Replace earlier files, rather than keep dated copies.")
@click.option("--baseline", metavar="FILE", help="Check the run against it, and exit with the verdict.")
@guard_option
@format_option(("table", "json", "markdown"))
@store_options
def command(
    config: str | None, task_ids: tuple[str, ...], overwrite: bool, output_format: str, **flags: Any
) -> None:
    """Run an agent on a suite of tasks, and grade each trial.

    Flags win over the config file.
    """
    import asyncio

    from spantrial.trials.config import read_config
    from spantrial.trials.experiment import Experiment

    flags["columns"] = {field: names.split(",") for field, names in flags["columns"].items()} or None
    given = {name: value for name, value in flags.items() if value not in (None, (), [])}
    loop = asyncio.Runner()
    with contextlib.redirect_stdout(sys.stderr):  # what the agent prints is no part of the result
        finished = Experiment(read_config(config), given, task_ids).run(loop, overwrite=overwrite)
    click.echo(finished.render(output_format), nl=False)
    code = finished.check.exit_code if finished.check else 0
    if not finished.batch.gradable_count:
        click.echo("Error: no trial could be graded", err=True)
        code = CANNOT_TELL
    if any(trial.status == "timeout" for trial in finished.batch.trials):
        _exit_at_once(code)
    loop.close()
    raise click.exceptions.Exit(code)


def _exit_at_once(code: int) -> None:
    """A normal exit would wait for the threads and tasks of an agent that still hangs."""
    from spantrial import tracing

    tracing.shutdown()
    sys.stderr.flush()
    os._exit(code)
