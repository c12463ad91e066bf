"""A trace's page, one span of it, and a session's page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from starlette.responses import Response

from spantrial_collector.dashboard.fetch import read_trace, read_traces, read_verdicts, traces_by_id, turn_ids
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.ingest.dialects import view_span
from spantrial_collector.store.rows import RAW_COLUMNS, raw_spans
from spantrial_evalrules.errors import NotFound
from spantrial_evalrules.trace import Span

TURNS_A_PAGE = 30
DEEPEST_INDENT = 10
THINNEST_BAR = 0.6  # percent


@dataclass(frozen=True, slots=True)
class Bar:
    span: Span
    depth: int
    left: float
    width: float


def trace(request: PageRequest) -> Response:
    found = read_trace(request.service, request.required("id"))
    bars = _waterfall(found.spans)
    chosen = next((bar.span for bar in bars if bar.span.span_id == request.text("span")), None)
    return request.page(
        "trace",
        trace=found,
        bars=bars,
        span=chosen or (bars[0].span if bars else None),
        turns=turn_ids(request.service, found),
        verdicts=read_verdicts(request.service, [found.trace_id]),
    )


def span(request: PageRequest) -> Response:
    """The part of a trace's page that changes when another span is chosen."""
    wanted = {"trace": request.required("id"), "span": request.required("span")}
    for row in traces_by_id(request.service, [wanted["trace"]], "first_batch, batch").values():
        table = request.service.database.read(
            f"select {', '.join(RAW_COLUMNS)} from stored_spans where trace_id = $trace and span_id = $span "
            f"and batch between {row['first_batch']} and {row['batch']}",
            wanted,
        )
        for raw in raw_spans(table):
            return request.page("span", span=view_span(raw))
        for known in read_trace(request.service, wanted["trace"]).spans:  # a call without a span
            if known.span_id == wanted["span"]:
                return request.page("span", span=known)
    raise NotFound("There is no such span; its trace may have been pruned.")


def session(request: PageRequest) -> Response:
    """Named by any of its turns, since one session id may serve several agents and versions."""
    named = read_trace(request.service, request.required("trace"))
    ids = turn_ids(request.service, named)
    if not (shown := request.paged(TURNS_A_PAGE, ids)):
        raise NotFound(f"This session ends at turn {len(ids):,}.")
    verdicts = {(v["trace_id"], v["rule_name"]): v for v in reversed(read_verdicts(request.service, shown))}
    turns, latest = read_traces(request.service, shown), list(verdicts.values())[::-1]
    return request.page("session", named=named, count=len(ids), shown=shown, turns=turns, verdicts=latest)


def _waterfall(spans: Sequence[Span]) -> list[Bar]:
    starts = {each.span_id: each.start_time.timestamp() * 1000 if each.start_time else 0 for each in spans}
    first = min(starts.values(), default=0)
    length = max((starts[each.span_id] - first + each.duration_ms for each in spans), default=0) or 1
    bars = []
    for each, depth in _nested(spans):
        width = max(100 * each.duration_ms / length, THINNEST_BAR)
        left = min(100 * (starts[each.span_id] - first) / length, 100 - width)
        bars.append(Bar(each, min(depth, DEEPEST_INDENT), round(left, 2), round(width, 2)))
    return bars


def _nested(spans: Sequence[Span]) -> Iterator[tuple[Span, int]]:
    """Each span before its children. One whose parent is missing, or its own descendant, stands as a root."""
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for each in spans:
        children[each.parent_span_id].append(each)
    left = {each.span_id for each in spans}
    roots = [each for each in spans if each.parent_span_id not in left]
    pending = [(each, 0) for each in reversed([*roots, *spans])]
    while left:
        each, depth = pending.pop()
        if each.span_id in left:
            left.remove(each.span_id)
            yield each, depth
            pending += [(child, depth + 1) for child in reversed(children[each.span_id])]
