"""Files of scores into the store, and how many of the stored scores have found their trace."""

from base64 import b64decode, b64encode
from dataclasses import dataclass

import pyarrow as pa

from spantrial_collector.ingest.scores.rows import SCORE_SCHEMA
from spantrial_collector.store.file import connect
from spantrial_collector.store.service import Client, Service, operation, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_collector.store.write.masked_ids import ID_COLUMNS, as_in_spans, with_pseudonyms
from spantrial_collector.store.write.scores import LATEST, insert_scores
from spantrial_evalrules.errors import InvalidInput

BYTES_PER_COMMIT = 32 << 20  # in base64, under the limit on a request
_WITH_PSEUDONYMS = pa.schema(
    [*SCORE_SCHEMA, *(pa.field(f"masked_{name}", pa.string()) for name in ID_COLUMNS)]
)


@dataclass
class Stored:
    new: int = 0
    updated: int = 0
    unchanged: int = 0
    unmatched: int = 0  # of all three
    outdated: int = 0  # a later row of the same file is the same score


@operation
def import_scores(service: Service, arrow: str) -> Stored:
    """Store an Arrow stream of scores, given in base64."""
    try:
        scores = pa.ipc.open_stream(b64decode(arrow)).read_all()
        scores.validate(full=True)
    except (ValueError, OSError, pa.ArrowException):
        raise InvalidInput("arrow must be an Arrow stream in base64.") from None
    if scores.schema not in (SCORE_SCHEMA, _WITH_PSEUDONYMS) or not scores:
        raise InvalidInput("The stream holds no scores; is this spantrial of the collector's version?")
    with service.database.cursor() as cursor:
        scores = as_in_spans(cursor, scores)
    with service.database.transaction() as cursor:
        new, updated = insert_scores(cursor, scores, service.writer.next_batch())
    service.catch_up()
    [row] = service.database.rows(
        f"select count(*) from matched_scores semi join ({LATEST}) using (score_id) where trace_id is null",
        given=scores,
    )
    return Stored(new, updated, len(scores) - new - updated, *row.values())


@read_operation
def count_scores(service: Service) -> pa.Table:
    """A row for each name."""
    return service.database.read(sql_file(__file__, "count_scores"))


def store_scores(client: Client, scores: pa.Table, hash_key: str | None) -> Stored:
    """Of any size. Repeats go first, or those in different commits would replace each other every time."""
    with connect(config={"temp_directory": ""}) as memory:
        memory.register("given", scores)
        columns = "* exclude (places_from_last) replace (null as score_id)"
        latest = memory.sql(f"select {columns} from ({LATEST}) order by places_from_last").to_arrow_table()
    latest = latest.cast(SCORE_SCHEMA)
    total = Stored(outdated=len(scores) - len(latest))
    for part in _parts(with_pseudonyms(latest, hash_key) if hash_key else latest):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, part.schema) as stream:
            stream.write_table(part)
        for name, count in vars(client.call(import_scores, b64encode(sink.getvalue()).decode())).items():
            setattr(total, name, getattr(total, name) + count)
    return total


def _parts(scores: pa.Table) -> list[pa.Table]:
    if scores.nbytes <= BYTES_PER_COMMIT or len(scores) == 1:
        return [scores] if scores else []
    half = len(scores) // 2
    return _parts(scores[:half]) + _parts(scores[half:])
