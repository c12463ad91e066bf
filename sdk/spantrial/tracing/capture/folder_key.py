"""The key for pseudonyms where the user sets none. Every process with one data folder shares it."""

import contextlib
import os
import tempfile
from pathlib import Path

from spantrial_collector.ingest.pseudonyms import FOLDER_KEY_PREFIX
from spantrial_collector.store.spool import prepare_data_dir

FILE = "hash_key"


def read(data_dir: Path) -> str | None:
    try:
        return (data_dir / FILE).read_text().strip() or None
    except (OSError, UnicodeError):
        return None


def read_or_make(data_dir: Path) -> str | None:
    """None if the folder cannot be written."""
    if key := read(data_dir):
        return key
    with contextlib.suppress(OSError):
        prepare_data_dir(data_dir)
        with tempfile.NamedTemporaryFile("w", dir=data_dir) as new:  # for its owner alone
            new.write(FOLDER_KEY_PREFIX + os.urandom(32).hex())
            new.flush()
            os.fsync(new.fileno())
            os.link(new.name, data_dir / FILE)  # it appears whole, and the first process to try wins
    return read(data_dir)
