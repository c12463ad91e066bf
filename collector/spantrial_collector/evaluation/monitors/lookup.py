"""Finding monitors in the store."""

from typing import Any

import orjson

from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.store.database import Cursor, Database, Params
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.verdict import RuleSpec


def read_monitors(cursor: Cursor, where: str = "true", params: Params = None) -> list[Stored]:
    found = cursor.sql(f"from stored_monitors where {where} order by monitor", params=params)
    return list(map(_stored, found.to_arrow_table().to_pylist()))


def all_monitors(database: Database) -> list[Stored]:
    with database.cursor() as cursor:
        return read_monitors(cursor)


def find(database: Database, key: str, *, by_agent: bool = False) -> Stored:
    """By its name. A call that only reads may also name the agent, if that has one monitor."""
    monitors = all_monitors(database)
    found = [m for m in monitors if m.name == key] or [m for m in monitors if by_agent and m.agent_id == key]
    if len(found) > 1:
        raise InvalidInput(f"{key!r} has several monitors; name one of {listing(m.name for m in found)}.")
    if not found:
        others = f"there are: {listing(m.name for m in monitors)}" if monitors else "none is attached yet"
        raise NotFound(
            f"There is no monitor {key!r} ({others}); attach one with st.evals.attach, "
            "or `spantrial monitors attach AGENT --backfill`."
        )
    return found[0]


def update(cursor: Cursor, monitor: Stored, **columns: Any) -> None:
    changes = ", ".join(f"{name} = ${name}" for name in columns)
    cursor.execute(f"update stored_monitors set {changes} where monitor = {monitor.monitor}", columns)


def _stored(row: dict[str, Any]) -> Stored:
    for column in "asked", "rules":
        row[column] = [RuleSpec(**spec) for spec in orjson.loads(row[column])]
    row["tags"] = row["tags"] and orjson.loads(row["tags"])
    return Stored(**row)
