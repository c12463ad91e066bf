"""Opening the DuckDB file: its settings, its format version, and copying it afresh."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from spantrial_collector.store import large_spans
from spantrial_collector.store.commit_marker import CommitMarker
from spantrial_collector.store.resources import store_memory
from spantrial_evalrules.errors import Unavailable

FORMAT_VERSION = 2  # format 1 is schema/, and format 2 adds the files in migrations/
FILE_NAME = "spantrial.duckdb"
DAMAGED_SUFFIX = ".damaged"  # of a write-ahead log that was set aside
SCRATCH = "tmp"  # the folder for what DuckDB spills, and for copies that are being made
SPILL_LIMIT = "20GB"
# A checkpoint rewrites the last row group, and fetching one trace reads one, so they are kept small.
ROW_GROUP_SIZE = 8_192
# Long enough that few row groups are written twice, short enough that replaying the log is quick.
CHECKPOINT_BYTES = 96 << 20

_COPY_PREFIX = "copy-"
_DAMAGED_AT = re.compile(r"byte position (\d+)")

Cursor = duckdb.DuckDBPyConnection


class Damaged(Unavailable):
    """Commits are missing from the write-ahead log, or it cannot be read past `readable_bytes`."""

    def __init__(self, path: Path, cause: str, readable_bytes: int | None = None) -> None:
        super().__init__(
            f"The store in {path.parent} is damaged: {cause}. If it is a copy, make it again with "
            "`spantrial backup`. Otherwise restore a backup, or run "
            f"`spantrial recover --data-dir {path.parent}` to go on with what can be read."
        )
        self.cause, self.readable_bytes = cause, readable_bytes


def quoted(text: object) -> str:
    """A SQL string literal, for the statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def connect(path: Path | str = ":memory:", **options: Any) -> Cursor:
    """In a notebook or under `python -c`, DuckDB would draw its progress bar in the program's output."""
    return duckdb.connect(path, **options).execute("set enable_progress_bar = false")


def open_store(path: Path) -> Cursor:
    connection = _instance(path)
    try:
        _attach(connection, path, "store")
        keep_private(path)
        connection.execute("use store; set global TimeZone = 'UTC'")
        _check_commits(connection, path)
        _migrate(connection, path)
        # These hold for the whole instance, so users' SQL cannot reach files or settings by any route.
        connection.execute("set enable_external_access = false; set lock_configuration = true")
    except BaseException as error:
        connection.close()
        if isinstance(error, duckdb.Error) and "replaying WAL" in str(error) and "No space" not in str(error):
            place = _DAMAGED_AT.search(str(error))
            cause = first_line(error).rpartition('": ')[2]
            readable = int(place[1]) if place else 0
            raise Damaged(path, f"its write-ahead log cannot be read ({cause})", readable) from error
        if isinstance(error, duckdb.Error | OSError):
            raise Unavailable(f"Cannot open {path}: {first_line(error)}") from error
        raise
    return connection


def rewrite(path: Path) -> None:
    """Replace the closed file by a copy of its rows. A deleted row's bytes stay in a file until then."""
    try:
        with place_for_copy(path) as copy:
            _copy_rows(path, copy)
            copy.chmod(0o600)
            copy.replace(path)
        sync(path.parent)
    except (duckdb.Error, OSError) as error:
        raise Unavailable(f"Cannot rewrite {path}: {first_line(error)}") from error


def _copy_rows(path: Path, copy: Path) -> None:
    with _instance(path) as connection:
        _attach(connection, path, "store")
        large = large_spans.LargeSpans(connection)
        connection.execute("checkpoint store")  # so that no log outlives the file that it belongs to
        _attach(connection, copy, "fresh")
        connection.execute("copy from database store to fresh (schema); use store")
        tables = "select table_name from duckdb_tables() where database_name = 'store'"
        for (table,) in connection.execute(tables).fetchall():
            for part in large.parts(connection, table):
                connection.execute(f"insert into fresh.{table} from store.{table} where {part}")
                if large.many:
                    connection.execute("checkpoint fresh")
        connection.execute("checkpoint fresh")


def log_of(path: Path) -> Path:
    return path.with_name(path.name + ".wal")


def keep_private(path: Path) -> None:
    """DuckDB makes its files as the umask says, and the folder may have been there before, open to others."""
    with suppress(OSError):  # they are another user's, or the disk is full or has no modes
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
        log_of(path).touch(0o600)  # before DuckDB, which removes it at each checkpoint, makes it again
        if log_of(path).stat().st_mode & 0o077:
            log_of(path).chmod(0o600)


@contextmanager
def place_for_copy(path: Path) -> Iterator[Path]:
    """A path on the store's disk that only its owner can reach. What is there goes at the block's end."""
    with tempfile.TemporaryDirectory(prefix=_COPY_PREFIX, dir=path.with_name(SCRATCH)) as folder:
        yield Path(folder, path.name)


def prepare_scratch(path: Path) -> None:
    """Also removes what a process that was killed left there, which holds text."""
    scratch = path.with_name(SCRATCH)
    with suppress(OSError):  # on a full disk, reading goes on without it
        scratch.mkdir(mode=0o700, exist_ok=True)
        scratch.chmod(0o700)
    for left in (*scratch.glob("duckdb_temp_*"), *path.parent.glob(f"{path.stem}.copy*")):
        left.unlink()
    for left in scratch.glob(f"{_COPY_PREFIX}*"):
        shutil.rmtree(left)


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, durable."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _check_commits(connection: Cursor, path: Path) -> None:
    [(stored,)] = connection.execute(
        "select coalesce(max(greatest(last_value, start_value - 1)), 0) from duckdb_sequences() "
        "where sequence_name = 'commit_numbers'"
    ).fetchall()
    if (lost := CommitMarker(path).read() - stored) > 0:
        connection.execute("pragma disable_checkpoint_on_shutdown")  # so that the whole log can be put back
        raise Damaged(
            path, f"its last {lost:,} commits are missing, as when {log_of(path).name} is cut short"
        )


def _instance(path: Path) -> Cursor:
    return connect(
        config={
            "memory_limit": f"{store_memory()}B",
            "checkpoint_threshold": f"{CHECKPOINT_BYTES}B",
            "temp_directory": str(path.with_name(SCRATCH)),
            "max_temp_directory_size": SPILL_LIMIT,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "show_behavior": "table",  # else SHOW also reads settings
            "allowed_configs": ["operator_memory_limit", *large_spans.SETTINGS],
        }
    )


def _attach(connection: Cursor, path: Path, name: str) -> None:
    connection.execute(f"attach {quoted(path)} as {name} (type duckdb, row_group_size {ROW_GROUP_SIZE})")


def _migrate(connection: Cursor, path: Path) -> None:
    """A new store starts at format 1 too, so that every store has been through the same statements."""
    try:
        [(version,)] = connection.execute("select version from store_format").fetchall()
    except duckdb.CatalogException:
        _transact(
            connection, *_scripts("schema").values(), "create table store_format as select 1 as version"
        )
        version = 1
    if version == 1:
        version = FORMAT_VERSION
        _transact(
            connection,
            "create table store_migrations (name varchar not null)",
            f"update store_format set version = {version}",
        )
    migrations = _scripts("migrations")
    applied = {name for (name,) in connection.execute("from store_migrations").fetchall()}
    if version != FORMAT_VERSION or applied - migrations.keys():
        raise Unavailable(
            f"{path} has format {version}, as a later spantrial wrote it; upgrade spantrial to open it."
        )
    for name, script in migrations.items():
        if name not in applied:
            _transact(connection, script, f"insert into store_migrations values ({quoted(name)})")


def _scripts(folder: str) -> dict[str, str]:
    files = sorted(Path(__file__).with_name(folder).glob("*.sql"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


def _transact(connection: Cursor, *scripts: str) -> None:
    connection.begin()
    for script in scripts:
        connection.execute(script)
    connection.commit()
