"""Refuses any statement that is not one SELECT over the store's own tables.

The instance is also locked against files and settings, and a query's transaction is read-only. But
`checkpoint()`, `nextval` and `read_blob` of the store itself pass both, so the parse tree is checked too.
"""

import re
from collections.abc import Iterator
from typing import Any

import duckdb
import orjson

from spantrial_collector.store.database import Cursor
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.plaintext import one_line

Node = dict[str, Any]

MAX_STATEMENT_CHARACTERS = 1_000_000
LONGEST_CAUSE = 300
TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_SCHEMAS = {"store", "main", "information_schema"}
_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
# DuckDB's own views show settings and paths, and it reads a name with a dot or a slash as a file.
_NOT_A_TABLE = re.compile(r"^(duckdb|pg|pragma)_|[./\\]")
# These change state, sleep, read settings, or bind SQL that is given as text; some are macros that do.
_FORBIDDEN_FUNCTION = re.compile(
    r"nextval|currval|setval|setseed|write_log|sleep_ms|current_setting|getvariable|json_serialize_plan"
    r"|get_block_size|format_type|pg_(?!typeof|size_pretty).*"
)


class SqlSyntaxError(InvalidInput):
    """`position` counts the characters of `sql` before the fault."""

    def __init__(self, cause: str, sql: str, position: int) -> None:
        self.cause, self.position = cause, min(position, len(sql))
        lines = sql[: self.position].split("\n")
        place = f"line {len(lines)}, column {len(lines[-1]) + 1}"
        super().__init__(f"Parser Error at {place}: {one_line(cause, LONGEST_CAUSE)}")


def checked_tree(cursor: Cursor, sql: str) -> Node:
    """The parse tree of a statement that may run."""
    if len(sql) > MAX_STATEMENT_CHARACTERS:
        raise InvalidInput(
            f"The statement is over {MAX_STATEMENT_CHARACTERS:,} characters; pass long lists as parameters."
        )
    if "\0" in sql:
        raise InvalidInput("The statement holds a NUL character; pass such text as a parameter.")
    [(text,)] = cursor.execute("select json_serialize_sql(?, skip_default := true)", [sql]).fetchall()
    try:
        parsed = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise InvalidInput("The statement is nested too deeply.") from None
    if parsed.get("error_type") == "parser" and "position" in parsed:
        before = sql.encode()[: int(parsed["position"])].decode(errors="ignore")  # DuckDB counts bytes
        raise SqlSyntaxError(parsed["error_message"], sql, len(before))
    kinds = [statement.type for statement in cursor.extract_statements(sql)]
    if kinds == [duckdb.StatementType.MULTI] and "pivot" in sql.lower():
        raise InvalidInput("A PIVOT must list its columns, as in: pivot traces on status in ('ok', 'error').")
    if kinds != [duckdb.StatementType.SELECT]:
        raise _read_only()
    if parsed["error"]:
        raise _read_only()
    tree: Node = parsed["statements"][0]["node"]
    in_from: set[int] = set()
    for node in nodes(tree):
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in _QUERY_NODES:  # a WITH may hold a DELETE or a COPY
            raise _read_only()
        if kind == "TABLE_FUNCTION":
            _check_table_function(node["function"])
            in_from.add(id(node["function"]))
        elif "table_name" in node and kind in ("BASE_TABLE", "SHOW_REF") and node["table_name"]:
            _check_table(node["qualified_name"]["path"])
        elif "function_name" in node and id(node) not in in_from:
            _check_function(node)
    return tree


def nodes(tree: Node) -> Iterator[Node]:
    """Every node, each before its children."""
    pending: list[Any] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _read_only() -> InvalidInput:
    return InvalidInput("Give one SELECT statement; the store is read-only.")


def _check_table_function(function: Node) -> None:
    if (name := function.get("function_name", "").lower()) not in TABLE_FUNCTIONS:
        raise InvalidInput(
            f"The table function {name!r} is not allowed; those that are: {listing(TABLE_FUNCTIONS)}."
        )


def _check_table(path: list[str]) -> None:
    *schemas, table = (part.lower() for part in path)
    if table == "stored_monitors":  # a webhook's URL is often a secret
        raise InvalidInput("Reading stored_monitors is not allowed; `spantrial monitors list` shows them.")
    if _NOT_A_TABLE.search(table) or not _SCHEMAS.issuperset(schemas):
        raise InvalidInput(
            f"Reading {'.'.join(path)!r} is not allowed; SQL sees only the store's tables (`show tables`)."
        )


def _check_function(call: Node) -> None:
    name = call["function_name"].lower()
    if _FORBIDDEN_FUNCTION.fullmatch(name):
        raise InvalidInput(f"The function {name!r} is not allowed: SQL here only reads the store's tables.")
