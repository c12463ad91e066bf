"""What a worker reads from the store and writes back, a page of a run at a time."""

from collections import Counter
from dataclasses import fields

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.evaluation.runs.models import VerdictRow
from spantrial_collector.store import rows
from spantrial_collector.store.archive.fetch import fetch_spans, unfetched
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.oversized import telling_spans, trace_limit
from spantrial_collector.store.service import Service, operation, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.trace import Trace
from spantrial_evalrules.verdict import Verdict

# Memory follows the page, not the run.
PAGE_TRACES = 10_000
PAGE_BYTES = 48 << 20
TRACE_LIMITS_A_CONVERSATION = 4

TRACE_COLUMNS = [
    field.name
    for field in fields(Trace)
    if field.name not in ("scores", "load_spans", "conversation", "turn")
]
VERDICT_SCHEMA = pa.schema(
    {
        "position": pa.int32(),
        "rule": pa.int16(),
        "status": pa.int8(),
        "passed": pa.bool_(),
        "score": pa.float64(),
        "reason": pa.string(),
        "metrics": pa.map_(pa.string(), pa.float64()),
        "source": pa.int64(),
    }
)
_SELECTED = ", ".join(f"t.{column}" for column in TRACE_COLUMNS)
_SELECTED += ", if(t.score_batch is null, null, epoch(t.received_at)) as received"  # if it has scores
_CONVERSATION = ["conversation_key", "turns", "session_id", "agent_id", "agent_version", "purpose"]


@read_operation
def read_page(service: Service, run: int, start: int) -> pa.Table:
    """Whole conversations from position `start` on, turns in order; empty at the run's end.

    `done` lists the rules that already have a verdict. A turn outside the run has no `position`.
    """
    read = service.database.read
    at = {"run": run, "start": start}
    limits = {"traces": PAGE_TRACES, "bytes": PAGE_BYTES}
    [bounds] = service.database.rows(sql_file(__file__, "page"), at | limits)
    page = read(sql_file(__file__, "page_traces").format(columns=_SELECTED), at | bounds)

    keys = page["conversation_key"].to_pylist()
    present = Counter(keys)
    cut = {
        key: row
        for row, (key, turns) in enumerate(zip(keys, page["turns"].to_pylist(), strict=True))
        if present[key] < turns
    }
    if cut:
        context = read(
            sql_file(__file__, "page_context").format(columns=_SELECTED),
            cut=page.select(_CONVERSATION).take(pa.array(cut.values(), pa.int64())),
            page=page.select(["trace_id"]),
        )
        page = pa.concat_tables([page, context], promote_options="default")
    if page["received"].null_count < len(page):
        page = page.append_column("scores", _scores(service, page))
    return page.append_column("too_large", _too_large(page)).sort_by(
        [("conversation_key", "ascending"), ("start_ns", "ascending"), ("trace_id", "ascending")]
    )


def _scores(service: Service, page: pa.Table) -> pa.Array:
    scored = page.select(["trace_id", "start_ns", "duration_ms", "received"])
    found = service.database.read(
        sql_file(__file__, "page_scores"), scored=scored.filter(pc.is_valid(page["received"]))
    )
    return found["scores"].take(pc.index_in(page["trace_id"], found["trace_id"].combine_chunks()))


def _too_large(page: pa.Table) -> pa.Array:
    """A conversation's spans are held all at once, and one whose session id never changes has no end."""
    limit, keys = trace_limit(), page["conversation_key"].to_pylist()
    sizes: Counter[int] = Counter()
    for key, size in zip(keys, page["bytes"].to_pylist(), strict=True):
        sizes[key] += min(size, limit)
    return pa.array([sizes[key] > TRACE_LIMITS_A_CONVERSATION * limit for key in keys], pa.bool_())


def readable_ids(page: pa.Table) -> list[str]:
    """The ids of the traces whose spans rules may read."""
    return list(page["trace_id"].filter(pc.invert(page["too_large"])).to_pylist())


@read_operation
def read_spans(service: Service, trace_ids: list[str], first_batch: int = 0, batch: int = 2**62) -> pa.Table:
    """The spans as they were sent, and of an oversized trace its most telling ones.

    The batches, from stored_traces, narrow the search.
    """
    fetch_spans(service, "trace_id in (from wanted)", wanted=(wanted := rows.trace_ids(trace_ids)))
    near = f"batch between {first_batch:d} and {batch:d}"
    select = f"select {', '.join(rows.RAW_COLUMNS)} from stored_spans where {near}"
    with service.database.cursor(wanted=wanted) as cursor:
        cursor.begin()  # so that row ids keep their meaning
        large = cursor.execute(
            f"select trace_id, bytes / span_count from stored_traces where batch >= {first_batch:d} "
            "and oversized and trace_id in (from wanted)"
        ).fetchall()
        cursor.register("whole", rows.trace_ids(set(trace_ids) - {trace_id for trace_id, _ in large}))
        # The ids alone first, or DuckDB decompresses the text of every span of those batches.
        [(first, last)] = cursor.execute(
            f"select coalesce(min(rowid), 0), coalesce(max(rowid), 0) from stored_spans where {near} "
            "and trace_id in (from whole)"
        ).fetchall()
        found = f"rowid between {first} and {last} and trace_id in (from whole)"
        tables = [cursor.sql(f"{select} and {found}").to_arrow_table()]
        for trace_id, span_bytes in large:
            own = f"trace_id = '{trace_id}'"
            cursor.register("telling", telling_spans(cursor, f"{near} and {own}", span_bytes))
            tables.append(cursor.sql(f"{select} and {own} and rowid in (from telling)").to_arrow_table())
    return pa.concat_tables(tables)


@operation
def locate_spans(service: Service, trace_ids: list[str]) -> pa.Table:
    """Where in the archive those of the traces lie whose spans this store has not fetched."""
    return unfetched(service, "trace_id in (from wanted)", wanted=rows.trace_ids(trace_ids))


@operation
def save_verdicts(
    service: Service, run: int, fingerprints: list[str], verdicts: list[VerdictRow], traces_done: int
) -> bool:
    """Also a worker's sign of life. Returns whether it should go on. `fingerprints` are of its rules."""
    with service.database.transaction() as cursor:
        if not has_rules(cursor, run, fingerprints):
            return False
        if verdicts:
            insert_verdicts(cursor, run, rows.to_table(verdicts, VERDICT_SCHEMA))
        status = cursor.execute(
            "update stored_runs set traces_done = greatest(traces_done, ?), heartbeat_at = now() "
            "where run = ? returning status",
            [traces_done, run],
        ).fetchone()
    return status is not None and status[0] != "cancelled"


def has_rules(cursor: Cursor, run: int, fingerprints: list[str]) -> bool:
    """While rules work, a monitor's rules may be changed, and a run may be deleted."""
    current = f"select spec ->> 'fingerprint' from run_rules where run = {run:d} order by rule"
    return [each for (each,) in cursor.execute(current).fetchall()] == fingerprints


def insert_verdicts(cursor: Cursor, run: int, verdicts: pa.Table) -> None:
    """The first verdict for a trace and rule stands, so work can be retried. A pruned trace gets none."""
    positions = to_numpy(verdicts["position"])
    here = f"run = {run:d} and position between {positions.min()} and {positions.max()}"
    cursor.register("given", verdicts)
    cursor.execute(
        f"insert into stored_verdicts by name select {run:d} as run, * from given "
        f"semi join (from run_traces where {here}) using (position) "
        f"anti join (from stored_verdicts where {here}) using (position, rule)"
    )


@operation
def cached_verdicts(service: Service, keys: list[str]) -> dict[str, Verdict]:
    found = service.database.rows(
        "select key, verdict from verdict_cache semi join wanted using (key)",
        wanted=pa.table({"key": pa.array(keys, pa.string())}),
    )
    return {row["key"]: Verdict(**orjson.loads(row["verdict"])) for row in found}


@operation
def cache_verdicts(service: Service, entries: dict[str, Verdict]) -> None:
    schema = pa.schema(dict.fromkeys(["key", "trace_id", "verdict"], pa.string()))
    given = rows.to_table([(key, v.trace_id, rows.to_json(v)) for key, v in entries.items()], schema)
    with service.database.transaction(given=given) as cursor:
        cursor.execute(
            "insert into verdict_cache from given anti join verdict_cache using (key) "
            "semi join stored_traces using (trace_id)"  # it may have been pruned while the judge thought
        )
