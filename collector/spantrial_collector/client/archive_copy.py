"""Answers from an archive, by way of a local store that holds what questions have needed of it.

Sampling, SQL and runs then work as in any other store.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Concatenate

from spantrial_collector.client.archive_needs import Needs, needs_of
from spantrial_collector.client.connection import Local
from spantrial_collector.store.archive.erasures import Erasure, Erasures, digest, with_traces
from spantrial_collector.store.archive.fetch import fetch_spans
from spantrial_collector.store.archive.ledger import register_store
from spantrial_collector.store.archive.location import Archive
from spantrial_collector.store.archive.reader import Progress, Reader, Selection
from spantrial_collector.store.folder import Folder
from spantrial_collector.store.pruning.operations import Choice, Pruned, choose
from spantrial_collector.store.service import P, R, Service
from spantrial_evalrules.errors import NotFound, Unavailable


class LocalCopy:
    """Apart from the data folder's own store, whose traces would change the sample."""

    def __init__(
        self,
        address: str,
        data_dir: Path,
        progress_bar: Callable[[], AbstractContextManager[Progress]] = lambda: nullcontext(lambda _: None),
    ) -> None:
        self._archive, self._progress_bar = Archive(address), progress_bar
        Folder(data_dir)  # makes it private
        name = hashlib.sha256(self._archive.location.encode()).hexdigest()[:12]
        self._store = Local(data_dir / "archives" / name)
        self._erasures_applied = False

    def call(self, op: Callable[Concatenate[Service, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self.hold() as held:
            return held.call(op, *args, **kwargs)

    @contextmanager
    def hold(self) -> Iterator["OpenCopy"]:
        with self._service() as service:
            if not self._erasures_applied:
                erasures = Erasures(self._archive)
                erasures.refresh()
                erasures.apply(service)
                self._erasures_applied = True
            yield OpenCopy(service, partial(self._provide, service))

    def erase(self, choice: Choice, dry_run: bool) -> Pruned:
        """Erase a user or a session from the archive's files and this copy. Other stores follow."""
        archive = Archive(self._archive.location)  # every day of it
        now = datetime.now(UTC).isoformat()
        with self._service() as service, self._progress_bar() as progress:
            with service.database.transaction() as cursor:  # what was pruned here is still there
                if cursor.execute("delete from archive_files where pruned_since").fetchall() != [(0,)]:
                    cursor.execute("delete from archive_spans where fetched")
            reader = Reader(service, archive, progress)
            reader.update(Selection())
            traces, scores = choose(service, choice)
            if not dry_run:
                writer = register_store(service.database, archive.location).writer
                asked = Erasure(
                    choice.before or now, choice.agent, digest(choice.session), digest(choice.user), [], []
                )
                reader.erasures.add(writer, with_traces(service, asked, traces, scores))
                reader.erasures.apply(service, writer)
            return Pruned(len(traces), sum(traces["span_count"].to_pylist()), scores=len(scores))

    def _provide(self, service: Service, needs: Needs) -> None:
        if needs.traces:
            with self._progress_bar() as progress:
                Reader(service, self._archive, progress).update(needs.traces)
        if needs.spans_of:
            fetch_spans(service, needs.spans_of)

    @contextmanager
    def _service(self) -> Iterator[Service]:
        with self._store.hold() as held:
            if not isinstance(held, Service):
                raise Unavailable(
                    f"A collector has the local copy of {self._archive.location}; stop it first."
                )
            yield held


class OpenCopy:
    def __init__(self, service: Service, provide: Callable[[Needs], None]) -> None:
        self._service, self._provide = service, provide

    def hold(self) -> AbstractContextManager["OpenCopy"]:
        return nullcontext(self)

    def call(self, op: Callable[Concatenate[Service, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        needs = needs_of(self._service, op, *args, **kwargs)
        while True:
            try:
                self._provide(needs)
                return self._service.call(op, *args, **kwargs)
            except NotFound:
                # For a scope that matches nothing, the message lists what does exist.
                if not (narrow := needs.traces) or narrow == Selection() or self._has_any(narrow):
                    raise
                is_agent_alone = narrow == Selection(narrow.agents)
                needs = Needs(Selection() if is_agent_alone else Selection(narrow.agents))

    def _has_any(self, selection: Selection) -> bool:
        return bool(
            self._service.database.rows(
                "select 1 from stored_traces where ($1::varchar[] is null or list_contains($1, agent_id)) "
                "and ($2::varchar[] is null or list_contains($2, agent_version)) limit 1",
                [selection.agents, selection.versions],
            )
        )
