"""What an explanation reads of a run, beyond its verdicts. Conversations go by `RunTable.conversation`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.compare.matching import Keyed, by_session
from spantrial_evalrules.stats.arrays import Bools, Ints
from spantrial_evalrules.verdict import RuleSpec

T = TypeVar("T")

Kind = Literal[
    "tool",
    "hand_off",
    "no_tool",
    "order",
    "argument",
    "argument_form",
    "argument_given",
    "error",
    "error_message",
    "repeats",
    "crash",
    "model",
    "turns",
    "tag",
    "attribute",
    "answer",
    "phrase",
    "reason",
]


class Fact(NamedTuple):
    """Something that is true of some conversations, such as ("argument", "refund", "method=card")."""

    kind: Kind
    subject: str
    detail: str


class Source(Protocol):
    """Each table has the column `conversation`, and then those that are named."""

    def requests(self, conversations: Ints) -> pa.Table:
        """`text`, the start of the opening request."""
        ...

    def answers(self, conversations: Ints) -> pa.Table:
        """`text`, a row for each turn."""
        ...

    def facts(self, conversations: Ints, kinds: Sequence[Kind]) -> pa.Table:
        """The fields of `Fact`, and for a tool its `step`, which grows through a conversation."""
        ...

    def holders(self, fact: Fact, conversations: Ints | None) -> pa.Table:
        """Of these conversations, or of all, those it is true of. A phrase's detail is an RE2 pattern."""
        ...

    def trace_ids(self) -> pa.Table:
        """`trace_id`, a row for each turn."""
        ...

    def examples(self, conversations: Ints, rule: RuleSpec) -> pa.Table:
        """The opening `request`; and `trace_id`, `answer` and `reason` of that or the failed turn."""
        ...

    def prompts(self, conversations: Ints) -> dict[str, list[str]]:
        """By a name such as "system prompt", each text that models were given in them."""
        ...


class Conversations:
    """Those of one run or two, numbered through: A's session codes, then B's."""

    def __init__(self, runs: Sequence[Keyed], sources: Sequence[Source]) -> None:
        self.runs, self.sources = runs, sources
        self._keys = [by_session(run, run.table.conversation) for run in runs]
        self._orders = [np.argsort(keys).astype(np.int32) for keys in self._keys]
        self._sorted = [keys[order] for keys, order in zip(self._keys, self._orders, strict=True)]
        self.starts = np.cumsum([0, *map(len, self._keys)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def keys(self, side: int, numbers: Ints) -> Ints:
        """Of those of `numbers` that are on that side."""
        own = numbers[(numbers >= self.starts[side]) & (numbers < self.starts[side + 1])]
        return np.asarray(self._keys[side][own - self.starts[side]])

    def read(self, numbers: Ints, read: Callable[[Source, Ints], pa.Table]) -> tuple[Ints, pa.Table]:
        """What `read` gives of both sides, and for each row its place in `numbers`, which are in order."""
        parts = self._each(
            lambda side: self.numbered(side, read(self.sources[side], self.keys(side, numbers)))
        )
        found = np.concatenate([part[0] for part in parts])
        return np.searchsorted(numbers, found), pa.concat_tables(part[1] for part in parts)

    def numbered(self, side: int, table: pa.Table) -> tuple[Ints, pa.Table]:
        """Without the conversations that a monitor has added since its verdicts were read."""
        numbers = self._numbers(side, to_numpy(table["conversation"]))
        return numbers[numbers >= 0], table if (numbers >= 0).all() else table.filter(numbers >= 0)

    def holders(self, fact: Fact, among: Ints | None = None) -> Bools:
        holds = np.zeros(len(self), bool)
        for side, source in enumerate(self.sources):
            table = source.holders(fact, None if among is None else self.keys(side, among))
            holds[self.numbered(side, table)[0]] = True
        return holds

    def _numbers(self, side: int, keys: Ints) -> Ints:
        known = self._sorted[side]
        if not len(known):
            return np.full(len(keys), -1)
        keys = keys.astype(known.dtype)
        at = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        return np.where(known[at] == keys, self._orders[side][at] + self.starts[side], -1)

    def _each(self, work: Callable[[int], T]) -> list[T]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(work, range(len(self.sources))))
