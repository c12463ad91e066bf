"""`spantrial scores`."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from spantrial.cli import CANNOT_TELL
from spantrial.cli.options import comma_separated, format_option, named_values, store_options

if TYPE_CHECKING:
    import pyarrow as pa

    from spantrial_collector.ingest.scores.reading import ReadOptions

_PROBLEMS_SHOWN = 10
_CLOCK_SKEW = timedelta(minutes=5)


@click.group("scores", invoke_without_command=True)
@format_option()
@store_options
def command(output_format: str) -> None:
    """Count the stored scores by name, or import some.

    A score is unmatched while its trace, session or user is not stored.
    """
    context = click.get_current_context()
    if context.invoked_subcommand:
        if any(context.params[name] for name in ("data_dir", "endpoint", "archive")):
            raise click.UsageError(f"Put the options after `{context.invoked_subcommand}`.")
        return
    from spantrial.cli.output import print_rows
    from spantrial.client import service
    from spantrial_collector.store.scores import count_scores

    counts = service().call(count_scores)
    if not counts and output_format == "table":
        click.echo("No scores yet; send them with st.score, or with `spantrial scores import FILE`.")
    else:
        print_rows(counts.to_reader(), output_format)


@command.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--field",
    "fields",
    metavar="NAME=COLUMN",
    multiple=True,
    callback=named_values,
    help="The column that holds the trace_id, session_id, user_id, name, value, comment, time or id.",
)
@click.option(
    "--score",
    "scores",
    metavar="COLUMN",
    multiple=True,
    callback=comma_separated,
    help="A column that is a score.  [default: each with numbers, or yes and no]",
)
@click.option(
    "--timezone", metavar="ZONE", help="Of times without one, such as Europe/Paris.  [default: UTC]"
)
@click.option("--day-first/--month-first", default=None, help="For dates such as 01/02/2027.")
@click.option("--hash-key", envvar="SPANTRIAL_HASH_KEY", show_envvar=True, help="To match masked ids.")
@store_options
def import_files(
    files: tuple[str, ...],
    fields: dict[str, str],
    scores: list[str],
    timezone: str | None,
    day_first: bool | None,
    hash_key: str | None,
) -> None:
    """Store the scores in CSV or JSON Lines files.

    A row has a trace_id, session_id or user_id, and either a name and a value or a column for each score.
    Importing a file twice changes nothing. If a row cannot be used, the rest are stored and it exits 2.
    """
    from zoneinfo import ZoneInfo

    from spantrial.client import refuse_archive
    from spantrial_collector.ingest.scores.reading import ReadOptions

    refuse_archive("import")
    try:
        zone = ZoneInfo(timezone) if timezone else UTC
    except (KeyError, ValueError, OSError):
        raise click.BadParameter(
            f"{timezone!r} is not a zone such as Europe/Paris.", param_hint="--timezone"
        ) from None
    options = ReadOptions(fields, scores, zone, day_first)
    succeeded = [_import(path, options, hash_key) for path in files]
    if not all(succeeded):
        click.get_current_context().exit(CANNOT_TELL)


def _import(path: str, options: "ReadOptions", hash_key: str | None) -> bool:
    from spantrial.client import service
    from spantrial_collector.ingest.scores.reading import read_score_file
    from spantrial_collector.store.scores import store_scores
    from spantrial_evalrules.errors import listing
    from spantrial_evalrules.plaintext import one_line
    from spantrial_evalrules.report.wording import counted

    found = read_score_file(path, options)
    with service().hold() as held:
        stored = store_scores(held, found.table, hash_key)
    kinds = {
        "new": stored.new,
        "updated": stored.updated,
        "already stored": stored.unchanged,
        "replaced by a later row": stored.outdated,
    }
    parts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    click.echo(one_line(f"{path}: {counted(len(found.table), 'score')}{parts and f' ({parts})'}"))
    if found.table:
        click.echo(one_line(f"  Names: {listing(found.table['name'].unique().to_pylist())}.", 500))
    if stored.unmatched:
        click.echo(f"  With no stored trace so far: {stored.unmatched:,}. They count once it arrives.")
    if stored.unmatched == len(found.table) - stored.outdated > 1:
        click.echo(
            "  If their traces are stored, check the ids: a spreadsheet may have dropped leading zeros."
        )
    for remark in _about_times(found.table["time"]):
        click.echo(f"  {remark}")
    if found.unread:
        click.echo(one_line(f"  Columns left out: {listing(found.unread)}.", 500))
    for place, why in found.problems[:_PROBLEMS_SHOWN]:
        click.echo(one_line(f"Error: {path}, {found.unit} {place}: {why}."), err=True)
    if (more := len(found.problems) - _PROBLEMS_SHOWN) > 0:
        click.echo(one_line(f"Error: {path}: {counted(more, 'more row')} cannot be used."), err=True)
    return not found.problems


def _about_times(times: "pa.ChunkedArray") -> Iterator[str]:
    """A wrong time goes unnoticed, and decides which score stands and whether it is `within` a rule's."""
    import pyarrow.compute as pc

    if times.null_count:
        yield (
            f"With no time, so counted from their first import: {times.null_count:,}. "
            "--field time=COLUMN names a column of times."
        )
    if ahead := pc.sum(pc.greater(times, datetime.now(UTC) + _CLOCK_SKEW)).as_py():
        yield f"Dated in the future: {ahead:,}. Check --timezone, and the order of day and month."
