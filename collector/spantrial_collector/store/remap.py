"""Users' prices, and applying today's dialects and prices to what is stored."""

import math
from dataclasses import astuple, dataclass

from spantrial_collector.ingest.prices import ModelPrice
from spantrial_collector.store.service import Service, operation, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_collector.store.write import refresh
from spantrial_collector.store.write.rebuild import rebuild
from spantrial_evalrules.errors import InvalidInput, NotFound, listing


@dataclass(frozen=True)
class Remapped:
    """One step of a remap.

    Attributes:
        traces: How many were read.
        changed: How many rows were written.
        after: Where the next step starts.
    """

    traces: int
    changed: int
    after: int


@operation
def remap_traces(service: Service, after: int = 0) -> Remapped:
    """Remap some of the traces that began after batch `after`. Call it again until it reads none."""
    with service.database.write_lock:
        writer = service.writer
        writer.commit_waiting()
        writer.refresh_traces()
        batch = writer.next_batch()
        limits = {"after": after, "bytes": refresh.BYTES_AT_ONCE}
        traces = service.database.read(sql_file(__file__, "to_remap"), limits)
        if not traces:
            return Remapped(0, 0, after)
        with service.database.transaction() as cursor:
            ordinary = refresh.within_limit(traces)
            changed = rebuild(cursor, ordinary, batch, writer.prices, remap=True) if ordinary else 0
    return Remapped(sum(traces["runs"].to_pylist()), changed, max(traces["first_batch"].to_pylist()))


@read_operation
def list_prices(service: Service) -> list[ModelPrice]:
    return [ModelPrice(**row) for row in service.database.rows("from model_prices order by model")]


@operation
def set_price(service: Service, price: ModelPrice) -> None:
    """It applies to spans that arrive from now on, and to stored ones after a remap."""
    model, *rates = astuple(price)
    if not model.strip():
        raise InvalidInput("Give the model's name, as the `model` column of `traces` shows it.")
    if not all(0 <= rate < math.inf for rate in rates if rate is not None):
        raise InvalidInput("A price is a number of dollars for a million tokens, from 0 up.")
    with service.database.transaction() as cursor:
        cursor.execute("delete from model_prices where lower(model) = lower(?)", [model.strip()])
        cursor.execute("insert into model_prices values (?, ?, ?, ?, ?)", [model.strip(), *rates])
    service.writer.load_prices()


@operation
def remove_price(service: Service, model: str) -> None:
    with service.database.transaction() as cursor:
        gone = cursor.execute(
            "delete from model_prices where lower(model) = lower(?) returning 1", [model]
        ).fetchall()
    if not gone:
        known = listing(price.model for price in list_prices(service))
        raise NotFound(
            f"There is no price of yours for {model!r}" + (f"; there are: {known}." if known else ".")
        )
    service.writer.load_prices()
