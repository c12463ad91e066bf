"""Results that are read only when they are needed, and if long a page at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeVar, overload

T = TypeVar("T")
PAGE = 10_000
LARGEST_PAGE = 160_000


class LazyList(Sequence[T]):
    """Behaves as a list. `load(start, stop)` gives those items, and `head` is any that are known already."""

    def __init__(self, length: int, load: Callable[[int, int], list[T]], head: Sequence[T] = ()) -> None:
        self._length, self._load, self._head = length, load, list(head)
        self._page: tuple[int, list[T]] = (-1, [])

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            wanted = range(self._length)[index]
            return self._span(wanted.start, wanted.stop) if wanted.step == 1 else [self[i] for i in wanted]
        position = range(self._length)[index]
        if position < len(self._head):
            return self._head[position]
        start = position - position % PAGE
        if self._page[0] != start:
            self._page = start, self[start : start + PAGE]
        return self._page[1][position - start]

    def __iter__(self) -> Iterator[T]:
        """Pages grow, since each load has a fixed cost."""
        yield from self._head
        start, size = len(self._head), PAGE
        while start < self._length:
            yield from self[start : start + size]
            start, size = start + size, min(2 * size, LARGEST_PAGE)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __reduce__(self) -> tuple[type[list[T]], tuple[list[T]]]:
        """A copy or a pickle is a plain list."""
        return list, (list(self),)

    def __repr__(self) -> str:
        shown = [repr(item) for item in self[:3]]
        return f"[{', '.join(shown)}{f', and {len(self) - 3:,} more' if len(self) > 3 else ''}]"

    def _span(self, start: int, stop: int) -> list[T]:
        if start >= stop or stop <= len(self._head):
            return self._head[start:stop]
        pages = (self._load(at, min(at + LARGEST_PAGE, stop)) for at in range(start, stop, LARGEST_PAGE))
        return [item for page in pages for item in page]


class Deferred(Sequence[T]):
    """Behaves as a list, which `load` gives when it is first read."""

    def __init__(self, load: Callable[[], list[T]]) -> None:
        self._load = cache(load)

    def __len__(self) -> int:
        return len(self._load())

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        return self._load()[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._load() == list(other)

    def __reduce__(self) -> tuple[type[list[T]], tuple[list[T]]]:
        return list, (self._load(),)

    def __repr__(self) -> str:
        return repr(self._load())
