"""Backing a store up while it is in use, restoring it, and going on after damage."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from spantrial_collector.store.commit_marker import CommitMarker
from spantrial_collector.store.database import Database
from spantrial_collector.store.file import (
    DAMAGED_SUFFIX,
    FILE_NAME,
    Damaged,
    connect,
    first_line,
    log_of,
    place_for_copy,
    prepare_scratch,
    sync,
)
from spantrial_collector.store.folder import Folder
from spantrial_collector.store.service import Client, Service, operation
from spantrial_evalrules.errors import InvalidInput, NotFound, Unavailable

CHUNK_BYTES = 4 << 20
_SCHEMA = pa.schema({"bytes": pa.binary()})


@operation
def backup(service: Service) -> pa.RecordBatchReader:
    """The bytes of a DuckDB file that holds the whole store as it was at one moment.

    It holds the addresses of webhooks, so a read key is refused it.
    """
    service.catch_up()  # an error here must stop us: the spool is part of the store
    try:
        with place_for_copy(service.database.path) as copy:
            with service.spooling():
                service.database.copy_to(copy)
            Database(copy.parent).close()  # which moves the log into the file
            if log_of(copy).exists():
                raise OSError(0, "its write-ahead log could not be taken in")
            # Under no name, it goes when the reader does, however the reading ends.
            file = copy.open("rb")
    except OSError as error:
        raise Unavailable(
            f"Cannot copy the store within {service.data_dir}, which needs room for it: {error.strerror}."
        ) from error

    def chunks() -> Iterator[pa.RecordBatch]:
        with file:
            while chunk := file.read(CHUNK_BYTES):
                yield pa.record_batch([[chunk]], schema=_SCHEMA)

    return pa.RecordBatchReader.from_batches(_SCHEMA, chunks())


def write_backup(client: Client, path: Path) -> None:
    """It appears whole or not at all, and never replaces a file."""
    if path.exists():
        raise InvalidInput(f"{path} exists already; remove it, or choose another path.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=path.parent) as staging, client.hold() as held:
        staged = Path(staging, path.name)
        staged.touch(0o600)
        with staged.open("wb") as file, closing(held.call(backup)) as reader:
            file.writelines(chunk[0][0].as_buffer() for chunk in reader)
        sync(staged)
        staged.replace(path)
    sync(path.parent)


def restore(source: Path, data_dir: Path) -> int:
    """Make `source` the store of a folder that has none. Returns its number of traces."""
    with source.open("rb") as file:
        if not file.read(12).endswith(b"DUCK"):  # as every DuckDB file starts
            raise _not_a_backup(source)
    with _alone(data_dir) as path:
        if path.exists() or log_of(path).exists():
            raise InvalidInput(f"{data_dir} has a store already; move it away, or choose another --data-dir.")
        prepare_scratch(path)
        with place_for_copy(path) as copy:
            shutil.copyfile(source, copy)
            traces = _checked_traces(copy, source)
            sync(copy)
            CommitMarker(path).remove()
            copy.replace(path)
        sync(data_dir)
    return traces


def recover(data_dir: Path) -> tuple[list[str], int]:
    """Accept the loss of what a damaged log held. Returns what was wrong, and the traces that are left."""
    if not (data_dir / FILE_NAME).exists() and not CommitMarker(data_dir / FILE_NAME).read():
        raise NotFound(f"There is no store in {data_dir}.")
    causes: list[str] = []
    with _alone(data_dir) as path:
        while True:
            try:
                return causes, _count_traces(data_dir)
            except Damaged as damage:
                if damage.cause in causes:
                    raise
                causes.append(damage.cause)
                if damage.readable_bytes is None:
                    CommitMarker(path).remove()
                else:
                    _cut_log(log_of(path), damage.readable_bytes)


def _cut_log(log: Path, size: int) -> None:
    kept = log.with_name(f"{log.name}.{log.stat().st_size}{DAMAGED_SUFFIX}")
    kept.touch(0o600)
    shutil.copyfile(log, kept)
    os.truncate(log, size)


def _checked_traces(copy: Path, source: Path) -> int:
    try:
        with connect(copy, read_only=True) as connection:
            connection.execute("from store_format")
        return _count_traces(copy.parent)
    except duckdb.CatalogException:
        raise _not_a_backup(source) from None
    except duckdb.Error as error:
        raise InvalidInput(f"{source} is damaged or cut short: {first_line(error)}") from None


def _count_traces(data_dir: Path) -> int:
    with closing(Database(data_dir)) as database:
        return int(database.rows("select count(*) as traces from stored_traces")[0]["traces"])


def _not_a_backup(source: Path) -> InvalidInput:
    return InvalidInput(
        f"{source} was not made by `spantrial backup`; `spantrial import` reads OTLP exports."
    )


@contextmanager
def _alone(data_dir: Path) -> Iterator[Path]:
    folder = Folder(data_dir)
    if not folder.try_lock():
        raise Unavailable(f"A collector or a command is using {data_dir}; stop it first.")
    try:
        yield data_dir / FILE_NAME
    finally:
        folder.unlock()
