"""One page of a long list."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


class Paged(list[T]):
    """The rows of one page, and what the `pager` macro says of the rest."""

    def __init__(self, rows: Iterable[T], name: str, number: int, size: int, total: int | None) -> None:
        """`rows` has one more than `size` if another page follows. `name` is the page's URL parameter."""
        super().__init__(rows)
        self.name, self.number, self.skipped = name, number, (number - 1) * size
        self.more = len(self) > size
        del self[size:]
        self.total = self.skipped + len(self) if self and not self.more else total
        self.last = None if self.total is None else max(-(-self.total // size), 1)
