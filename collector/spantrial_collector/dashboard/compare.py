"""Two runs compared, and one of their flips."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from starlette.responses import HTMLResponse, RedirectResponse, Response

from spantrial_collector.dashboard.compared_runs import key_and_stamp, max_age, runs_and_options
from spantrial_collector.dashboard.explanations import explained
from spantrial_collector.dashboard.fetch import with_conversation
from spantrial_collector.dashboard.page_cache import PageCache, Pending
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.evaluation.comparisons.operations import compare_stored
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.options import MEASURES, RULE_METRICS
from spantrial_evalrules.errors import NotFound
from spantrial_evalrules.explain.difference import first_difference
from spantrial_evalrules.report.data import FLIPS_INCLUDED
from spantrial_evalrules.report.html import to_html
from spantrial_evalrules.report.results import EvalCompareFlip

FLIPS_A_PAGE = 10
WAYS = ("", "regressed", "fixed")
_comparisons: PageCache[Comparison] = PageCache(6)  # each holds its runs' columns, for the flips


class Flips:
    """The flips of the rule and the direction that the URL names."""

    def __init__(self, request: PageRequest, comparison: Comparison) -> None:
        rule, way, groups = request.text("rule"), request.choice("way", WAYS), comparison.flip_groups
        self._all = comparison.flips
        self._ranges = [
            range(end - group.count, end)
            for group, end in zip(groups, accumulate(group.count for group in groups), strict=True)
            if rule in ("", group.rule_name) and way in ("", WAYS[1 + group.fixed])
        ]
        self.count = sum(map(len, self._ranges))

    def between(self, start: int, stop: int) -> Sequence[EvalCompareFlip]:
        found: list[EvalCompareFlip] = []
        for group in self._ranges:
            if part := group[max(start, 0) : max(stop, 0)]:
                found += self._load(part)
            start, stop = start - len(group), stop - len(group)
        return found

    def _load(self, part: range) -> Sequence[EvalCompareFlip]:
        try:
            return self._all[part.start : part.stop]
        except ValueError:  # some of their traces have left the run since it was compared
            raise Pending from None


def compare(request: PageRequest) -> Response:
    if len(request.texts("b")) > 1:  # the Runs page has one form for both pages
        candidates = [b for b in request.texts("b") if b != request.text("a")]
        return RedirectResponse(request.link("/rank" if candidates[1:] else "/compare", b=candidates), 303)
    comparison = _comparison(request)
    flips = Flips(request, comparison)
    shown = request.paged(
        FLIPS_A_PAGE, lambda offset, limit: flips.between(offset, offset + limit), flips.count
    )
    metrics = dict.fromkeys([*RULE_METRICS, *MEASURES, comparison.metric])
    a, b, options = runs_and_options(request)
    words = explained(request, a, b, options)
    return request.page(
        "compare", options=options, words=words, comparison=comparison, metrics=metrics, shown=shown
    )


def report(request: PageRequest) -> Response:
    saved_as = {"content-disposition": 'attachment; filename="comparison.html"'}
    comparison, words = _comparison(request), explained(request, *runs_and_options(request))
    if words is None:
        raise Pending
    return HTMLResponse(to_html(replace(comparison, worse_groups=words.worse_groups())), headers=saved_as)


def flip(request: PageRequest) -> Response:
    comparison = _comparison(request)
    flips = Flips(request, comparison)
    place, found = _find(request, flips)
    request.watching = False  # the next flip is found by its place, which must hold still
    a, b = (with_conversation(request.service, trace_id) for trace_id in (found.a_trace_id, found.trace_id))
    return request.page(
        "flip",
        comparison=comparison,
        flip=found,
        place=place,
        count=flips.count,
        a=a,
        b=b,
        difference=first_difference(a, b),
    )


def _find(request: PageRequest, flips: Flips) -> tuple[int, EvalCompareFlip]:
    """A monitor's flips move as traffic comes, so the trace id in the URL wins over the position."""
    place, trace_id = request.position("n"), request.text("trace")
    for start, stop in (place - 1, place), (0, FLIPS_INCLUDED if trace_id else 0):
        for at, each in enumerate(flips.between(start, stop), start + 1):
            if trace_id in ("", each.trace_id):
                return at, each
    raise NotFound("This comparison has no such flip; its traces may have been pruned or scored again.")


def _comparison(request: PageRequest) -> Comparison:
    a, b, options = runs_and_options(request)
    work = partial(compare_stored, request.service, a.id, b.id, options)
    live_rules = [spec for run in (a, b) if run.status == "running" for spec in run.rules]
    key, stamp = key_and_stamp(request, (a, b), options)
    return request.cached(_comparisons, key, stamp, work, max_age=max_age(live_rules))
