"""Turns a page of a run into traces as rules see them, and rules' verdicts into rows."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import orjson
import pyarrow as pa

from spantrial_collector.evaluation.runs.models import VerdictRow
from spantrial_collector.evaluation.runs.pages import TRACE_COLUMNS
from spantrial_collector.ingest.dialects import view_spans
from spantrial_collector.ingest.dialects.history import History
from spantrial_collector.ingest.records import Origin
from spantrial_collector.store.oversized import LIMIT_VARIABLE
from spantrial_collector.store.rows import parse_rows, raw_rows
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rules import Evaluator, Rule
from spantrial_evalrules.trace import ReceivedScore, Session, Span, Trace
from spantrial_evalrules.verdict import VERDICT_STATUSES

LoadSpans = Callable[[str], Sequence[Span]]
Place = tuple[int, int]  # of a verdict: a position, and a rule's number
Chunks = Generator[list[VerdictRow], None, None]
Item = tuple[Rule, Trace | Session]
_TAGS = TRACE_COLUMNS.index("tags")
_STATUS_NUMBER = {status: number for number, status in enumerate(VERDICT_STATUSES)}


class SpanLoader:
    """Fetches the spans of all its traces when the first are asked for.

    Only the latest `keep` traces stay parsed: a whole page of them keeps the garbage collector busy.
    """

    def __init__(self, fetch: Callable[[], pa.Table], keep: int | None = None) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._raw: defaultdict[str, list[tuple[Any, ...]]] | None = None
        self._origins: dict[tuple[str, str], Origin] = {}
        self._viewed: dict[str, Sequence[Span]] = {}
        self._keep, self._history = keep, History()
        self.failure: Exception | None = None

    def __call__(self, trace_id: str) -> Sequence[Span]:
        with self._lock:
            if trace_id not in self._viewed:
                if len(self._viewed) == self._keep:
                    del self._viewed[next(iter(self._viewed))]
                raws = parse_rows(self._by_trace()[trace_id], self._origins)
                self._viewed[trace_id] = view_spans(raws, self._history)
            return self._viewed[trace_id]

    def release(self) -> None:
        """They are fetched again if they are asked for."""
        self._raw, self._viewed, self._history = None, {}, History()

    def _by_trace(self) -> defaultdict[str, list[tuple[Any, ...]]]:
        if self.failure:
            raise self.failure
        if self._raw is None:
            try:
                table = self._fetch()
            except Exception as error:
                self.failure = error
                raise
            self._raw = defaultdict(list)
            for trace_id, row in zip(table["trace_id"].to_pylist(), raw_rows(table), strict=True):
                self._raw[trace_id].append(row)
        return self._raw


def traces_of(table: pa.Table, spans: LoadSpans) -> list[Trace]:
    columns = [table[name].to_pylist() for name in TRACE_COLUMNS]
    columns[_TAGS] = [dict(pairs) if pairs else {} for pairs in columns[_TAGS]]
    traces = [
        Trace(**dict(zip(TRACE_COLUMNS, row, strict=True)), load_spans=spans)
        for row in zip(*columns, strict=True)
    ]
    if "scores" in table.column_names:
        for trace, scores in zip(traces, table["scores"].to_pylist(), strict=True):
            trace.scores = list(map(_score, orjson.loads(scores))) if scores else ()
    return traces


def _score(fields: dict[str, Any]) -> ReceivedScore:
    return ReceivedScore(time=datetime.fromtimestamp(fields.pop("time"), UTC), **fields)


class PageWork:
    """The verdicts that a page still lacks. `rules` are by their number in the run."""

    def __init__(
        self, page: pa.Table, fetch_spans: Callable[[], pa.Table], rules: Mapping[int, Rule]
    ) -> None:
        longest = max(Counter(page["conversation_key"].to_pylist()).values(), default=1)
        self._spans = SpanLoader(fetch_spans, keep=longest)
        self._too_large = set(page["trace_id"].filter(page["too_large"]).to_pylist())
        self._numbers = {rule.name: number for number, rule in rules.items()}
        self._positions: dict[str, int] = {}
        self.items: list[Item] = []

        whole = {number: getattr(rule, "level", "trace") == "session" for number, rule in rules.items()}
        marks = (page[name].to_pylist() for name in ("conversation_key", "position", "done"))
        rows = zip(*marks, traces_of(page, self._load_spans), strict=True)
        groups = [list(group) for _, group in groupby(rows, itemgetter(0))]
        lasts = [max(turn[1] for turn in turns if turn[1] is not None) for turns in groups]
        self._pending: Counter[int] = Counter()  # the verdicts that each position lacks
        # In the run's order, so that the traces that are done are those at its start.
        for last, turns in sorted(zip(lasts, groups, strict=True), key=itemgetter(0)):
            conversation = [turn[3] for turn in turns]
            for turn, (_, position, done, trace) in enumerate(turns):
                trace.conversation, trace.turn = conversation, turn
                # A conversation's verdict names its last turn, which the scope may have left out.
                self._positions[trace.trace_id] = last if position is None else position
                for number, rule in rules.items():
                    if position is None or (done and number in done) or (whole[number] and position != last):
                        continue
                    self.items.append((rule, Session(conversation) if whole[number] else trace))
                    self._pending[position] += 1

    def _load_spans(self, trace_id: str) -> Sequence[Span]:
        if trace_id in self._too_large:
            raise InvalidInput(
                "The conversation has too many spans to read; give each one a session id of its own, "
                f"or raise {LIMIT_VARIABLE}."
            )
        return self._spans(trace_id)

    def release_spans(self) -> None:
        """Traces refer to each other, so they would hold their spans until the garbage collector came."""
        self._spans.release()

    def first_unfinished(self, given: Iterable[VerdictRow], end: int) -> int:
        """The first position that lacks a verdict, now that these too have been given; else `end`."""
        self._pending -= Counter(row[0] for row in given)
        return min(self._pending, default=end)

    def place(self, rule: Rule, subject: Trace | Session) -> Place:
        return self._positions[subject.trace_id], self._numbers[rule.name]

    def items_of(self, rules: Collection[int]) -> list[Item]:
        return [item for item in self.items if self._numbers[item[0].name] in rules]

    def leave_out(self, judged: Collection[Place]) -> None:
        if judged:
            self.items = [item for item in self.items if self.place(*item) not in judged]

    def verdicts(self, evaluator: Evaluator, items: Sequence[Item] | None = None) -> Chunks:
        """Of `items`, by default all of them."""
        positions, numbers = self._positions, self._numbers
        for chunk in evaluator.evaluate(self.items if items is None else items):
            if self._spans.failure:  # the store's fault, which must not be kept as the rules'
                raise self._spans.failure
            yield [
                (
                    positions[v.trace_id],
                    numbers[v.rule_name],
                    _STATUS_NUMBER[v.status],
                    v.passed,
                    v.score,
                    v.reason,
                    v.metrics or None,
                    int(v.question_key[:15], 16) if v.question_key else None,
                )
                for v in chunk
            ]
