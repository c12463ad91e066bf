"""`spantrial replay`."""

import contextlib
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spantrial.cli.groups import GROUP_OPTIONS, chosen_group, group_options
from spantrial.cli.options import (
    rule_files_option,
    stand_in_options,
    store_options,
    trace_ids_option,
)
from spantrial.cli.verdicts import by_option, gives_verdict

if TYPE_CHECKING:
    from spantrial_evalrules.compare import Comparison


@click.command("replay")
@click.argument("baseline")
@click.argument("candidate")
@click.option("--agent-version", "--version", "agent_version", metavar="VERSION", required=True)
@stand_in_options
@group_options
@trace_ids_option
@click.option("--trials", type=int, help="Of each conversation.  [default: 1, or 8 with --recheck]")
@click.option("--recheck", metavar="RUN", help="Play only what flipped in that earlier replay.")
@click.option("--concurrency", type=int, help="Conversations at a time.  [default: 1]")
@click.option("--timeout", type=float, metavar="SECONDS", help="For a turn.  [default: 300]")
@by_option
@rule_files_option
@gives_verdict
@store_options
def command(baseline: str, candidate: str, **options: Any) -> "Comparison":
    """Run a candidate on recorded inputs, with recorded tools.

    BASELINE is a run's id or name, from `spantrial eval`. CANDIDATE is like agent.py:answer or
    my_app.agent:answer. Exits with 0 for no regression, 1 for a regression and 2 when it cannot tell.
    """
    from spantrial import evals, target
    from spantrial.trials.references import load_adapter, load_user

    source = chosen_group(baseline, options["grader"], **{name: options.pop(name) for name in GROUP_OPTIONS})
    given = {name: value for name, value in options.items() if value not in (None, [])}
    store = target.current()
    # The candidate's own st.init then chooses the same store.
    os.environ.update(SPANTRIAL_DATA_DIR=str(store.data_dir), SPANTRIAL_ENDPOINT=store.endpoint or "")
    with contextlib.redirect_stdout(sys.stderr):  # what the candidate prints is no part of the report
        function = load_adapter(candidate, Path.cwd())
        given["user"] = load_user(options["user"], Path.cwd())
        if target.current() != store:
            raise click.UsageError(
                f"{candidate} calls st.init with another store; name that one with --data-dir or --endpoint."
            )
        result = evals.replay(source, function, **given)
    comparison = result.comparison
    if comparison.flips and not (options["recheck"] or comparison.next_command):
        again = shlex.join(["spantrial", *sys.argv[1:], "--recheck", result.id])
        comparison = replace(comparison, next_command=again)
    click.echo(f"The replay is run {result.id}.", err=True)
    return comparison
