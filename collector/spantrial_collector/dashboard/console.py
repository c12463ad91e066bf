"""The SQL console. A query runs only when one of our own pages asks, so any other link needs a click."""

import time
from contextlib import closing
from decimal import Decimal
from typing import Any
from urllib.parse import quote_plus

import pyarrow as pa
from starlette.responses import Response

from spantrial_collector.dashboard.recent_queries import RecentQueries
from spantrial_collector.dashboard.request import PageRequest, go_to
from spantrial_collector.server.downloads import MEDIA_TYPES, rows_response
from spantrial_collector.store.export.operations import TABLES
from spantrial_collector.store.export.tabular import text_of, values_of
from spantrial_collector.store.queries.guard import SqlSyntaxError
from spantrial_collector.store.queries.operations import query
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import NotFound, SpantrialError
from spantrial_evalrules.plaintext import one_line

ROWS_SHOWN = 200
LONGEST_CELL = 300
LONGEST_IN_URL = 2_000  # proxies refuse a long address, and browsers leave one out of Referer
AROUND_FAULT = 60  # characters
EXAMPLES = {
    title: sql.strip()
    for title, _, sql in (part.partition("\n") for part in sql_file(__file__, "examples").split("-- ")[1:])
}
_recent = RecentQueries()


def run(request: PageRequest) -> Response:
    """The query comes in a form, at any length, and its result gets an address that Back can return to."""
    return go_to("/sql", **_address(request.text("q").replace("\r\n", "\n")))


def page(request: PageRequest) -> Response:
    sql, may_run = _asked(request)
    if not sql and request.text("id"):
        gone = "This query was too long for a link, and the collector no longer has it. Paste it again."
        return _console(request, sql, error=NotFound(gone))
    try:
        return _console(request, sql, _first_rows(request, sql) if may_run else None)
    except SpantrialError as error:
        return _console(request, sql, error=error)


def download(request: PageRequest) -> Response:
    sql, may_run = _asked(request)
    if not may_run:
        return go_to("/sql", q=sql, id=request.text("id"))
    kind = request.choice("format", MEDIA_TYPES)
    try:
        response = rows_response(query(request.service, sql), kind, request.service.data_dir)
    except SpantrialError as error:
        return _console(request, sql, error=error, downloading=True)
    response.headers["content-disposition"] = f'attachment; filename="query.{kind}"'
    return response


def _asked(request: PageRequest) -> tuple[str, bool]:
    """The query, and whether it may run without a click."""
    if (sql := _recent.get(request.text("id"))) is not None:
        return sql, bool(request.referrer) or request.http.headers.get("sec-fetch-site") == "same-origin"
    sql = request.text("q")
    return sql, bool(sql.strip()) and (request.referrer == "/sql" or sql in EXAMPLES.values())


def _address(sql: str) -> dict[str, str]:
    """With the text too where it fits, so that the link outlives the collector's process."""
    return {"q": sql if len(quote_plus(sql)) <= LONGEST_IN_URL else "", "id": _recent.add(sql)}


def _console(
    request: PageRequest,
    sql: str,
    result: dict[str, Any] | None = None,
    error: SpantrialError | None = None,
    downloading: bool = False,
) -> Response:
    columns = request.rows(
        "select table_name, list({name: column_name, type: lower(data_type)} order by column_index) "
        f"as columns from duckdb_columns() where table_name in {tuple(TABLES)} group by all"
    )
    schema = {row["table_name"]: row["columns"] for row in columns}
    return request.page(
        "sql",
        400 if error else 200,
        sql=sql,
        result=result,
        error=error,
        downloading=downloading,
        fault=_fault(sql, error.position) if isinstance(error, SqlSyntaxError) else None,
        schema={name: schema[name] for name in TABLES},
        examples=EXAMPLES,
        downloads=MEDIA_TYPES,
    )


def _fault(sql: str, position: int) -> dict[str, Any]:
    """The text of its line around a syntax error. `offset` is in UTF-16, as a browser counts."""
    before, after = sql[:position].rpartition("\n")[2], sql[position:].partition("\n")[0]
    word, space, rest = one_line(after, AROUND_FAULT).partition(" ")
    return {
        "before": "…" * (len(before) > AROUND_FAULT) + before[-AROUND_FAULT:],
        "word": word or " ",
        "after": space + rest,
        "offset": len(sql[:position].encode("utf-16-le")) // 2,
    }


def _first_rows(request: PageRequest, sql: str) -> dict[str, Any]:
    started, batches = time.perf_counter(), []
    with closing(query(request.service, sql)) as reader:
        for batch in reader:
            batches.append(batch)
            if sum(map(len, batches)) > ROWS_SHOWN:
                break
        table = pa.Table.from_batches(batches, reader.schema)
    columns = list(map(values_of, table.slice(0, ROWS_SHOWN).columns))
    rows = [
        [None if value is None else text_of(value) for value in row] for row in zip(*columns, strict=True)
    ]
    return {
        "header": table.column_names,
        "rows": [[cell and one_line(cell, LONGEST_CELL) for cell in row] for row in rows],
        "numeric": {
            at for at, values in enumerate(columns) if {int, float, Decimal} & set(map(type, values))
        },
        "more": len(table) > ROWS_SHOWN,
        "cut_at": LONGEST_CELL
        if any(len(cell or "") > LONGEST_CELL for row in rows for cell in row)
        else None,
        "ms": (time.perf_counter() - started) * 1000,
        "address": _address(sql),
    }
