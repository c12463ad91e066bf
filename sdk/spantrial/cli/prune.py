"""`spantrial prune`."""

from datetime import UTC, datetime, timedelta

import click

from spantrial.cli.ages import AGE
from spantrial.cli.options import store_options


@click.command("prune")
@click.option("--older-than", type=AGE, help="Traces that started longer ago than this, such as 30d.")
@click.option("--agent", "--agent-id", "agent", metavar="NAME", help="This agent's traces.")
@click.option("--session", "--session-id", "session", metavar="ID", help="This conversation's traces.")
@click.option("--user", metavar="ID", help="This user's traces and conversations.")
@click.option("--hash-key", envvar="SPANTRIAL_HASH_KEY", show_envvar=True, help="To find masked ids too.")
@click.option("--dry-run", is_flag=True, help="Count them, and delete nothing.")
@store_options
def command(
    older_than: timedelta | None,
    agent: str | None,
    session: str | None,
    user: str | None,
    hash_key: str | None,
    dry_run: bool,
) -> None:
    """Delete traces, with their spans, scores, verdicts and labels.

    A trace goes if it meets every option given. With --session or --user the store is also rewritten, so that
    no file keeps their text; that needs room for a copy of it. Only those two erase from an archive.
    An erasure that may have missed something exits 2.
    """
    from spantrial.client import refuse_missing_folder, service
    from spantrial_collector.store.pruning.operations import Choice, Pruned, prune

    def report(pruned: Pruned) -> None:
        counts = (pruned.traces, "trace"), (pruned.spans, "span"), (pruned.scores, "score")
        traces, spans, scores = (f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in counts)
        what = f"{traces}, {spans} and {scores}" if pruned.scores else f"{traces} and {spans}"
        click.echo(f"{'Would prune' if dry_run else 'Pruned'} {what}.")
        for archive in pruned.archives:
            click.echo(f"The archive {archive} keeps the copies that it has.", err=True)

    if older_than is None and agent is None and session is None and user is None:
        raise click.UsageError("Say what to prune: give --older-than, --agent, --session or --user.")
    refuse_missing_folder()
    before = datetime.now(UTC) - older_than if older_than else None
    choice = Choice(before.isoformat() if before else None, agent, session, user)
    if not choice.erasing:
        report(service().call(prune, before, agent, dry_run=dry_run))
        return
    from spantrial.cli.erasure import erase

    if caution := erase(choice, hash_key, dry_run, report):
        click.echo(caution, err=True)
