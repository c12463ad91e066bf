"""What each operation needs of an archive."""

import inspect
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple

from spantrial_collector.store.archive.reader import Selection
from spantrial_collector.store.service import Service

# Before a scope's start, so that the conversations that were under way are whole.
DAYS_BEFORE = timedelta(days=7)
_READS_SPANS = re.compile(r"\b(\w+_)?spans\b|\bwaiting_logs\b", re.IGNORECASE)
_READS_TRACES = re.compile(r"\b(\w+_)?(traces|sessions|conversations|specs|signals|scores)\b", re.IGNORECASE)


class Needs(NamedTuple):
    traces: Selection | None = None
    spans_of: str | None = None  # a condition on stored_traces; rules fetch the spans that they read


EVERYTHING = Needs(Selection(), "true")
_RUNS_SPANS = Needs(None, "trace_id in (select trace_id from run_traces)")


def needs_of(service: Service, op: Callable[..., Any], *args: Any, **kwargs: Any) -> Needs:
    """An operation that is not known here gets everything, which is slow and right."""
    given = inspect.signature(op).bind(None, *args, **kwargs).arguments
    package, name = op.__module__.split(".")[2], op.__name__
    if name in ("create_run", "check_scope"):
        return Needs(_selection(given["scope"]))
    if name == "apply_sql_rules":  # which may hold a subquery
        sql = "select spec -> 'config' ->> 'expression' as sql from run_rules join stored_runs using (run)"
        rules = service.database.rows(f"{sql} where run_id = ? and runtime = 'sql'", [given["run_id"]])
        subqueries = (
            re.split(r"\bfrom\b", rule["sql"], maxsplit=1, flags=re.IGNORECASE)[1:] for rule in rules
        )
        return _for_sql(" ".join(chain.from_iterable(subqueries)))
    if name == "query":
        return _for_sql(given["sql"])
    if name == "export_table":
        return _for_sql(f"traces {given['table']} {given.get('where')}")
    if package in ("comparisons", "explanations"):
        reads_spans = name not in ("compare", "flips", "rank") or getattr(given.get("options"), "by", None)
        return _RUNS_SPANS if reads_spans else Needs()
    if package in ("runs", "labels"):
        return Needs()
    return Needs(Selection()) if package in ("monitors", "pruning") else EVERYTHING


def _for_sql(sql: str) -> Needs:
    """By its words: a statement cannot read a table that it does not name."""
    if _READS_SPANS.search(sql):
        return EVERYTHING
    return Needs(Selection() if _READS_TRACES.search(sql) else None)


def _selection(scope: dict[str, Any]) -> Selection:
    def values(key: str) -> list[str] | None:
        return (
            None
            if (value := scope.get(key)) is None
            else sorted([value] if isinstance(value, str) else value)
        )

    since: date | None = None
    if start := (scope.get("time_range") or {}).get("start"):
        since = max(datetime.fromisoformat(start).date(), date.min + DAYS_BEFORE) - DAYS_BEFORE
    return Selection(values("agent_id"), values("agent_version"), since)
