"""The service, for this process's target."""

import sys
from functools import partial

from spantrial import target
from spantrial.progress import progress_bar
from spantrial_collector.client.connection import connect
from spantrial_collector.store.service import Client
from spantrial_evalrules.errors import InvalidInput, NotFound


def service() -> Client:
    """Flushes first, so that a question sees every span that this process has ended."""
    _flush()
    endpoint, data_dir, api_key, archive, headers = target.current()
    if not archive:
        return connect(endpoint, data_dir, api_key or target.key_from("SPANTRIAL_READ_KEY"), dict(headers))
    from spantrial_collector.client.archive_copy import LocalCopy

    return LocalCopy(archive, data_dir, partial(progress_bar, "Reading the archive", 1))


def refuse_archive(what: str) -> None:
    if target.current().archive:
        raise InvalidInput(
            f"Only collectors write to an archive; {what} without SPANTRIAL_ARCHIVE or --archive."
        )


def refuse_missing_folder() -> None:
    """For work that would seem to succeed on a new, empty store in the wrong folder."""
    _flush()  # which may make the folder
    chosen = target.current()
    if not (chosen.endpoint or chosen.archive or chosen.data_dir.exists()):
        raise NotFound(
            f"There is no data folder {chosen.data_dir}; run this where the agent ran, "
            "or name the place with --data-dir or --endpoint."
        )


def _flush() -> None:
    if tracing := sys.modules.get("spantrial.tracing"):
        tracing.flush()
