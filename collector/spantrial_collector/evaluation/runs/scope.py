"""Which traces a run is about."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from spantrial_collector.ingest.tags import tag_text
from spantrial_collector.store.database import Database
from spantrial_evalrules.errors import CHOICES_SHOWN, InvalidInput, NotFound, listing
from spantrial_evalrules.plaintext import SHORT_FINGERPRINT

# Broadest first, the order in which a scope that matches nothing is explained.
COLUMNS = (
    "agent_id",
    "purpose",
    "agent_version",
    "environment",
    "spec_fingerprint",
    "split_name",
    "user_id",
    "session_id",
    "trace_id",
)
KEYS = (*COLUMNS, "tags", "time_range", "sample_pct")
PURPOSES = ("production", "trial", "replay")
TAG = "tags."  # before a tag's name, where it stands for a column


@dataclass(frozen=True)
class Scope:
    values: Mapping[str, list[str]]  # by column, or by TAG and a tag's name
    start: datetime | None = None
    end: datetime | None = None  # not included
    sample_pct: float = 100

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Scope":
        _refuse_unknown(given, KEYS, "scope")
        times = given.get("time_range") or {}
        if not isinstance(times, Mapping):
            raise InvalidInput('time_range must be like {"start": "2027-01-01", "end": "2027-01-08"}.')
        _refuse_unknown(times, ("start", "end"), "time_range")
        values = {column: _texts(given[column]) for column in COLUMNS if given.get(column) is not None}
        values |= _tag_values(given.get("tags"))
        percent = given.get("sample_pct")
        return cls(
            values,
            parse_time(times.get("start")),
            parse_time(times.get("end")),
            100 if percent is None else check_sample_pct(percent),
        )

    def to_dict(self) -> dict[str, Any]:
        given: dict[str, Any] = {key: v[0] if len(v) == 1 else v for key, v in self.values.items()}
        if tags := {key.removeprefix(TAG): given.pop(key) for key in self.values if key.startswith(TAG)}:
            given["tags"] = tags
        if times := {key: t.isoformat() for key, t in (("start", self.start), ("end", self.end)) if t}:
            given["time_range"] = times
        return given | {"sample_pct": self.sample_pct}

    def where(self) -> tuple[str, dict[str, Any]]:
        """A condition on stored_traces, and its parameters."""
        return _all_of(list(self._conditions()))

    def resolved(self, database: Database) -> "Scope":
        """With one purpose, so that trials and replays never mix with production. It matches some trace."""
        for purpose in [self.values["purpose"]] if "purpose" in self.values else [[p] for p in PURPOSES]:
            scope = replace(self, values={**self.values, "purpose": purpose})
            where, params = scope.where()
            if database.rows(f"select 1 from stored_traces where {where} limit 1", params):
                return scope
        raise NotFound(self._why_empty(database))

    def _conditions(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        for number, (column, values) in enumerate(self.values.items()):
            params = {f"value_{number}_{i}": value for i, value in enumerate(values)}
            tested = column_sql(column)
            if column == "spec_fingerprint":
                tested = f"left({column}, {SHORT_FINGERPRINT})"
                params = {name: value[:SHORT_FINGERPRINT] for name, value in params.items()}
            if column in ("trace_id", "spec_fingerprint"):
                params = {name: value.lower() for name, value in params.items()}
            yield column, f"{tested} in ({', '.join('$' + name for name in params) or 'null'})", params
        if self.start:
            yield "time_range", "start_time >= $since::timestamptz", {"since": self.start.isoformat()}
        if self.end:
            yield "time_range", "start_time < $until::timestamptz", {"until": self.end.isoformat()}

    def _why_empty(self, database: Database) -> str:
        conditions = list(self._conditions())
        for kept in range(len(conditions), 0, -1):
            where, params = _all_of(conditions[: kept - 1])
            if not database.rows(f"select 1 from stored_traces where {where} limit 1", params):
                continue
            key = conditions[kept - 1][0]
            if key == "time_range":
                [span] = database.rows(
                    f"select min(start_time) as first, max(start_time) as last "
                    f"from stored_traces where {where}",
                    params,
                )
                first, last = (f"{time:%Y-%m-%d %H:%M:%S}" for time in span.values())
                return f"No trace is in that time_range; those in scope run from {first} to {last} UTC."
            found = database.read(
                f"select {column_sql(key)} as value from stored_traces where {where} and value is not null "
                "group by 1 "
                f"order by max(start_ns) desc limit {CHOICES_SHOWN}",
                params,
            )[0].to_pylist()
            shown = [value[:SHORT_FINGERPRINT] for value in found] if key == "spec_fingerprint" else found
            *met, wanted = (f"{k} {listing(map(repr, self.values[k]))}" for k, *_ in conditions[:kept])
            among = f" with {' and '.join(met)}" if met else ""
            return f"No trace{among} has {wanted}; the latest that exist: {listing(shown)}."
        return (
            f"The store in {database.path.parent} holds no agent traces; "
            "trace an agent with st.init and @st.agent, or try `spantrial demo`."
        )


def column_sql(column: str) -> str:
    """A column of `traces`, or TAG and a tag's name, as an SQL expression."""
    if not column.startswith(TAG):
        return f'"{column}"'
    name = column.removeprefix(TAG).encode(errors="replace").hex()  # so that no name needs escaping
    return f"tags[decode(unhex('{name}'))]"


def check_sample_pct(percent: object) -> float:
    if isinstance(percent, bool) or not isinstance(percent, int | float) or not 0 < percent <= 100:
        raise InvalidInput(f"sample_pct must be a number above 0 and at most 100, not {percent!r}.")
    return percent


def parse_time(value: object) -> datetime | None:
    """An ISO 8601 date or time. Without a zone, it is UTC."""
    if value is None:
        return None
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        raise InvalidInput(
            f"{value!r} is not a time; write it like 2027-01-31 or 2027-01-31T09:30:00Z."
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _all_of(conditions: list[tuple[str, str, dict[str, Any]]]) -> tuple[str, dict[str, Any]]:
    where = " and ".join(["agent_id is not null", *(sql for _, sql, _ in conditions)])
    return where, {name: value for *_, params in conditions for name, value in params.items()}


def _texts(value: object) -> list[str]:
    return list(map(str, _items(value)))


def _items(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple | Set) else [value]


def _tag_values(tags: object) -> dict[str, list[str]]:
    if tags is None:
        return {}
    if not isinstance(tags, Mapping) or any(tag_text(v) is None for vs in tags.values() for v in _items(vs)):
        raise InvalidInput(
            f'tags must be like {{"plan": "pro"}} or {{"plan": ["pro", "team"]}}, not {tags!r}.'
        )
    return {f"{TAG}{name}": [str(tag_text(v)) for v in _items(tags[name])] for name in sorted(tags, key=str)}


def _refuse_unknown(given: Mapping[str, Any], valid: tuple[str, ...], what: str) -> None:
    for key in given:
        if key not in valid:
            raise InvalidInput(f"{what} has no key {key!r}; its keys are {listing(valid)}.")
