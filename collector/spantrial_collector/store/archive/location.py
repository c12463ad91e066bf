"""The archive's files, in a folder or a bucket: KIND/day=DAY/TIME-WRITER.parquet.

The day is the one on which a file was written, by the collector's clock, so senders' clocks cannot scatter
files. A file appears whole, and only an erasure changes it.
"""

import os
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from spantrial_collector.store.file import sync
from spantrial_evalrules.errors import InvalidInput, Unavailable
from spantrial_evalrules.plaintext import one_line

FORMAT_KEY, FORMATS = b"spantrial.archive.format", (b"1", b"2")
# Format 2 adds three kinds beside spans. A reader that does not know them could not erase from them, so it
# must refuse the spans. Other kinds stay at format 1, which collectors of either version read.
_FORMAT_2_KINDS = ("spans", "index", "traces", "scores")
SUFFIX, PARTIAL = ".parquet", ".partial"
S3 = "s3://"
ROW_GROUP_BYTES = 1 << 20  # the least that a reader of one trace has to read
READS_AT_ONCE = 6
WRITE_TRIES = 5
_WITH_STATISTICS = ["trace_id", "agent_id", "agent_version", "start_time"]

T = TypeVar("T")


class Archive:
    """`address` is a folder or s3://BUCKET/PREFIX. A reader may add ?since=DAY."""

    def __init__(self, address: str) -> None:
        place, _, option = address.partition("?")
        self.since = _since(option) if option else None
        self._is_folder = "://" not in place
        if self._is_folder and place:
            self.location = self._root = Path(place).expanduser().resolve().as_posix()
            self._files = fs.LocalFileSystem()
        elif place.startswith(S3) and (bucket := urlsplit(place).netloc) and "@" not in bucket:
            self.location = place.rstrip("/")
            self._root = self.location.removeprefix(S3)
            self._files = _s3()
        else:
            raise InvalidInput("An archive is a folder or s3://BUCKET/PREFIX, with keys in the environment.")

    def create(self) -> None:
        if self._is_folder:
            with self._reaching():
                Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds prompts

    def sizes(self, kind: str, since: date | None = None, suffix: str = SUFFIX) -> dict[str, int]:
        """The files of one kind, by their paths within the archive."""
        with self._reaching():
            folders = [f"{self._root}/{kind}"]
            if since:
                days = self._files.get_file_info(fs.FileSelector(folders[0], allow_not_found=True))
                folders = [day.path for day in days if not day.is_file and day.base_name >= f"day={since}"]
            return {
                file.path.removeprefix(f"{self._root}/"): file.size
                for folder in folders
                for file in self._files.get_file_info(fs.FileSelector(folder, True, recursive=True))
                if file.is_file and file.path.endswith(suffix)
            }

    def read(self, path: str, columns: list[str] | None = None) -> pa.Table:
        with self._opened(path) as file:
            return file.read(columns)

    def read_with_row_groups(self, path: str, columns: list[str]) -> pa.Table:
        """Each row also has the number of its `row_group`."""
        with self._opened(path) as file:
            sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
            numbers = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
            return file.read(columns, use_threads=False).append_column("row_group", pa.array(numbers))

    def read_traces(
        self,
        path: str,
        trace_ids: pa.Array,
        row_groups: Collection[int],
        rows: int,
        columns: list[str] | None = None,
    ) -> pa.Table:
        """The rows of these traces, of which `row_groups` held `rows` when the file was written."""
        with self._opened(path) as file:
            groups = sorted(number for number in row_groups if number < file.num_row_groups)
            found = _of_traces(file.read_row_groups(groups, columns, use_threads=False), trace_ids)
            # An erasure has rewritten it since.
            return found if len(found) >= rows else _of_traces(file.read(columns), trace_ids)

    def add(self, kind: str, writer: str, rows: pa.Table) -> None:
        """A file of spans gets an index, which is there by the time that the file is."""
        path = f"{kind}/day={datetime.now(UTC):%Y-%m-%d}/{time.time_ns()}-{writer}{SUFFIX}"
        if kind == "spans":
            numbers = np.arange(len(rows), dtype=np.int32) // _row_group_size(rows)
            places = rows.select(["trace_id"]).append_column("row_group", pa.array(numbers))
            index = places.group_by(places.column_names, use_threads=False).aggregate([([], "count_all")])
            self.write(index_of(path), index.rename_columns({"count_all": "rows"}))
        self.write(path, rows)

    def write(self, path: str, rows: pa.Table) -> None:
        """It is durable when this returns."""
        content = pa.BufferOutputStream()
        rows = rows.replace_schema_metadata({FORMAT_KEY: FORMATS[path.startswith(_FORMAT_2_KINDS)]})
        pq.write_table(
            rows,
            content,
            compression="zstd",
            row_group_size=_row_group_size(rows),
            write_statistics=[name for name in _WITH_STATISTICS if name in rows.column_names],
        )
        with self._reaching():
            if self._is_folder:
                _write_in_folder(Path(self._root, path), content.getvalue())
            else:
                with self._files.open_output_stream(f"{self._root}/{path}") as upload:
                    upload.write(content.getvalue())

    def remove(self, path: str) -> None:
        with self._reaching(path), suppress(FileNotFoundError):
            self._files.delete_file(f"{self._root}/{path}")

    @contextmanager
    def _opened(self, path: str) -> Iterator[pq.ParquetFile]:
        with self._reaching(path), self._files.open_input_file(f"{self._root}/{path}") as source:
            file = pq.ParquetFile(source, pre_buffer=not self._is_folder)
            version = (file.metadata.metadata or {}).get(FORMAT_KEY, b"none")
            if version not in FORMATS:
                raise Unavailable(
                    f"{self.location}/{path} has archive format {one_line(version.decode(), 20)} and this "
                    f"spantrial reads up to format {FORMATS[-1].decode()}; upgrade it, or move the file."
                )
            yield file

    @contextmanager
    def _reaching(self, path: str = "") -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            what = f"{path} in the archive" if path else "the archive"
            raise Unavailable(f"Cannot use {what} {self.location}: {one_line(str(error), 400)}") from error


def index_of(spans_path: str) -> str:
    return "index" + spans_path.removeprefix("spans")


def read_each(read: Callable[[T], pa.Table], items: Sequence[T]) -> Iterator[tuple[T, pa.Table]]:
    """In order, a few at a time."""
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        for start in range(0, len(items), READS_AT_ONCE):
            some = items[start : start + READS_AT_ONCE]
            yield from zip(some, pool.map(read, some), strict=True)


def _of_traces(rows: pa.Table, trace_ids: pa.Array) -> pa.Table:
    return rows.filter(pc.is_in(rows["trace_id"], trace_ids))


def _row_group_size(rows: pa.Table) -> int:
    return max(int(len(rows) * ROW_GROUP_BYTES // max(rows.nbytes, 1)), 1)


def _since(option: str) -> date:
    try:
        return date.fromisoformat(option.removeprefix("since="))
    except ValueError:
        raise InvalidInput(f"An archive's one option is ?since=YYYY-MM-DD, not {option!r}.") from None


def _s3() -> fs.FileSystem:
    setting = os.environ.get
    try:
        return fs.S3FileSystem(
            access_key=setting("AWS_ACCESS_KEY_ID"),
            secret_key=setting("AWS_SECRET_ACCESS_KEY"),
            session_token=setting("AWS_SESSION_TOKEN"),
            region=setting("AWS_REGION") or setting("AWS_DEFAULT_REGION"),
            endpoint_override=setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL"),
            connect_timeout=5,
            request_timeout=20,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=2),
            background_writes=False,
            allow_delayed_open=True,  # a small file is then one request
        )
    except ValueError:
        raise InvalidInput("Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither.") from None


def _write_in_folder(path: Path, content: pa.Buffer) -> None:
    day, kind, root = path.parents[:3]
    for folder in kind, day:  # never the root: if that is gone, its disk is not mounted
        folder.mkdir(exist_ok=True)
    # An erasure removes partial files, and cannot tell ours from one that a killed writer left.
    for tries_left in reversed(range(WRITE_TRIES)):
        try:
            _write_whole(path, content)
            break
        except FileNotFoundError:
            if not tries_left:
                raise
    for folder in day, kind, root:
        sync(folder)


def _write_whole(path: Path, content: pa.Buffer) -> None:
    partial = path.with_name(f".{secrets.token_hex(4)}-{path.stem}{PARTIAL}")
    try:
        partial.touch(0o600)  # the folder may have been there before, and open to others
        with partial.open("r+b") as file:
            file.write(content)
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
