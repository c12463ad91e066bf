"""Cuts a page into pieces of whole conversations, each a short spell of work for one worker."""

from collections import deque
from itertools import groupby

import pyarrow as pa

# Long enough to hide a piece's cost, short enough that little is lost with a worker or waited for at the end.
PIECE_SECONDS, SHORTEST_PIECE_SECONDS = 2.0, 0.05


class Pace:
    """How fast the rules have been, for one worker."""

    def __init__(self, first_piece: int = 1) -> None:
        self._first_piece = first_piece
        self._traces, self._seconds = 0, 0.0

    def record(self, traces: int, seconds: float) -> None:
        self._traces += traces
        self._seconds += seconds

    def piece_size(self, share: float) -> float:
        """Few traces at first, then by the rules' speed, and no more than `share` so that no worker idles."""
        if not self._seconds:
            return self._first_piece
        speed = self._traces / self._seconds
        return min(max(share, speed * SHORTEST_PIECE_SECONDS), speed * PIECE_SECONDS, 4 * self._traces)


class Pieces:
    def __init__(self, page: pa.Table, pace: Pace) -> None:
        self._page, self._pace = page, pace
        keys = enumerate(page["conversation_key"].to_pylist())
        groups = [[row for row, _ in group] for _, group in groupby(keys, lambda pair: pair[1])]
        positions = page["position"].to_pylist()
        # In the run's order, so that the traces that are done are those at its start.
        groups.sort(key=lambda rows: max(positions[row] or 0 for row in rows))
        self._conversations, self._left = deque(groups), len(page)

    def __bool__(self) -> bool:
        return bool(self._conversations)

    def take(self, shares: int) -> pa.Table:
        """The next piece, where what is left should make at least `shares` of them."""
        most, rows = self._pace.piece_size(self._left / shares), list[int]()
        while self._conversations and len(rows) < most:
            rows += self._conversations.popleft()
        self._left -= len(rows)
        return self._page.take(pa.array(rows, pa.int64()))  # a slice would keep all the page's buffers
