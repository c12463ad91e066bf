"""Erasing a user or a session from the archive, and from every store that writes or reads it.

An erasure is a file of trace ids and digests, with no text. It is never removed: each store applies it
at its next refresh, and nothing that it names is written or read again.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.store.archive.ledger import mark_read, unread_files
from spantrial_collector.store.archive.location import PARTIAL, SUFFIX, Archive
from spantrial_collector.store.pruning.operations import Choice, choose, delete, erase_bytes
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file

KIND = "erasures"
# The columns that say whose a row is.
_KEYS_OF_KIND = {
    "spans": ["trace_id", "span_id"],
    "logs": ["trace_id", "span_id"],
    "index": ["trace_id"],
    "traces": ["trace_id", "sender_trace_id"],
    "signals": ["session_id"],
    "scores": ["score_id", "trace_id", "session_id", "user_id", "time"],
}
_TRACE_ID_LENGTH = 32


@dataclass(frozen=True)
class Erasure:
    """The conditions find the traces that a collector had not archived yet."""

    before: str
    agent: str | None
    session_digest: str | None
    user_digest: str | None
    trace_ids: list[str]
    session_digests: list[str]  # of those traces
    # Of runs that share an OTLP trace with others: for each span, the sender's trace id and then its own.
    span_keys: list[str] = field(default_factory=list)
    score_ids: list[str] = field(default_factory=list)


_SCHEMA = pa.schema(
    dict.fromkeys(["before", "agent", "session_digest", "user_digest"], pa.string())
    | dict.fromkeys(["trace_ids", "session_digests", "span_keys", "score_ids"], pa.list_(pa.string()))
)


def digest(name: str | None) -> str | None:
    return None if name is None else hashlib.sha256(name.encode()).hexdigest()


class Erasures:
    """Those that an archive held at the last `refresh`."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._by_path: dict[str, Erasure] = {}
        self._trace_ids: set[str] = set()
        self._sessions: set[str] = set()
        self._span_keys: set[str] = set()
        self._score_ids: set[str] = set()

    def refresh(self) -> bool:
        """Whether there are new ones."""
        new = self._archive.sizes(KIND).keys() - self._by_path.keys()
        for path in new:
            erasure = self._by_path[path] = Erasure(**self._archive.read(path).to_pylist()[0])
            self._trace_ids.update(erasure.trace_ids)
            self._sessions.update(erasure.session_digests)
            self._span_keys.update(erasure.span_keys)
            self._score_ids.update(erasure.score_ids)
        return bool(new)

    @property
    def partly_erased(self) -> set[str]:
        """The ids of OTLP traces of which some runs are erased. All their rows of `traces` are gone."""
        return {key[:_TRACE_ID_LENGTH] for key in self._span_keys}

    def without_erased(self, kind: str, rows: pa.Table) -> pa.Table:
        if not self._by_path or not rows or kind not in _KEYS_OF_KIND:
            return rows
        keys = _KEYS_OF_KIND[kind]
        ids = self._trace_ids | (self.partly_erased if kind in ("traces", "scores") else set())
        erased = [_where(rows[key], ids.__contains__) for key in keys if key.endswith("trace_id")]
        if "session_id" in keys:
            erased.append(_where(rows["session_id"], lambda name: digest(name) in self._sessions))
        if "span_id" in keys and self._span_keys:
            erased.append(pa.array([key in self._span_keys for key in _span_keys(rows)], pa.bool_()))
        if "score_id" in keys:
            erased.append(_where(rows["score_id"], self._score_ids.__contains__))
        if "user_id" in keys:
            users = {each.user_digest for each in self._by_path.values()}
            for user in filter(
                lambda name: name and digest(name) in users, rows["user_id"].unique().to_pylist()
            ):
                until = max(e.before for e in self._by_path.values() if e.user_digest == digest(user))
                theirs = pc.equal(rows["user_id"], user).fill_null(False)
                erased.append(pc.and_(theirs, pc.less(rows["time"], datetime.fromisoformat(until))))
        return rows.filter(pc.invert(reduce(pc.or_, erased)))

    def _publish(self, service: Service, writer: str, erasure: Erasure) -> None:
        """Add the erasure, if this store has traces or scores that meet it and that no erasure names yet."""
        found = with_traces(
            service,
            erasure,
            *choose(service, _choice(service, replace(erasure, trace_ids=[], span_keys=[], score_ids=[]))),
        )
        if not (
            self._trace_ids.issuperset(found.trace_ids)
            and self._span_keys.issuperset(found.span_keys)
            and self._score_ids.issuperset(found.score_ids)
        ):
            self.add(writer, found)

    def reopen(self, service: Service, rows: pa.Table) -> None:
        """Have the store apply again the erasures that name any of these spans or log records."""
        back = {*rows["trace_id"].to_pylist(), *_span_keys(rows)}
        paths = [
            path
            for path, each in self._by_path.items()
            if not back.isdisjoint([*each.trace_ids, *each.span_keys])
        ]
        with service.database.transaction() as cursor:
            cursor.execute("delete from archive_files where list_contains(?, path)", [paths])

    def add(self, writer: str, erasure: Erasure) -> None:
        self._archive.add(KIND, writer, pa.Table.from_pylist([asdict(erasure)], _SCHEMA))
        self.refresh()

    def apply(self, service: Service, writer: str | None = None) -> None:
        """Erase from the store. With a `writer` id, erase from the archive's files too."""
        if not (due := unread_files(service.database, self._by_path)):
            return
        service.catch_up()
        if writer:
            for path in due:  # only this store may know that a trace, partly held elsewhere, is the user's
                self._publish(service, writer, self._by_path[path])
            due = unread_files(service.database, self._by_path)
        names = [name for path in due for name in delete(service, _choice(service, self._by_path[path]))[1]]
        erase_bytes(service, names)
        if writer:
            # The erasure's author rewrites every file. Other writers rewrite only their own.
            self._scrub("" if any(path.endswith(writer + SUFFIX) for path in due) else writer)
        mark_read(service.database, due)

    def _scrub(self, writer: str) -> None:
        archive = self._archive
        for kind, columns in _KEYS_OF_KIND.items():
            for path in archive.sizes(kind, suffix=writer + PARTIAL):
                archive.remove(path)
            for path in archive.sizes(kind, suffix=writer + SUFFIX):
                keys = archive.read(path, columns)
                again = len(self.without_erased(kind, keys)) < len(keys)
                while again:
                    archive.write(path, self.without_erased(kind, archive.read(path)))
                    again = self.refresh()  # this write may have undone a newer erasure's


def _where(column: pa.ChunkedArray, is_erased: Callable[[str], bool]) -> pa.ChunkedArray:
    gone = list(filter(is_erased, column.drop_null().unique().to_pylist()))
    return pc.is_in(column, pa.array(gone, column.type))


def _span_keys(rows: pa.Table) -> list[str]:
    return [a + b for a, b in zip(rows["trace_id"].to_pylist(), rows["span_id"].to_pylist(), strict=True)]


def with_traces(service: Service, erasure: Erasure, traces: pa.Table, score_ids: list[str]) -> Erasure:
    """The archive has senders' trace ids, so a run that shares its id with others is named span by span."""
    shared = service.database.read(
        "select sender_trace_id || span_id as key, sender_trace_id from stored_spans "
        "semi join given using (trace_id) where sender_trace_id is not null",
        given=traces,
    )
    whole = set(traces["trace_id"].to_pylist()) - set(shared["sender_trace_id"].to_pylist())
    sessions: Sequence[str] = traces["session_id"].drop_null().unique().to_pylist()
    digests = [str(digest(session)) for session in sessions]
    return replace(
        erasure,
        trace_ids=sorted(whole),
        session_digests=digests,
        span_keys=shared["key"].to_pylist(),
        score_ids=score_ids,
    )


def _choice(service: Service, erasure: Erasure) -> Choice:
    def name(column: str, wanted: str | None) -> str | None:
        """The stored name with this digest. If there is none, the digest itself, which matches nothing."""
        tables = "stored_traces", "stored_scores", "former_users"
        names = " union ".join(f"select {column} as name from {table}" for table in tables)
        sql = f"from ({names}) where sha256(name) = ?"
        return wanted and next((row["name"] for row in service.database.rows(sql, [wanted])), wanted)

    session, user = name("session_id", erasure.session_digest), name("user_id", erasure.user_digest)
    runs = []
    if erasure.span_keys or erasure.trace_ids:
        given = pa.table({"key": pa.array([*erasure.span_keys, *erasure.trace_ids], pa.string())})
        runs = service.database.read(sql_file(__file__, "erased_runs"), given=given)["trace_id"].to_pylist()
    return Choice(
        erasure.before, erasure.agent, session, user, [*erasure.trace_ids, *runs], erasure.score_ids
    )
