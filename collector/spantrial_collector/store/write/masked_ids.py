"""Gives a score the pseudonym that spans have for its user or session, if it came with the clear id."""

import os
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from spantrial_collector.ingest.personal import mask_personal
from spantrial_collector.ingest.pseudonyms import PSEUDONYM_PREFIX, pseudonym
from spantrial_collector.store.database import Cursor
from spantrial_evalrules.errors import InvalidInput

ID_COLUMNS = ("session_id", "user_id")
# With this many pseudonyms and no clear id, the app's own mask is taken to hide every id of the kind.
ALL_MASKED_FROM = 20
_IS_MASKED = f"like '{PSEUDONYM_PREFIX}%'"


def hash_key() -> str | None:
    return os.environ.get("SPANTRIAL_HASH_KEY", "").strip() or None


def with_pseudonyms(scores: pa.Table, key: str) -> pa.Table:
    """With a further column for each of ID_COLUMNS, so that the key itself need not travel."""
    for column in ID_COLUMNS:
        ids = scores[column].combine_chunks().dictionary_encode()
        masked = pa.array([pseudonym(key.encode(), each) for each in ids.dictionary.to_pylist()], pa.string())
        scores = scores.append_column(f"masked_{column}", masked.take(ids.indices))
    return scores


def as_in_spans(cursor: Cursor, scores: pa.Table) -> pa.Table:
    """Raises for an id that spans hide, if neither the table nor this process has its pseudonym."""
    if (key := hash_key()) and "masked_user_id" not in scores.column_names:
        scores = with_pseudonyms(scores, key)
    for column in ID_COLUMNS:
        masked = f"masked_{column}"
        has_key = masked in scores.column_names
        if hidden := _hidden(cursor, scores, column, masked if has_key else None):
            if not has_key:
                raise InvalidInput(
                    f"The stored traces hide a {column} such as this score's behind a pseudonym, so it would "
                    "match nothing. Give st.init's hash_key to `spantrial serve` or `spantrial scores "
                    "import`, as SPANTRIAL_HASH_KEY."
                )
            is_hidden = pc.is_in(scores[column], pa.array(hidden, pa.string()))
            ids = pc.if_else(is_hidden, scores[masked], scores[column])
            scores = scores.set_column(scores.column_names.index(column), column, ids)
        scores = scores.drop_columns(masked) if has_key else scores
    return scores


def _hidden(cursor: Cursor, scores: pa.Table, column: str, masked: str | None) -> Sequence[str]:
    """The ids whose pseudonym a trace has; and of those that no trace has yet, the ones that will get one."""
    if scores[column].null_count == len(scores):
        return []
    kinds = f"count({column}) filter ({column} {_IS_MASKED}), count({column}) from stored_traces"
    [(pseudonyms, every)] = cursor.execute(f"select {kinds}").fetchall()
    if not pseudonyms and (every or not masked):
        return []
    cursor.register("named", scores)
    stored = f"(select {column} from stored_traces)"
    unknown = cursor.execute(
        f"select distinct {column}, {masked or 'null::varchar'} in {stored} from named "
        f"where {column} not {_IS_MASKED} and {column} in {stored} is not true"
    ).fetchall()
    if unknown and pseudonyms == every:
        some = f"select count(distinct {column}) from stored_traces"
        if cursor.execute(some).fetchall()[0][0] >= ALL_MASKED_FROM:
            return [name for name, _ in unknown]
    return [name for name, is_stored in unknown if is_stored or mask_personal(name) != name]
