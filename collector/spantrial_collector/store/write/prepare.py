"""The work on a request that needs no store, so that it overlaps with another request's commit."""

import hashlib
import logging
from collections import defaultdict
from dataclasses import dataclass, field, replace

import orjson
import pyarrow as pa

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects import map_span
from spantrial_collector.ingest.prices import PriceList
from spantrial_collector.ingest.records import Batch, MappedSpan, RawLog, RawSpan
from spantrial_collector.ingest.rollup import RolledUp, roll_up_runs
from spantrial_collector.ingest.scores.rows import event_scores, signal_score
from spantrial_collector.store.large_spans import LARGE_SPAN_BYTES
from spantrial_collector.store.rows import (
    SPAN_SCHEMA,
    TRACE_SCHEMA,
    Row,
    Rows,
    sizes_of,
    span_row,
    to_json,
    to_table,
)

SIGNAL_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("span_id", "signal", "agent_id", "agent_version", "session_id")]
    + [("count", pa.int64()), ("time", pa.timestamp("us", "UTC"))]
)
MAX_SIGNAL_COUNT = 2**40
MANY_ROWS = 64  # fewer are turned into Arrow together with the rest of their commit

log = logging.getLogger("spantrial")


@dataclass(slots=True)
class Prepared:
    spans: Rows = field(default_factory=list)  # a trace's are adjacent
    span_ids: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    # The traces that those spans make if the store has no others. Children arrive before their parents, so
    # spans without a root are rolled up later, on a refresh.
    rolled_up: Rows = field(default_factory=list)
    # By trace id: where its spans start and end, and its place in `rolled_up`.
    traces: dict[str, tuple[int, int, int | None]] = field(default_factory=dict)
    logs: list[RawLog] = field(default_factory=list)
    signals: list[Row] = field(default_factory=list)
    scores: Rows = field(default_factory=list)
    specs: dict[str, str] = field(default_factory=dict)  # by fingerprint
    span_count: int = 0
    large_bytes: int = 0
    duplicates: int = 0  # within the request

    def cut(self, count: int) -> "tuple[Prepared, Prepared]":
        """The first `count` spans, and all else. A trace that is cut in two is rolled up on a refresh."""
        return self._with_spans(Prepared(), 0, count), self._with_spans(self, count, len(self.sizes))

    def _with_spans(self, other: "Prepared", first: int, last: int) -> "Prepared":
        traces: dict[str, tuple[int, int, int | None]] = {}
        kept: list[int] = []  # places in `rolled_up`, which are adjacent
        for trace_id, (start, end, place) in self.traces.items():
            if start < last and end > first:
                new_place = None
                if place is not None and first <= start and end <= last:
                    new_place = len(kept)
                    kept.append(place)
                traces[trace_id] = max(start - first, 0), min(end, last) - first, new_place
        return replace(
            other,
            spans=self.spans[first:last],
            span_ids=self.span_ids[first:last],
            sizes=self.sizes[first:last],
            rolled_up=self.rolled_up[kept[0] : kept[-1] + 1] if kept else [],
            traces=traces,
        )


def prepare(batch: Batch, prices: PriceList) -> Prepared:
    prepared = Prepared(logs=[log for log in batch.logs if log.trace_id], span_count=len(batch.spans))
    scores: list[Row] = []
    by_trace: defaultdict[str, dict[str, RawSpan]] = defaultdict(dict)
    for raw in batch.spans:
        attributes = raw.attributes
        if attr.SIGNAL in attributes:
            if attributes[attr.SIGNAL] == attr.SCORE:
                scores.append(signal_score(raw))
            else:
                prepared.signals.append(_signal_row(raw))
            continue
        if attr.SPEC in attributes:
            _add_spec(prepared.specs, raw)
        by_trace[raw.trace_id].setdefault(raw.span_id, raw)
    kept = len(prepared.signals) + len(scores) + sum(map(len, by_trace.values()))
    prepared.duplicates = len(batch.spans) - kept
    scores += [score for raw in batch.spans if raw.events for score in event_scores(raw)]
    prepared.scores = scores + [score for record in batch.logs for score in event_scores(record)]
    rows: list[Row] = []
    rolled_up: list[Row] = []
    for trace_id, raws in by_trace.items():
        spans = list(map(map_span, raws.values()))
        runs = roll_up_safely(spans, prices) if any(map(_may_be_top, reversed(spans))) else []
        own = list(map(span_row, spans))
        size = sum(sizes := sizes_of(own))
        is_one_run = len(runs) == 1  # of several, a refresh moves the spans to the ids of their runs
        prepared.traces[trace_id] = len(rows), len(rows) + len(own), len(rolled_up) if is_one_run else None
        if is_one_run:
            rolled_up.append((*runs[0].row, size, None, None))
        rows += own
        prepared.span_ids += raws
        prepared.sizes += sizes
        if size > LARGE_SPAN_BYTES * len(own):
            prepared.large_bytes += size
    prepared.spans, prepared.rolled_up = rows, rolled_up
    if len(rows) >= MANY_ROWS:
        prepared.spans, prepared.rolled_up = to_table(rows, SPAN_SCHEMA), to_table(rolled_up, TRACE_SCHEMA)
    return prepared


def roll_up_safely(
    spans: list[MappedSpan], prices: PriceList, *, first_keeps_id: bool = True
) -> list[RolledUp]:
    """A trace that cannot be read gets a bare, incomplete row: it holds up no other, and can be pruned."""
    try:
        return roll_up_runs(spans, prices, first_keeps_id=first_keeps_id)
    except Exception:
        log.exception("Trace %s is stored, but could not be summed up", spans[0].raw.trace_id)
    bare = [map_span(span.raw._replace(attributes={}, events=None)) for span in spans]
    [run] = roll_up_runs(bare, prices, first_keeps_id=first_keeps_id)
    return [RolledUp(run.row._replace(complete=False), run.root_id, spans)]


def _may_be_top(span: MappedSpan) -> bool:
    return span.raw.parent_span_id is None or span.kind == "agent" or attr.ROOT in span.raw.attributes


def _add_spec(specs: dict[str, str], raw: RawSpan) -> None:
    """The declared fingerprint wins over the text's hash, since the SDK masks secrets in the text."""
    text = raw.attributes[attr.SPEC]
    text = text if isinstance(text, str) else to_json(text)
    declared = raw.attributes.get(attr.SPEC_FINGERPRINT) or raw.origin.resource.get(attr.SPEC_FINGERPRINT)
    fingerprint = str(declared or hashlib.sha256(text.encode()).hexdigest())
    if fingerprint not in specs and _is_object(text):
        specs[fingerprint] = text


def _is_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def _signal_row(raw: RawSpan) -> Row:
    keys = attr.SIGNAL, attr.AGENT_ID, attr.AGENT_VERSION, attr.CONVERSATION_ID
    texts = [None if (value := raw.attributes.get(key)) is None else str(value) for key in keys]
    count = raw.attributes.get(attr.SIGNAL_COUNT)
    count = count if type(count) is int and 0 <= count < MAX_SIGNAL_COUNT else None
    return raw.trace_id + raw.span_id, texts[0] or "", *texts[1:], count, raw.start_ns // 1000
