"""`spantrial backup`."""

from pathlib import Path

import click

from spantrial.cli.options import store_options


@click.command("backup")
@click.argument("file", type=click.Path(path_type=Path))
@store_options
def command(file: Path) -> None:
    """Copy the whole store to one file, while it is in use.

    FILE gets spans, runs, verdicts, labels and monitors, as they were at one moment. `spantrial restore`
    reads it. The store's own disk needs room for a copy meanwhile.
    """
    from spantrial.client import refuse_missing_folder, service
    from spantrial_collector.store.backup import write_backup

    refuse_missing_folder()
    write_backup(service(), path := file.expanduser())
    click.echo(f"Wrote {file}: {path.stat().st_size / 1e6:,.1f} MB.")
