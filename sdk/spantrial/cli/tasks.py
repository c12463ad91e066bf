"""`spantrial tasks`."""

import shlex
from pathlib import Path
from typing import Any

import click

from spantrial.cli.groups import GROUP_OPTIONS, chosen_group, group_options
from spantrial.cli.options import (
    rule_files_option,
    store_options,
    trace_ids_option,
)


@click.command("tasks")
@click.argument("run", nargs=-1)
@click.argument("file")
@click.option("--flips-from", metavar="RUN", help="Only what passed in that run and fails in this one.")
@click.option("--rule", metavar="NAME", help="Only this rule's failures.")
@group_options
@trace_ids_option
@click.option("--agent", "--agent-id", "agent_id", metavar="NAME", help="In place of RUN: evaluate these.")
@click.option("--agent-version", "--version", "agent_version", metavar="VERSION")
@click.option("--since", metavar="TIME", help="ISO 8601; UTC unless it names a zone.")
@click.option("--until", metavar="TIME")
@rule_files_option
@click.option("--mask-pii", is_flag=True, help="Mask personal data.  [default: $SPANTRIAL_MASK_PII]")
@click.option("--mask", metavar="FILE.py:NAME", help="A function that rewrites every text.")
@store_options
def command(run: tuple[str, ...], file: str, trace_ids: list[str], mask: str | None, **options: Any) -> None:
    """Save failed conversations as a suite for `spantrial run`.

    The suite has their recorded tools, and the rules that failed as its graders. Without RUN, the traces
    that the options name are evaluated first. FILE ends in .json, .jsonl or .yaml.
    """
    from spantrial import evals
    from spantrial.trials.references import load_named

    times = {"start": options.pop("since"), "end": options.pop("until")}
    scope = {name: value for name in ("agent_id", "agent_version") if (value := options.pop(name))}
    scope |= {"time_range": times} if any(times.values()) else {}
    group = {name: options.pop(name) for name in GROUP_OPTIONS}
    if len(run) > 1 or (run and scope) or not (run or ((scope or trace_ids) and not any(group.values()))):
        raise click.UsageError("Name one run, or else the traces, as with --agent and --agent-version.")
    if not run and options["rule"] and not options["rules"]:
        options["rules"] = [options["rule"]]
    saved = evals.to_tasks(
        chosen_group(run[0], options["rule"], **group) if run else scope or {"trace_id": trace_ids},
        file,
        trace_ids=trace_ids or None,
        mask=load_named(mask, Path()) if mask else None,
        **options | {"mask_pii": options["mask_pii"] or None},
    )
    step = f"spantrial run --eval-set {shlex.quote(file)} --adapter FILE.py:NAME"
    click.echo(
        f"Tasks saved to {file}: {len(saved):,}. It holds users' words: read it before you commit it.",
        err=True,
    )
    click.echo(f"Next: {step}{'' if saved.graders else ' --graders FILE.py:NAME'}", err=True)
