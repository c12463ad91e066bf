"""Several runs ranked, with a chart of quality against cost."""

from functools import partial

from starlette.responses import HTMLResponse, Response

from spantrial_collector.dashboard.compared_runs import chosen_options, key_and_stamp, wait_for
from spantrial_collector.dashboard.cost_chart import cost_chart
from spantrial_collector.dashboard.page_cache import PageCache
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.evaluation.comparisons.ranking import rank
from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_evalrules.compare.options import MEASURES, RULE_METRICS
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rank.ranking import Ranking
from spantrial_evalrules.rank.runs import for_each_of
from spantrial_evalrules.report.html import to_html

_rankings: PageCache[Ranking] = PageCache(32)


def page(request: PageRequest) -> Response:
    ranking = _ranking(request)
    rules = dict.fromkeys(row.rule_name for each in ranking.standings for row in each.per_rule)
    metrics = dict.fromkeys([*RULE_METRICS, *MEASURES, ranking.metric])
    return request.page(
        "rank",
        ranking=ranking,
        chart=cost_chart(ranking),
        rules=rules,
        metrics=metrics,
        options=chosen_options(request),
    )


def report(request: PageRequest) -> Response:
    saved_as = {"content-disposition": 'attachment; filename="ranking.html"'}
    return HTMLResponse(to_html(_ranking(request), "Ranking"), headers=saved_as)


def _ranking(request: PageRequest) -> Ranking:
    if not (request.text("a") and request.texts("b")):
        raise InvalidInput("Choose a baseline and some candidates on the Runs page.")
    options = chosen_options(request)
    for_each_of(len(request.texts("b")), options)
    runs = [get_run(request.service, name) for name in (request.text("a"), *request.texts("b"))]
    wait_for(request, runs)
    # The form keeps its rule when the metric changes to one that no rule has.
    rank_by = None if options.metric in MEASURES else request.text("rank_by") or None
    key, stamp = key_and_stamp(request, runs, options)
    work = partial(rank, request.service, runs[0].id, [run.id for run in runs[1:]], options, rank_by)
    return request.cached(_rankings, (key, rank_by), stamp, work)
