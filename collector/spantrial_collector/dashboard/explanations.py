"""Explanations on the compare page and the drift card, and the traces of one of their slices."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from starlette.responses import Response

from spantrial_collector.dashboard.compared_runs import key_and_stamp, runs_and_options
from spantrial_collector.dashboard.fetch import traces_by_id
from spantrial_collector.dashboard.page_cache import PageCache, Pending
from spantrial_collector.dashboard.request import PageRequest, url
from spantrial_collector.dashboard.verdicts import verdicts_in
from spantrial_collector.evaluation.explanations.operations import explain
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import NotFound
from spantrial_evalrules.explain.explanation import Explanation
from spantrial_evalrules.explain.report import Wording, with_fewer_ids
from spantrial_evalrules.explain.results import Slice

ROWS_A_PAGE = 25
_SHOWN = "session_id, start_time, left(input, 200) as input, left(output, 200) as output"
_whole: PageCache[Explanation] = PageCache(3)  # each holds the ids of its slices' traces
_without_ids: PageCache[Explanation] = PageCache(64)


class Explained(Wording):
    """With the addresses of its slices and examples."""

    def __init__(self, found: Explanation, params: dict[str, object]) -> None:
        super().__init__(found)
        self._params = params

    def link(self, each: Slice, trace_id: str = "") -> str:
        if trace_id:
            return url("/trace", id=trace_id)
        return url("/slice", **self._params, n=each.name, label=each.label)


def explained(request: PageRequest, a: Run, b: Run | None, options: Options) -> Explained | None:
    """None until it is ready. The page does not wait for it."""
    try:
        found = _cached(request, _without_ids, a, b, options, partial(with_fewer_ids, count=0))
    except Pending:
        return None
    return Explained(found, _params(a, b, options))


def one_run(request: PageRequest) -> Response:
    run = get_run(request.service, request.required("id"))
    options = Options(grader=request.text("rule") or None)
    return request.page("explain", run=run, words=explained(request, run, None, options))


def slice_page(request: PageRequest) -> Response:
    if request.text("b"):
        a, b, options = runs_and_options(request)
    else:
        a, b, options = get_run(request.service, request.required("a")), None, Options()
    options = replace(options, grader=request.text("rule") or None)
    found = _cached(request, _whole, a, b, options, lambda whole: whole)
    chosen, side = _find(request, found), request.choice("side", ("b", "a"))
    ids = chosen.a_trace_ids if side == "a" else chosen.b_trace_ids
    shown = request.paged(ROWS_A_PAGE, ids)
    rows = traces_by_id(request.service, shown, _SHOWN)
    verdicts = verdicts_in(request.service, shown, (b if b and side == "b" else a).number)
    return request.page(
        "slice",
        words=Explained(found, _params(a, b, options)),
        slice=chosen,
        side=side,
        shown=shown,
        options=options,
        rows=[rows[trace_id] for trace_id in shown if trace_id in rows],
        verdicts={row["trace_id"]: row for row in verdicts if row["rule_name"] == chosen.rule_name},
    )


def _find(request: PageRequest, found: Explanation) -> Slice:
    """A monitor's slices change places as traffic comes, so the label in the URL wins over the number."""
    name, label = request.required("n"), request.text("label")
    alike = [each for each in found.numbered() if ("." in each.name) == ("." in name)]
    same = [each for each in alike if label in ("", each.label)]
    for each in [each for each in same if each.name == name] or same * bool(label):
        return each
    raise NotFound("This explanation has no such group now; new traces may have changed it.")


def _params(a: Run, b: Run | None, options: Options) -> dict[str, object]:
    metric = None if options.metric == "pass_rate" else options.metric
    return {
        "a": a.id,
        "b": b and b.id,
        "metric": metric,
        "threshold": options.threshold,
        "rule": options.grader,
    }


def _cached(
    request: PageRequest,
    cache: PageCache[Explanation],
    a: Run,
    b: Run | None,
    options: Options,
    kept: Callable[[Explanation], Explanation],
) -> Explanation:
    options = replace(options, by=None, guards=())
    key, stamp = key_and_stamp(request, (a, b or a), options)
    return request.cached(
        cache,
        (key, b is None),
        stamp,
        lambda: kept(explain(request.service, a.id, options, b.id if b else None)),
    )
