"""`spantrial monitors`."""

from datetime import timedelta
from typing import Any

import click

from spantrial.cli.ages import AGE
from spantrial.cli.options import format_option, rule_files_option, rule_options, store_options, tag_option
from spantrial.cli.verdicts import guard_option


@click.group("monitors")
def command() -> None:
    """Score an agent's production traffic as it arrives."""


@command.command("list")
@click.argument("agent", required=False)
@format_option(("table", "json"))
@store_options
def list_monitors(agent: str | None, output_format: str) -> None:
    """What each monitor has scored and skipped, and why."""
    import orjson

    from spantrial import evals

    found = evals.monitors(agent)
    if output_format == "json":
        click.echo(orjson.dumps(found, option=orjson.OPT_INDENT_2))
    else:
        click.echo("\n\n".join(map(str, found)) or "No monitor; try `spantrial monitors attach AGENT`.")


@command.command()
@click.argument("agent")
@rule_options
@click.option(
    "--trigger-mode", type=click.Choice(["on_session_end", "on_trace_end"]), help="[default: on_session_end]"
)
@click.option("--sample-pct", type=float, help="The share of conversations.  [default: 100]")
@click.option("--idle", type=AGE, help="The quiet that ends a conversation.  [default: 10m]")
@click.option("--environment", metavar="NAME", help="Watch this environment alone.")
@tag_option
@click.option(
    "--webhook", metavar="URL", help="Told if a version is worse or safe to ramp up; '' removes it."
)
@click.option("--threshold", type=float, help="The smallest drop that matters.  [default: 0.03]")
@guard_option
@click.option("--name", help="For a second monitor on one agent.  [default: AGENT]")
@click.option("--backfill", is_flag=True, help="Also score the traces that are stored already.")
@store_options
def attach(agent: str, idle: timedelta | None, backfill: bool, **options: Any) -> None:
    """Attach rules to AGENT.

    With no rule named: task_completion_rate, hallucination and sentiment. Attaching again keeps the
    settings that are left out.
    """
    from spantrial import evals

    monitor = evals.attach(agent, idle_seconds=idle.total_seconds() if idle else None, **options)
    click.echo(evals.backfill(monitor) if backfill else monitor)


@command.command()
@click.argument("monitor")
@rule_options
@click.option("--trigger-mode", type=click.Choice(["on_session_end", "on_trace_end"]))
@click.option("--sample-pct", type=float, help="The share of conversations.")
@click.option("--idle", type=AGE, help="The quiet that ends a conversation.")
@click.option("--environment", metavar="NAME", help="Watch this environment alone; '' watches all.")
@tag_option
@click.option("--no-tags", is_flag=True, help="Watch traces whatever their tags.")
@click.option("--webhook", metavar="URL", help="'' removes it.")
@click.option("--threshold", type=float, help="The smallest drop that matters.")
@guard_option
@store_options
def edit(monitor: str, idle: timedelta | None, no_tags: bool, **options: Any) -> None:
    """Change what is given. Rules replace MONITOR's own, and every version is scored by the new ones."""
    from spantrial import evals

    if no_tags and options["tags"]:
        raise click.UsageError("Give --tag or --no-tags, not both.")
    options["rules"] = options["rules"] or None
    options["tags"] = {} if no_tags else options["tags"] or None
    click.echo(evals.edit_monitor(monitor, idle_seconds=idle.total_seconds() if idle else None, **options))


@command.command("backfill")
@click.argument("monitor")
@click.option("--since", metavar="TIME", help="ISO 8601; UTC unless it names a zone.")
@click.option("--until", metavar="TIME")
@rule_files_option
@store_options
def backfill_monitor(monitor: str, since: str | None, until: str | None, rules: list[Any]) -> None:
    """Score traces from before it was attached, or from a pause."""
    from spantrial import evals

    click.echo(evals.backfill(monitor, since, until, rules=rules))


@command.command()
@click.argument("monitor")
@store_options
def pause(monitor: str) -> None:
    """Stop scoring. What arrives meanwhile is counted and skipped."""
    from spantrial import evals

    click.echo(evals.pause(monitor))


@command.command()
@click.argument("monitor")
@store_options
def unpause(monitor: str) -> None:
    """Start scoring again."""
    from spantrial import evals

    click.echo(evals.unpause(monitor))


@command.command()
@click.argument("monitor")
@store_options
def detach(monitor: str) -> None:
    """Remove MONITOR. Its buckets stay, as ordinary runs."""
    from spantrial import evals

    evals.detach(monitor)
    click.echo("Detached. Its runs are kept, and `spantrial runs` lists them.", err=True)
