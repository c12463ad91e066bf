"""The scores in a sheet: a row for each, with `name` and `value`, or a column for each name.

The work is done on whole columns, and Python sees each different text once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import partial
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.otlp.fields import Rejected
from spantrial_collector.ingest.scores import cells
from spantrial_collector.ingest.scores.rows import SCORE_SCHEMA
from spantrial_collector.ingest.scores.sheets import Sheet, read_sheet
from spantrial_collector.ingest.scores.times import is_day_first, microseconds
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.userfiles import FilePath, column_name

# The headings of each field.
HEADINGS = {
    "trace_id": ("trace_id", "trace", "traceid"),
    "session_id": ("session_id", "conversation_id", "session", "conversation", "sessionid", "thread_id"),
    "user_id": ("user_id", "user", "userid"),
    "span_id": ("span_id", "observation_id"),
    "id": ("id", "score_id"),
    "name": ("name", "score_name", "metric", "key"),
    "value": ("value", "score_value", "score"),
    "label": ("label", "string_value"),
    "comment": ("comment", "comments", "explanation", "note", "notes"),
    "time": ("time", "timestamp", "datetime", "date_time", "created_at", "created", "date", "ts"),
}
SUBJECTS = ("trace_id", "session_id", "user_id")
_LONG_FORM = ("name", "value", "label")
_NO_TEXT = pa.scalar(None, pa.string())
_BLANK = pa.array(cells.BLANK, pa.string())
_BLANK_WORDS = pa.array(cells.BLANK + cells.BLANK_WORDS, pa.string())


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a sheet.

    Attributes:
        fields: The column that holds each of `HEADINGS`, where it has another heading.
        scores: The columns that are scores; by default, each that holds numbers or yes and no.
        zone: Of the times that name none.
        day_first: For dates such as 01/02/2027; by default, as the sheet's other dates show.
        needs_values: Whether a row without a value is a problem, and not just unanswered.
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    scores: Sequence[str] = ()
    zone: tzinfo = UTC
    day_first: bool | None = None
    needs_values: bool = False

    def __post_init__(self) -> None:
        if unknown := self.fields.keys() - HEADINGS.keys():
            raise InvalidInput(f"A score has no field {listing(unknown)}; there are: {listing(HEADINGS)}.")

    def headings(self, name: str) -> Sequence[str]:
        return [column_name(self.fields[name])] if name in self.fields else HEADINGS[name]


@dataclass(frozen=True)
class Scores:
    table: pa.Table  # of SCORE_SCHEMA
    problems: list[tuple[int, str]]  # the place of each row that is left out, whole or in part, and why
    unread: list[str]  # columns
    unit: str  # what the places count


def read_scores(sheet: Sheet, options: ReadOptions) -> Scores:
    return _Reader(sheet, options).read()


def read_score_file(path: FilePath, options: ReadOptions) -> Scores:
    # Each subject's usual heading comes first, since an error names only the first few.
    headings = zip_longest(*map(options.headings, SUBJECTS))
    sheet = read_sheet(path, [heading for each in headings for heading in each if heading])
    try:
        return read_scores(sheet, options)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


class _Reader:
    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self._sheet, self._options, self._count = sheet, options, len(sheet.places)
        self._problems = dict(sheet.problems)
        names = sheet.cells.column_names
        if absent := set(map(column_name, [*options.fields.values(), *options.scores])) - set(names):
            raise InvalidInput(f"There is no column {listing(absent)}; there are: {listing(names)}.")
        found = {key: [name for name in options.headings(key) if name in names] for key in HEADINGS}
        self._is_long = not options.scores and bool(found["name"] and (found["value"] or found["label"]))
        self._is_long |= options.needs_values
        self._headings = {
            key: each for key, each in found.items() if each and (self._is_long or key not in _LONG_FORM)
        }
        known = {name for each in self._headings.values() for name in each}
        self._others = [name for name in names if name not in known]

    def read(self) -> Scores:
        shared, faults = self._subjects_and_times()
        if self._is_long:
            name = pc.utf8_trim_whitespace(self._text("name"))
            faults = pc.coalesce(faults, _where(pc.is_null(name), "it has no name"))
            parts = [self._scores(shared, faults, name, self._text("value"), self._text("label"))]
            return Scores(parts[0], sorted(self._problems.items()), self._others, self._sheet.unit)
        chosen = list(map(column_name, self._options.scores)) or list(filter(self._is_score, self._others))
        if self._count and not chosen:
            raise InvalidInput(
                "No column holds scores: expected `name` and `value`, or columns of numbers or of yes and "
                f"no; there are: {listing(self._sheet.cells.column_names)}. --score takes a column of text."
            )
        parts = [SCORE_SCHEMA.empty_table()]
        for heading in chosen:
            name, label = pa.repeat(pa.scalar(heading, pa.string()), self._count), self._text("label")
            parts.append(self._scores(shared, faults, name, self._column(heading), label))
        unread = [name for name in self._others if name not in chosen]
        return Scores(pa.concat_tables(parts), sorted(self._problems.items()), unread, self._sheet.unit)

    def _subjects_and_times(self) -> tuple[dict[str, pa.Array], pa.Array]:
        readers = {"trace_id": cells.trace_id, "span_id": cells.span_id}
        read = {
            key: _each(self._text(key), readers.get(key, cells.plain_id), pa.string())
            for key in (*SUBJECTS, "span_id")
        }
        has_no_session = pc.is_null(pc.coalesce(read["trace_id"][0], read["session_id"][0]))
        times, time_faults = self._times(self._options.zone, has_no_session)
        is_utc = self._options.zone is UTC
        is_about_nothing = pc.and_(has_no_session, pc.is_null(read["user_id"][0]))
        unnamed = _where(is_about_nothing, "it has no trace_id, session_id or user_id")
        shared = {key: values for key, (values, _) in read.items()} | {
            "score_id": pa.nulls(self._count, pa.string()),
            "sender_id": self._text("id"),
            "comment": self._text("comment"),
            "time": times,
            "clock_time": pa.nulls(self._count, times.type)
            if is_utc
            else self._times(UTC, has_no_session)[0],
        }
        return shared, pc.coalesce(*(faults for _, faults in read.values()), time_faults, unnamed)

    def _times(self, zone: tzinfo, has_no_session: pa.Array) -> tuple[pa.Array, pa.Array]:
        texts, day_first = self._text("time"), self._options.day_first
        if day_first is None:
            day_first = is_day_first(pc.utf8_slice_codeunits(texts, 0, 10).unique().drop_null().to_pylist())
        parse = partial(microseconds, zone=zone, day_first=day_first)
        # A user's score belongs to their latest session before it, which may be on the same day.
        early = _each(pc.if_else(has_no_session, _NO_TEXT, texts), parse, pa.int64())
        late = _each(pc.if_else(has_no_session, texts, _NO_TEXT), partial(parse, late=True), pa.int64())
        times = pc.coalesce(early[0], late[0]).cast(SCORE_SCHEMA.field("time").type)
        return times, pc.coalesce(early[1], late[1])

    def _scores(
        self, shared: dict[str, pa.Array], faults: pa.Array, name: pa.Array, text: pa.Array, label: pa.Array
    ) -> pa.Table:
        answer = pc.coalesce(text, label)
        value, value_faults = _each(answer, cells.number, pa.float64())
        if not (self._options.scores or self._options.needs_values):
            is_text = pc.and_(pc.is_valid(text), pc.and_(pc.is_null(value), pc.is_null(label)))
            is_stray = pc.and_(is_text, pc.is_in(name, _mostly_numbers(name, value, is_text)))
            value_faults = pc.coalesce(value_faults, _stray_texts(name, pc.if_else(is_stray, text, _NO_TEXT)))
        is_outcome = pc.equal(name, pa.scalar(attr.OUTCOME_SCORE, pa.string()))
        is_odd = pc.and_(is_outcome, pc.invert(pc.is_in(value, pa.array([0, 1], pa.float64()))))
        faults = pc.coalesce(faults, value_faults, _where(is_odd, "an outcome must be true or false"))
        unanswered = pa.scalar("it has no value" if self._options.needs_values else None, pa.string())
        faults = pc.if_else(pc.is_null(answer), unanswered, faults)
        for row, why in zip(
            pc.indices_nonzero(pc.is_valid(faults)).to_pylist(), faults.drop_null().to_pylist(), strict=True
        ):
            self._problems.setdefault(self._sheet.places[row], why)
        label = pc.coalesce(label, pc.if_else(pc.is_null(value), text, _NO_TEXT))
        columns = shared | {"name": name, "value": value, "label": label}
        table = pa.table([columns[key] for key in SCORE_SCHEMA.names], schema=SCORE_SCHEMA)
        return table.filter(pc.and_(pc.is_valid(answer), pc.is_null(faults)))

    def _is_score(self, heading: str) -> bool:
        """Other columns hold names, addresses, row numbers and the like, which nobody asked to store."""
        if heading.endswith(("_id", "_at", "_time", "_date")) or heading.startswith("unnamed:"):
            return False
        texts = self._column(heading).drop_null()
        numbers, _ = _each(texts, cells.number, pa.float64())
        return heading == attr.OUTCOME_SCORE or len(texts) > 2 * numbers.null_count

    def _text(self, key: str) -> pa.Array:
        """Of several headings for one field, the first that has a cell in the row."""
        # `none` and `-` may be an id, a comment or a category that was sent on purpose.
        blank_words = key in ("time", "trace_id") or (key == "value" and not self._options.needs_values)
        columns = [self._column(name, blank_words) for name in self._headings.get(key, ())]
        return pc.coalesce(*columns) if columns else pa.nulls(self._count, pa.string())

    def _column(self, heading: str, blank_words: bool = True) -> pa.Array:
        texts = self._sheet.cells[heading].combine_chunks()
        blanks = _BLANK_WORDS if blank_words else _BLANK
        return pc.if_else(pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(texts)), blanks), _NO_TEXT, texts)


def _each(texts: pa.Array, read: Callable[[str], object], kind: pa.DataType) -> tuple[pa.Array, pa.Array]:
    """What `read` makes of each text, and why it refused those that it did."""
    encoded = texts.dictionary_encode()
    values: list[object] = []
    faults: list[str | None] = [None] * len(encoded.dictionary)
    for text in encoded.dictionary.to_pylist():
        try:
            values.append(read(text))
        except Rejected as error:
            faults[len(values)] = str(error)
            values.append(None)
    return pa.array(values, kind).take(encoded.indices), pa.array(faults, pa.string()).take(encoded.indices)


def _mostly_numbers(name: pa.Array, value: pa.Array, is_text: pa.Array) -> pa.Array:
    """The names under which text is more likely a slip than a category."""
    numbers, texts = (
        {each["values"]: each["counts"] for each in name.filter(rows).value_counts().to_pylist()}
        for rows in (pc.is_valid(value), is_text)
    )
    return pa.array([each for each, count in texts.items() if numbers.get(each, 0) > count], pa.string())


def _stray_texts(name: pa.Array, text: pa.Array) -> pa.Array:
    shown = pc.utf8_slice_codeunits(text, 0, 40)
    return pc.binary_join_element_wise(name, " is '", shown, "', where most are numbers, or yes and no", "")


def _where(condition: pa.Array, fault: str) -> pa.Array:
    return pc.if_else(condition, pa.scalar(fault, pa.string()), _NO_TEXT)
