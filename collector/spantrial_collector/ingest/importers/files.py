"""Reads trace files. The format is detected from the content, not from the file's name."""

import csv
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, AnyStr, TextIO

from spantrial_collector.ingest.importers import inspect_ai, langfuse
from spantrial_collector.ingest.importers.chat import ChatReader
from spantrial_collector.ingest.importers.spans import ImportOptions
from spantrial_collector.ingest.otlp import from_json, from_protobuf, jaeger
from spantrial_collector.ingest.otlp.limits import MAX_DOCUMENT_BYTES
from spantrial_collector.ingest.records import Batch
from spantrial_evalrules.errors import InvalidInput, listing

EXPECTED = (
    'expected OTLP protobuf, OTLP JSON ("resourceSpans", or Tempo\'s "batches"), Jaeger JSON, '
    'a Langfuse export, an inspect-ai log, or chat transcripts ("messages", or --field messages=KEY)'
)
_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_NO_OPTIONS = ImportOptions()
_HEAD_BYTES = 1024
_CONTROL_BYTES = frozenset(range(32)) - frozenset(b"\t\n\r")


def read_file(path: str | os.PathLike[str], options: ImportOptions = _NO_OPTIONS) -> Iterator[Batch]:
    """JSON Lines and length-prefixed protobuf are read a request at a time; other formats are read whole."""
    try:
        documents = _DocumentReader(options)
        with ExitStack() as stack:
            file = stack.enter_context(Path(path).open("rb"))
            if file.peek(2).startswith(_GZIP):
                file = stack.enter_context(io.BufferedReader(gzip.GzipFile(fileobj=file)))
            if file.peek(4).startswith(_ZIP):
                yield from inspect_ai.read_archive(file, options)
            else:
                held = []
                for batch in _read(file, documents):
                    held.append(batch)
                    if not documents.chat.may_hold_ratings:
                        yield from held
                        held.clear()
                yield from held
        documents.chat.check_fields()
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    except UnicodeError:
        raise InvalidInput(f"{path}: It is not valid UTF-8; save it as UTF-8.") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def _read(file: io.BufferedReader, reader: "_DocumentReader") -> Iterator[Batch]:
    head = file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    encoding = json.detect_encoding(head)
    # The OpenTelemetry Collector's file exporter. Checked first: its length prefix looks like UTF-32.
    if head[4:5] == b"\n" and head[0] < ord("\t"):
        while prefix := file.read(4):
            body = file.read(size := int.from_bytes(prefix))
            if len(prefix) < 4 or len(body) < size:
                raise InvalidInput("The file ends in the middle of a request.")
            yield _from_protobuf(body)
    # A protobuf request starts with a newline, and its next byte may be "{", so look further.
    elif _CONTROL_BYTES.isdisjoint(head.decode(encoding, "ignore").encode()):
        yield from _read_text(io.TextIOWrapper(file, encoding, newline=""), reader)
    else:
        yield _from_protobuf(_whole(file.read(MAX_DOCUMENT_BYTES + 1)))


def _whole(content: AnyStr) -> AnyStr:
    if len(content) > MAX_DOCUMENT_BYTES:
        raise InvalidInput(
            f"One document is over {MAX_DOCUMENT_BYTES >> 20} MiB; split it, or use JSON Lines."
        )
    return content


def _from_protobuf(body: bytes) -> Batch:
    """Nothing in a request says whether it holds spans or log records."""
    batches = []
    for read in from_protobuf.read_traces, from_protobuf.read_logs:
        try:
            batches.append(read(body))
        except InvalidInput:
            continue
        if batches[-1].spans or batches[-1].logs or batches[-1].ignored:
            return batches[-1]
    if not batches or not batches[0].rejected:
        raise InvalidInput(f"It is damaged, or in another format; {EXPECTED}.")
    return batches[0]


def _read_text(file: TextIO, reader: "_DocumentReader") -> Iterator[Batch]:
    lines = enumerate(iter(lambda: _whole(file.readline(MAX_DOCUMENT_BYTES + 1)), ""), 1)
    number, first_line = next(((n, line) for n, line in lines if line.strip()), (0, ""))
    if not first_line.lstrip().startswith(("{", "[")):
        yield from _read_csv(first_line, (line for _, line in lines))
        return
    try:
        documents = from_json.parse(first_line)
    except InvalidInput:  # the document goes on
        rest = _whole(file.read(MAX_DOCUMENT_BYTES + 1))
        documents = from_json.parse("\n" * (number - 1) + first_line + rest)
    yield from reader.read(documents)
    damaged, first_fault = 0, ""
    for number, line in lines:
        try:
            yield from reader.read(from_json.parse(line))
        except InvalidInput as error:  # such as a last line that was cut short
            damaged, first_fault = damaged + 1, first_fault or f"line {number}: {error}"
    if damaged:
        raise InvalidInput(
            f"{damaged:,} of its {number:,} lines could not be read; the first is {first_fault}"
        )


def _read_csv(header: str, lines: Iterator[str]) -> Iterator[Batch]:
    """Langfuse's tables are the only CSV that holds traces."""
    if header.lower().startswith("sep="):
        header = next(lines, "")
    delimiter = max(",;\t", key=header.count)
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    try:
        rows = csv.reader(chain([header], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
        names = [name.strip() for name in next(rows, [])]
        if not langfuse.is_langfuse(dict.fromkeys(names)):
            raise InvalidInput(f"{'It is not JSON' if header else 'It is empty'}; {EXPECTED}.")
        for row in filter(any, rows):
            yield langfuse.read(dict(zip_longest(names, row[: len(names)])))
    except csv.Error as error:
        raise InvalidInput(
            f"It is not JSON, and line {rows.line_num} is not valid CSV ({error}); {EXPECTED}."
        ) from None


class _DocumentReader:
    def __init__(self, options: ImportOptions) -> None:
        self._options, self.chat = options, ChatReader(options)

    def read(self, documents: list[Any]) -> Iterator[Batch]:
        for document in documents:
            if (
                isinstance(document, list)
                and document
                and isinstance(document[0], dict)
                and "role" in document[0]
            ):
                document = {"messages": document}
            for record in document if isinstance(document, list) else [document]:
                if not isinstance(record, dict):
                    raise InvalidInput(f"It holds a list of {type(record).__name__} values; {EXPECTED}.")
                if inspect_ai.is_log(record):
                    yield from inspect_ai.read(record, self._options)
                else:
                    yield self._read_record(record)

    def _read_record(self, record: dict[str, Any]) -> Batch:
        request = record
        for wrapper in "trace", "result":  # Tempo's and Jaeger's newer APIs put OTLP inside these
            if isinstance(request.get(wrapper), dict) and request[wrapper].keys() & from_json.TRACE_KEYS:
                request = request[wrapper]
        if not request or request.keys() & from_json.TRACE_KEYS:
            return from_json.read_traces(request)
        if request.keys() & from_json.LOG_KEYS:
            return from_json.read_logs(request)
        if "resourceMetrics" in request:  # a file exporter may write every signal to one file
            return Batch()
        if jaeger.is_jaeger(request):
            return from_json.read_traces(jaeger.as_otlp(request))
        if self.chat.takes(record):
            return self.chat.read(record)
        if langfuse.is_langfuse(record):
            return langfuse.read(record)
        keys = listing(ascii(key[:40]) for key in record)
        raise InvalidInput(f"It holds a JSON object with the keys {keys}; {EXPECTED}.")
