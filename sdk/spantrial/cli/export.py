"""`spantrial export`."""

from pathlib import Path

import click

from spantrial.cli.options import comma_separated, store_options


@click.command("export")
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["parquet", "csv", "duckdb", "otlp"], case_sensitive=False),
    help="[default: by the end of PATH]",
)
@click.option(
    "--table", "tables", metavar="NAME", multiple=True, callback=comma_separated, help="Only these."
)
@click.option("--where", metavar="SQL", help="Only the traces that meet this, such as \"user_id = 'u-7'\".")
@store_options
def command(path: Path, file_format: str | None, tables: list[str], where: str | None) -> None:
    """Write the store to Parquet, CSV, DuckDB or OTLP.

    \b
    FOLDER                a Parquet file for each table
    NAME.parquet, .csv    one table: traces, unless --table names another
    NAME.duckdb           every table, for your own tools
    NAME.jsonl, .pb       OTLP, which `spantrial import` reads back; add .gz to compress
    """
    from spantrial.client import refuse_missing_folder, service
    from spantrial_collector.store.export.files import export

    refuse_missing_folder()
    counts = export(service(), path.expanduser(), file_format, [table.lower() for table in tables], where)
    click.echo(f"Wrote {path}: {', '.join(f'{table} {count:,}' for table, count in counts.items())}.")
