"""Moves spooled requests into the store."""

import logging
from collections.abc import Container, Iterable
from concurrent.futures import Future
from pathlib import Path

from spantrial_collector.ingest.otlp.decode import decode_traces
from spantrial_collector.store.write.waiting import BYTES_PER_COMMIT, Receipt
from spantrial_collector.store.write.writer import Writer
from spantrial_evalrules.errors import Unavailable

log = logging.getLogger("spantrial")


def ingest_spool(paths: Iterable[Path], writer: Writer, warned_of: Container[Path]) -> dict[Path, str]:
    """A file is removed only once its spans are on disk in the store.

    Returns those that could not be read, and why. They stay, since a later try may succeed.
    """
    unreadable: dict[Path, str] = {}
    taken: dict[Path, Future[Receipt]] = {}
    size = 0
    for path in paths:
        try:
            body = path.read_bytes()
            taken[path] = writer.enqueue(decode_traces(body))
            size += len(body)
        except FileNotFoundError:  # its writer delivered it meanwhile
            continue
        except OSError as error:
            unreadable[path] = error.strerror or str(error)
            if path not in warned_of:
                log.warning("Cannot read %s (%s); its spans are missing until then.", path, unreadable[path])
        except Exception as error:
            _set_aside(path, error)
        if size >= BYTES_PER_COMMIT:
            _commit(writer, taken)
            taken, size = {}, 0
    _commit(writer, taken)
    return unreadable


def _commit(writer: Writer, taken: dict[Path, Future[Receipt]]) -> None:
    writer.commit_waiting()
    for path, receipt in taken.items():
        try:
            receipt.result()
        except Unavailable:
            raise
        except Exception as error:
            _set_aside(path, error)
        else:
            path.unlink(missing_ok=True)


def _set_aside(path: Path, error: Exception) -> None:
    """What is wrong with one file must not hold up those behind it."""
    log.warning("Set aside %s: %s", path.replace(path.with_suffix(".unreadable")), error)
