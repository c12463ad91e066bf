"""Pruning by age, agent, session or user."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

import pyarrow as pa

from spantrial_collector.ingest.pseudonyms import PSEUDONYM_PREFIX
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.deletion import blank_quotes, delete_chosen, note_former_users
from spantrial_collector.store.file import DAMAGED_SUFFIX, rewrite
from spantrial_collector.store.reserve import RESERVE_BYTES, free_bytes
from spantrial_collector.store.service import Service, operation, read_operation
from spantrial_collector.store.spool import SUFFIX
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput, Unavailable

_COUNTS = "select count(*), coalesce(sum(span_count), 0)::bigint from chosen"
_ARCHIVED = "select coalesce(min(batch), 9223372036854775807) from archives where active"


@dataclass(frozen=True)
class Pruned:
    traces: int
    spans: int
    archives: list[str] = field(default_factory=list)  # which keep their own copies
    scores: int = 0


@dataclass(frozen=True)
class Choice:
    """The traces that meet every condition, and what is named by id."""

    before: str | None = None
    agent: str | None = None
    session: str | None = None
    user: str | None = None
    trace_ids: Sequence[str] = ()
    score_ids: Sequence[str] = ()

    @property
    def erasing(self) -> bool:
        return self.session is not None or self.user is not None


@operation
def prune(
    service: Service,
    before: datetime | None = None,
    agent: str | None = None,
    session: str | None = None,
    user: str | None = None,
    dry_run: bool = False,
) -> Pruned:
    """Remove the traces that meet every condition. With a session or a user, no file keeps their bytes."""
    if before and not before.tzinfo:
        before = before.replace(tzinfo=UTC)
    choice = Choice(before.isoformat() if before else None, agent, session, user)
    if choice == Choice():
        raise InvalidInput("Say what to prune: give an age, an agent, a session or a user.")
    database = service.database
    archives = {row["location"]: row["active"] for row in database.rows("from archives")}
    if choice.erasing and (location := next(filter(archives.get, archives), None)):
        raise InvalidInput(
            f"Their text would live on in the archive; prune with --archive {location}, "
            "which also erases it from this collector and the others."
        )
    if dry_run:
        with database.cursor() as cursor:
            return replace(_choose(cursor, choice), archives=list(archives))
    if choice.erasing:
        service.catch_up()  # an error here must stop us: the spool may hold their text

    with database.write_lock, service.reserve.released() if service.reserve else nullcontext():
        if archives:
            with database.transaction() as cursor:
                cursor.execute("update archive_files set pruned_since = true where not pruned_since")
        pruned, names = delete(service, choice)
        if choice.erasing:  # even if nothing matched: an earlier prune may have stopped before this step
            erase_bytes(service, names)
        elif pruned.traces:
            database.checkpoint()  # which frees the space within the file
            _give_space_back(service)
    return replace(pruned, archives=list(archives))


@read_operation
def count_pseudonyms(service: Service, but_prefix: str | None = None) -> dict[str, int]:
    """How many users, and how many sessions, are known only by what a mask made of their id."""
    counts = (
        f"count(distinct {name}_id) filter ({name}_id like '{PSEUDONYM_PREFIX}%' "
        f"and starts_with({name}_id, $known::varchar) is not true) as {name}"
        for name in ("user", "session")
    )
    return service.database.rows(f"select {', '.join(counts)} from stored_traces", {"known": but_prefix})[0]


def _give_space_back(service: Service) -> None:
    """Shrink the file if the disk is nearly full, and has room for a copy of what is left."""
    free = free_bytes(service.data_dir)
    if (
        free < 2 * RESERVE_BYTES
        and service.database.path.stat().st_size - service.database.unused_bytes() < free
    ):
        with suppress(Unavailable):
            _rewrite(service)


def _rewrite(service: Service) -> None:
    with service.spooling(), service.database.closed("the store is being rewritten by a prune"):
        rewrite(service.database.path)


def choose(service: Service, choice: Choice) -> tuple[pa.Table, list[str]]:
    """The traces, and the ids of the scores that go with them."""
    with service.database.cursor() as cursor:
        _choose(cursor, choice)
        traces = cursor.sql("select trace_id, session_id, span_count from chosen").to_arrow_table()
        return traces, [score_id for (score_id,) in cursor.execute("from chosen_scores").fetchall()]


def delete(service: Service, choice: Choice) -> tuple[Pruned, list[bytes]]:
    """Also returns what `erase_bytes` is to look for."""
    with service.database.write_lock:
        service.writer.commit_waiting()
        service.writer.refresh_traces()
        with service.database.transaction() as cursor:
            pruned = _choose(cursor, choice)
            names = _names(cursor, choice) if choice.erasing else []
            if choice.erasing:
                blank_quotes(cursor, choice.user)
            if pruned.traces or choice.erasing:
                note_former_users(cursor)
                delete_chosen(cursor, choice.user, choice.session)
            for table in ("stored_scores", "score_matches") if pruned.scores else ():
                cursor.execute(f"delete from {table} where score_id in (from chosen_scores)")
            if choice == Choice(choice.before):
                for table in "waiting_logs", "signals":
                    old = f"received_at < ?::timestamptz and batch <= ({_ARCHIVED})"
                    cursor.execute(f"delete from {table} where {old}", [choice.before])
                cursor.execute(
                    sql_file(__file__, "unmatched_scores").format(archived=_ARCHIVED), [choice.before]
                )
        if pruned.traces:
            service.writer.forget()
    return pruned, names


def _choose(cursor: Cursor, choice: Choice) -> Pruned:
    conditions = asdict(choice) | {"trace_ids": list(choice.trace_ids)}
    score_ids = list(conditions.pop("score_ids"))
    cursor.execute(sql_file(__file__, "chosen"), conditions)
    if not choice.erasing:  # the rest waits until the archive has it
        cursor.execute(f"delete from chosen where batch > ({_ARCHIVED})")
    erased = {"session": choice.session, "user": choice.user, "score_ids": score_ids}
    [(scores,)] = cursor.execute(sql_file(__file__, "chosen_scores"), erased).fetchall()
    [(traces, spans)] = cursor.execute(_COUNTS).fetchall()
    return Pruned(traces, spans, scores=scores)


def _names(cursor: Cursor, choice: Choice) -> list[bytes]:
    """The bytes by which an OTLP request would show that it holds what is being erased."""
    senders = "select sender_trace_id from stored_traces semi join chosen using (trace_id)"
    ids = cursor.execute(
        f"select unhex(id) from (select trace_id as id from chosen union {senders}) where id is not null"
    ).fetchall()
    return [name.encode() for name in (choice.user, choice.session) if name] + [i for (i,) in ids]


def erase_bytes(service: Service, names: list[bytes]) -> None:
    unreadable = dict(service.unreadable)
    for path in service.spool.folder.glob("*"):  # files that were cut short or could not be decoded
        try:
            if path.suffix != SUFFIX and any(map(path.read_bytes().__contains__, names)):
                path.unlink()
        except (FileNotFoundError, IsADirectoryError):
            continue
        except OSError as error:
            unreadable[path] = str(error.strerror)
    for path in service.data_dir.glob(f"*{DAMAGED_SUFFIX}"):
        path.unlink()
    try:
        _rewrite(service)
    except Unavailable as error:
        raise Unavailable(
            f"The traces are deleted, but their bytes are still in the file; prune again to finish. {error}"
        ) from error
    for path, why in unreadable.items():
        raise Unavailable(
            f"The stored traces are erased, but {path} may hold more and cannot be read ({why}); "
            "make it readable or remove it, and prune again."
        )
