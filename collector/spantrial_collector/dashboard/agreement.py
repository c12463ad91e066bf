"""How well a rule agrees with the labels, and the labellers with each other."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from starlette.responses import Response

from spantrial_collector.dashboard import labeller
from spantrial_collector.dashboard.fetch import traces_by_id
from spantrial_collector.dashboard.page_cache import PageCache
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.dashboard.verdicts import verdicts_in
from spantrial_collector.evaluation.labels.matching import queue
from spantrial_collector.evaluation.labels.operations import calibration_of
from spantrial_collector.evaluation.labels.rounds import Pool, pools
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.service import Service
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.labels.results import FEWEST_RANDOM_LABELS, PAIRS_REPORTED, UNNAMED, Calibration

DISPUTES_A_PAGE = 20


class Findings(NamedTuple):
    calibration: Calibration
    disputed: list[dict[str, Any]]  # traces whose labellers differ
    left: dict[Pool, int]  # traces that each kind of round could hand to this labeller


_findings: PageCache[Findings] = PageCache(8)


def page(request: PageRequest, run: Run, rule: str, drawn: list[dict[str, Any]]) -> Response:
    """`drawn` is the round that the reader has just finished, if any."""
    name, service = labeller.remembered(request), request.service
    [state] = request.rows(sql_file(__file__, "labels_stamp"), {"rule": rule})
    key = run.id, run.pruned, rule, name, *state.values()  # not a stamp: an older answer would mislead
    found = request.cached(_findings, key, None, partial(_find, service, run, rule, name))
    request.watching = True  # others may be labelling
    disputed = request.paged(DISPUTES_A_PAGE, found.disputed)
    # The verdict on a skipped trace stays hidden, since it may be drawn again.
    answered = [row["trace_id"] for row in drawn if row["passed"] is not None]
    verdicts = verdicts_in(service, answered, run.number)
    shown = [row["trace_id"] for row in (*drawn, *disputed)]
    return request.page(
        "agreement",
        run=run,
        rule=rule,
        labeller=name,
        calibration=found.calibration,
        left=found.left,
        disputed=disputed,
        drawn=drawn,
        verdicts={v["trace_id"]: v for v in verdicts if v["rule_name"] == rule},
        inputs=traces_by_id(service, shown, "left(input, 200) as input"),
        enough=FEWEST_RANDOM_LABELS,
        unnamed=UNNAMED,
        pairs_reported=PAIRS_REPORTED,
    )


def _find(service: Service, run: Run, rule: str, name: str) -> Findings:
    queued = queue(service.database, run, rule)
    labelled = queued.rows.select(["trace_id", "votes"]).take(np.flatnonzero(queued.labelled)).to_pylist()
    return Findings(
        calibration_of(queued, rule),
        [row for row in labelled if len({vote["passed"] for vote in row["votes"]}) > 1],
        {pool: len(rows) for pool, rows in pools(queued, name).items()},
    )
