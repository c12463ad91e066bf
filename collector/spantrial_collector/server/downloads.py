"""Rows as CSV or JSON over HTTP.

Neither format can say that it ends early, so all of the text is written before any of it is sent.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import pyarrow as pa
from starlette.responses import Response, StreamingResponse

from spantrial_collector.store.export.tabular import WRITERS
from spantrial_collector.store.reserve import free_bytes
from spantrial_evalrules.errors import InvalidInput, Unavailable

MEDIA_TYPES = {"csv": "text/csv", "json": "application/json"}
MAX_BYTES = 1 << 30
IN_MEMORY_BYTES = 4 << 20
CHUNK_BYTES = 1 << 20
_ADVICE = "select less, or use `spantrial sql` or `spantrial export`, which stream"


def rows_response(reader: pa.RecordBatchReader, kind: str, data_dir: Path) -> Response:
    """Large text waits in a file with no name, in the data folder, since it holds prompts."""
    with closing(reader), ExitStack() as on_failure:
        file = on_failure.enter_context(SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(data_dir)))
        for text in WRITERS[kind](reader):
            size = file.tell() + len(chunk := text.encode())
            if size > MAX_BYTES:
                raise InvalidInput(f"The result is over {MAX_BYTES >> 30} GiB as {kind.upper()}; {_ADVICE}.")
            if size > IN_MEMORY_BYTES and size > free_bytes(data_dir):  # the other half is left for spans
                raise Unavailable(f"The collector's disk has no room for this result; {_ADVICE}.")
            file.write(chunk)
        on_failure.pop_all()
    length = {"content-length": str(file.tell())}
    return StreamingResponse(_chunks(file), headers=length, media_type=MEDIA_TYPES[kind])


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
