"""Writes an export. It appears whole or not at all, and never replaces a file."""

import gzip
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from spantrial_collector.ingest.otlp.encode import encode_traces, encode_traces_json
from spantrial_collector.store.export.operations import TABLES, check_table, export_spans, export_table
from spantrial_collector.store.export.tabular import as_csv
from spantrial_collector.store.file import connect, first_line
from spantrial_collector.store.rows import raw_spans
from spantrial_collector.store.service import Client
from spantrial_evalrules.errors import InvalidInput, Unavailable, listing

_PROTOBUF_SUFFIXES = (".pb", ".binpb", ".otlp")
FORMAT_OF_SUFFIX = {
    ".parquet": "parquet",
    ".csv": "csv",
    **dict.fromkeys([".duckdb", ".db"], "duckdb"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json", *_PROTOBUF_SUFFIXES], "otlp"),
}
REQUEST_BYTES = 2 << 20  # under the 4 MiB that other OTLP servers take by default
ROW_GROUP_BYTES = 64 << 20


class _Export:
    def __init__(self, client: Client, where: str | None) -> None:
        self._client, self._where = client, where
        self.counts: dict[str, int] = {}

    def rows(self, table: str) -> pa.RecordBatchReader:
        return self._counted(table, self._client.call(export_table, table, self._where))

    def sent_spans(self) -> pa.RecordBatchReader:
        return self._counted("spans", self._client.call(export_spans, self._where))

    def _counted(self, table: str, reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
        def batches() -> Iterator[pa.RecordBatch]:
            with closing(reader):
                for batch in reader:
                    self.counts[table] += len(batch)
                    yield batch

        self.counts[table] = 0
        return pa.RecordBatchReader.from_batches(reader.schema, batches())


def export(
    client: Client, path: Path, file_format: str | None, tables: Sequence[str], where: str | None
) -> dict[str, int]:
    """Returns the rows written of each table. Parquet and CSV fill a folder, unless `path` names one file."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    file_format = _format(path, suffix, file_format)
    tables = list(dict.fromkeys(tables))
    for table in tables:
        check_table(table)
    if file_format == "otlp" and tables not in ([], ["spans"]):
        raise InvalidInput("OTLP holds only spans; leave out --table, or choose Parquet, CSV or DuckDB.")
    is_folder = file_format in _TABLE_WRITERS and FORMAT_OF_SUFFIX.get(suffix) != file_format
    if is_folder:
        targets = {path / f"{table}.{file_format}": table for table in tables or TABLES}
    elif file_format in _TABLE_WRITERS and len(tables) > 1:
        raise InvalidInput(f"A {suffix} file holds one table; give one --table, or a folder.")
    else:
        targets = {path: tables[0] if tables else "traces"}
    for target in filter(Path.exists, targets):
        raise InvalidInput(f"{target} exists already; remove it, or choose another path.")

    folder = path if is_folder else path.parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as staging, client.hold() as held:
        source = _Export(held, where)
        for target, table in targets.items():
            staged = Path(staging, target.name)
            if file_format == "otlp":
                _write_otlp(source.sent_spans(), staged, suffix in _PROTOBUF_SUFFIXES)
            elif file_format == "duckdb":
                _write_duckdb(source, tables or TABLES, staged)
            else:
                _TABLE_WRITERS[file_format](source.rows(table), staged)
        for target in targets:
            Path(staging, target.name).chmod(0o600)  # it holds prompts
            Path(staging, target.name).replace(target)
    return source.counts


def _format(path: Path, suffix: str, asked: str | None) -> str:
    found = asked or FORMAT_OF_SUFFIX.get(suffix) or ("parquet" if path.is_dir() or not suffix else None)
    if found is None:
        raise InvalidInput(
            f"Cannot tell the format of {path}; give --format, a folder, "
            f"or a name that ends in one of {listing(FORMAT_OF_SUFFIX)}."
        )
    if _is_gzip(path) and found != "otlp":
        raise InvalidInput(f"Only an OTLP export is written with gzip; leave .gz off {path}.")
    return found


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _tables(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    pending: list[pa.RecordBatch] = []
    size = 0
    for batch in reader:
        pending.append(batch)
        if (size := size + batch.nbytes) >= ROW_GROUP_BYTES:
            yield pa.Table.from_batches(pending)
            pending, size = [], 0
    if pending:
        yield pa.Table.from_batches(pending)


def _write_parquet(reader: pa.RecordBatchReader, path: Path) -> None:
    with pq.ParquetWriter(path, reader.schema, compression="zstd") as writer:
        for table in _tables(reader):
            writer.write_table(table)


def _write_csv(reader: pa.RecordBatchReader, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(as_csv(reader))


_TABLE_WRITERS: dict[str, Callable[[pa.RecordBatchReader, Path], None]] = {
    "parquet": _write_parquet,
    "csv": _write_csv,
}


def _write_duckdb(source: _Export, tables: Iterable[str], path: Path) -> None:
    try:
        with connect(path, config={"memory_limit": "1GB"}) as connection:
            for table in tables:
                reader = source.rows(table)
                connection.from_arrow(reader.schema.empty_table()).create(table)
                for rows in _tables(reader):
                    connection.from_arrow(rows).insert_into(table)
            connection.checkpoint()
    except duckdb.OperationalError as error:
        raise Unavailable(f"Cannot write {path.name}: {first_line(error)}") from error


def _write_otlp(reader: pa.RecordBatchReader, path: Path, protobuf: bool) -> None:
    """A request a line, or each after its length, as the OpenTelemetry Collector's file exporter writes."""
    with gzip.open(path, "wb", compresslevel=3) if _is_gzip(path) else path.open("wb") as file:
        for batch in reader:
            step = max(len(batch) * REQUEST_BYTES // max(batch.nbytes, 1), 1)
            for start in range(0, len(batch), step):
                spans = raw_spans(batch.slice(start, step))
                if protobuf:
                    request = encode_traces(spans)
                    file.write(len(request).to_bytes(4) + request)
                else:
                    file.write(encode_traces_json(spans) + b"\n")
