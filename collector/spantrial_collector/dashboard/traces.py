"""A trace's page, one span of it, and a session's page."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import orjson
from starlette.responses import Response

from spantrial_collector.dashboard import labeller
from spantrial_collector.dashboard.fetch import read_trace, read_traces, traces_by_id, turns_of
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.dashboard.rule_form import question
from spantrial_collector.dashboard.verdicts import Row, latest_verdicts, read_verdicts, runs_holding
from spantrial_collector.ingest.dialects import view_span
from spantrial_collector.store.rows import RAW_COLUMNS, raw_spans, trace_ids
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import NotFound
from spantrial_evalrules.judge.images import held_images
from spantrial_evalrules.labels.results import UNNAMED
from spantrial_evalrules.trace import Span
from spantrial_evalrules.verdict import RuleSpec

TURNS_A_PAGE = 30
RUNS_A_PAGE = 10
SCORES_OF_A_TRACE, SCORES_OF_A_TURN = 200, 10
MOST_SPANS_WATCHED = 500  # a larger page is too much to fetch every few seconds
DEEPEST_INDENT = 10
THINNEST_BAR = 0.6  # percent


@dataclass(frozen=True, slots=True)
class Bar:
    span: Span
    depth: int
    left: float
    width: float


def trace(request: PageRequest) -> Response:
    service, found = request.service, read_trace(request.service, request.required("id"))
    ids, bars, turns = [found.trace_id], _waterfall(found.spans), turns_of(service, found)
    chosen = next((bar.span for bar in bars if bar.span.span_id == request.text("span")), None)
    runs = runs_holding(service, ids)
    shown_runs = request.paged(RUNS_A_PAGE, runs, name="runs_page")
    labels = request.rows("from labels where trace_id = ? order by rule_name, labelled_at", ids)
    questions = _questions(runs)
    questions |= {row["rule_name"]: "" for row in labels if row["rule_name"] not in questions}
    request.watching = len(bars) <= MOST_SPANS_WATCHED  # for late spans, scores and verdicts
    return request.page(
        "trace",
        trace=found,
        bars=bars,
        span=chosen or (bars[0].span if bars else None),
        turns=[turn["trace_id"] for turn in turns],
        turns_a_page=TURNS_A_PAGE,
        tags=_tags(turn for turn in turns if turn["trace_id"] == found.trace_id),
        scores=_scores(request, ids, SCORES_OF_A_TRACE),
        runs=shown_runs,
        verdicts=read_verdicts(service, ids, shown_runs),
        labels=labels,
        questions=questions,
        labeller=labeller.remembered(request),
        unnamed=UNNAMED,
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


def image(request: PageRequest) -> Response:
    """Always sent as PNG, JPEG, GIF or WebP, none of which can run a script."""
    for each in read_trace(request.service, request.required("id")).spans:
        if held := held_images(each).get(request.required("digest")):
            return Response(b64decode(held.base64), media_type=held.media_type)
    raise NotFound("This trace holds no such image.")


def session(request: PageRequest) -> Response:
    """Named by any of its turns, since one session id may serve several agents and versions."""
    named = read_trace(request.service, request.required("trace"))
    turns = turns_of(request.service, named)
    if not (shown := request.paged(TURNS_A_PAGE, [turn["trace_id"] for turn in turns])):
        raise NotFound(f"This conversation ends at turn {len(turns):,}.")
    request.watching = True
    judged = [*shown, turns[-1]["trace_id"]]  # a verdict on the session is kept with its last turn
    return request.page(
        "session",
        named=named,
        whole=_as_a_whole(turns),
        tags=_tags(turns),
        shown=shown,
        turns=read_traces(request.service, shown),
        verdicts=latest_verdicts(request.service, judged),
        scores=_scores(request, shown, SCORES_OF_A_TURN),
    )


def _questions(runs: Sequence[Row]) -> dict[str, str]:
    """What each rule asks, as the latest run that has it puts it."""
    found: dict[str, str] = {}
    for run in runs:
        for name, spec in zip(run["rules"] or (), run["specs"] or (), strict=True):
            if name not in found:
                found[name] = question(RuleSpec(**orjson.loads(spec)))
    return found


def _as_a_whole(turns: Sequence[Row]) -> Row:
    """As the view `sessions` has it."""
    costs = [turn["cost_usd"] for turn in turns if turn["cost_usd"] is not None or turn["llm_calls"]]
    return {
        "turns": len(turns),
        "user_id": next((turn["user_id"] for turn in turns if turn["user_id"] is not None), None),
        "outcome": next((turn["outcome"] for turn in reversed(turns) if turn["outcome"] is not None), None),
        "status": "error" if any(turn["status"] == "error" for turn in turns) else "ok",
        "complete": all(turn["complete"] for turn in turns),
        "duration_ms": sum(turn["duration_ms"] for turn in turns),
        "cost_usd": None if not costs or None in costs else sum(costs),
    }


def _tags(turns: Iterable[Row]) -> dict[str, str]:
    return {key: value for turn in turns for key, value in turn["tags"] or ()}


def _scores(request: PageRequest, ids: Sequence[str], most: int) -> list[Row]:
    sql = sql_file(__file__, "trace_scores").format(most=most)
    return request.service.database.rows(sql, wanted=trace_ids(ids))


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
