"""Spans that a reader's copy has left in the archive: finding them, reading them, and fetching them in."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from spantrial_collector.store.large_spans import LARGE_SPAN_BYTES
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.arrow import to_numpy

if TYPE_CHECKING:
    from spantrial_collector.store.archive.location import Archive

BYTES_AT_ONCE = 64 << 20


def unfetched(service: Service, condition: str, **tables: pa.Table) -> pa.Table:
    """For the stored traces that meet `condition`, a row for each file that holds some of their spans."""
    if not service.database.rows("select 1 from archive_spans where not fetched limit 1"):
        return pa.table({"trace_id": pa.array([], pa.string())})  # as in every store but such a copy
    return service.database.read(sql_file(__file__, "unfetched").format(condition=condition), **tables)


def read_places(archive: "Archive", places: pa.Table, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """For each file, the rows of the traces that `places` looks for there."""
    from spantrial_collector.store.archive.location import read_each

    by_path: defaultdict[str, list[int]] = defaultdict(list)
    for row, path in enumerate(places["path"].to_pylist()):
        by_path[path].append(row)

    def read(path: str) -> pa.Table:
        own = places.take(by_path[path])
        groups = {group for groups in own["row_groups"].to_pylist() for group in groups}
        ids, count = own["trace_id"].combine_chunks(), sum(own["rows"].to_pylist())
        return archive.read_traces(path, ids, groups, count, columns)

    return (rows for _, rows in read_each(read, list(by_path)))


def fetch_spans(service: Service, condition: str, **tables: pa.Table) -> None:
    """Copy in the spans of the stored traces that meet `condition`, each trace whole or not at all.

    They are stored under their trace's batch, so its row stands as it is.
    """
    if not (places := unfetched(service, condition, **tables)):
        return
    from spantrial_collector.store.archive.location import Archive

    archive, start = Archive(places["location"][0].as_py()), 0
    steps = to_numpy(places["bytes_before"]) // BYTES_AT_ONCE
    for end in [*((steps[1:] != steps[:-1]).nonzero()[0] + 1), len(places)]:
        part, start = places.slice(start, end - start), end
        spans = pa.concat_tables(read_places(archive, part), promote_options="default")
        with service.database.transaction(spans_read=spans, places=part) as cursor:
            if spans.nbytes > LARGE_SPAN_BYTES * len(spans):
                service.database.large_spans.add(cursor, spans.nbytes)
            cursor.execute(sql_file(__file__, "insert_fetched"))
