"""A run as columns, with one row for each trace or trial."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from spantrial_evalrules.stats.arrays import Bools, Floats, Ints
from spantrial_evalrules.verdict import RuleSpec

NO_SEGMENT = "(none)"


class RowText(NamedTuple):
    trace_id: str
    case_id: str | None
    label: str  # the case as people know it: its declared id, else the user's words
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class RuleColumn:
    """One rule's verdicts. All arrays have one entry a verdict."""

    spec: RuleSpec
    rows: Ints  # the row judged; of a conversation, its last turn
    status: Ints  # SCORED, UNSCORED or ERROR (the rule's or the infrastructure's)
    passed: Bools
    score: Floats  # NaN where there is none
    metrics: Mapping[str, Floats] = field(default_factory=dict)
    labels: Floats | None = None  # people's, 1 or 0, where drawn at random; NaN elsewhere
    source: Ints | None = None  # equal where one answer of a judge was used again; else 0


class Tasks(NamedTuple):
    """The tasks of a run over trials."""

    ids: Sequence[str]  # one for each row
    hashes: Mapping[str, str]  # of each task's content, by id; empty where that was not recorded


class Stage(NamedTuple):
    """A split while it had one set of shares, over all its stored traffic and not only the run's."""

    shares: Mapping[str, float]  # by version
    keys: Mapping[str, int]  # the distinct keys seen under each version
    keys_in_several: int  # of those, the keys seen under more than one version
    started: datetime
    ended: datetime


class ScoreCounts(NamedTuple):
    """The store's scores of one name that have found a trace, and that have not."""

    unmatched: int = 0  # since the run's first trace
    matched: int = 0
    unmatched_earlier: int = 0  # before its version had any traffic
    matched_earlier: int = 0


class Split(NamedTuple):
    name: str
    stages: Sequence[Stage]  # in order of their start


@dataclass(frozen=True, kw_only=True)
class RunTable:
    """Keys are integers that mean the same in both runs. All arrays have one entry a row."""

    label: str
    trace: Ints
    case: Ints  # of a turn, its conversation's case
    turn: Ints  # equal on turns that pair
    conversation: Ints  # a trace outside any has a key of its own
    declared: Bools  # the case was named, not derived from the input
    complete: Bools
    crashed: Bools  # the agent raised or timed out
    rules: Sequence[RuleColumn]
    # Text is fetched only for the rows that are shown: (rows, rule name) -> one RowText a row.
    text: Callable[[Ints, str], Sequence[RowText]]
    measures: Mapping[str, Floats] = field(default_factory=dict)  # duration (ms), tokens, cost (USD)
    sampled_measures: Mapping[str, Floats] | None = None  # of some rows, where `measures` are slow to read
    trials: bool = False  # an offline suite, not traffic
    replay: bool = False  # its conversations repeat those of another run, with recorded tools
    tasks: Tasks | None = None  # if both runs have them, `align_tasks` makes the cases from these
    segment: Ints | None = None  # positions in `segment_names`
    segment_names: Sequence[str] = ()
    user: Ints | None = None  # of the row's conversation; 0 where it is not known
    start: Floats | None = None  # of production traffic, in seconds since the epoch
    # Read on demand: `conversation`'s keys, and for each a key of its session id that all versions share.
    session_keys: Callable[[], tuple[Ints, Ints]] | None = None
    as_of: float | None = None  # when it was read, if conversations may have gone on since
    scored_at: float | None = None  # of production traffic, the time by which its verdicts knew every score
    unmatched_scores: Callable[[], dict[str, ScoreCounts]] | None = None  # by name, read on demand
    tools_called: Callable[[], set[str]] | None = None  # read on demand
    split: Split | None = None  # if it sent traffic to both runs' versions at once
    split_key: Ints | None = None  # 0 on traffic outside that split
    waiting: Sequence[float] = ()  # the starts of conversations that have not been scored yet
    live: bool = False  # it still grows, so it will be compared again and again
    run_id: str | None = None
    agent_id: str | None = None
    agent_version: str | None = None
    specs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # documents by fingerprint
    started: datetime | None = None
    ended: datetime | None = None
    received: int | None = None  # traces in scope before sampling
    pruned: int = 0  # traces that were in the run and have been deleted
    dropped_spans: int = 0  # by the SDK, over all that was received
    spans_per_trace: float = 1.0

    def __len__(self) -> int:
        return len(self.trace)

    def where(self, keep: Bools) -> "RunTable":
        """The rows that `keep` marks, with their verdicts."""
        if keep.all():
            return self
        kept, new_row = np.flatnonzero(keep), np.cumsum(keep) - 1

        def verdicts(rule: RuleColumn) -> RuleColumn:
            own = keep[rule.rows]
            metrics = {name: values[own] for name, values in rule.metrics.items()}
            return replace(replace(rule, **_arrays(rule, own)), rows=new_row[rule.rows[own]], metrics=metrics)

        return replace(
            self,
            **_arrays(self, keep),
            rules=list(map(verdicts, self.rules)),
            measures={name: values[keep] for name, values in self.measures.items()},
            tasks=self.tasks and self.tasks._replace(ids=[self.tasks.ids[row] for row in kept.tolist()]),
            text=lambda rows, rule: self.text(kept[rows], rule),
        )


def _arrays(columns: RunTable | RuleColumn, keep: Bools) -> dict[str, Any]:
    return {name: value[keep] for name, value in vars(columns).items() if isinstance(value, np.ndarray)}
