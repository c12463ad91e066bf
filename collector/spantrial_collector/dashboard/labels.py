"""Labelling in rounds, where nothing of the rule's verdicts shows until the end, or on a trace's page."""

from contextlib import suppress
from datetime import timedelta
from typing import get_args

from starlette.responses import RedirectResponse, Response

from spantrial_collector.dashboard import agreement, labeller
from spantrial_collector.dashboard.fetch import with_conversation
from spantrial_collector.dashboard.request import PageRequest, go_to, url
from spantrial_collector.dashboard.rule_form import question
from spantrial_collector.evaluation.labels.names import rule_names
from spantrial_collector.evaluation.labels.operations import save_labels
from spantrial_collector.evaluation.labels.rounds import Pool, draw_round, keep_unanswered
from spantrial_collector.evaluation.runs.lifecycle import get_run, list_runs
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput, NotFound
from spantrial_evalrules.labels.results import Label

ROUND = 10
HOLD = timedelta(hours=1)
RUNS_A_PAGE = 10
ANSWERS = {"pass": True, "fail": False, "withdraw": None}
POOLS: dict[str, Pool] = {pool: pool for pool in get_args(Pool)}
NOTHING_LEFT = {
    "unlabelled": "Every trace that this rule scored is labelled, or is in someone else's round.",
    "second_opinion": "No trace that others have labelled waits for your opinion.",
    "skipped": "Every trace that you skipped is labelled, or is in someone else's round.",
}


def page(request: PageRequest) -> Response:
    if not request.text("run"):
        return _index(request)
    run = get_run(request.service, request.text("run"))
    specs = {spec.name: spec for spec in run.rules}
    spec, place = specs[request.choice("rule", specs)], request.position("n")
    # Someone else who follows a link to a round must not answer in its labeller's name.
    drawn = request.rows(
        sql_file(__file__, "round"), [request.text("round"), spec.name, labeller.remembered(request)]
    )
    left = [row for row in drawn if row["place"] >= place]  # a pruned trace leaves a gap
    if not left:
        return agreement.page(request, run, spec.name, drawn)
    trace = with_conversation(request.service, left[0]["trace_id"])
    return request.page(
        "label",
        run=run,
        spec=spec,
        question=question(spec),
        drawn=drawn,
        at=len(drawn) - len(left),
        trace=trace,
        turns=(trace.conversation if spec.level == "session" else [*trace.history, trace]) or [trace],
    )


def draw(request: PageRequest) -> Response:
    """`of` is a run's id and a rule's name, so that one button can send both."""
    run_id, _, rule = request.required("of").partition(" ")
    run, pool = get_run(request.service, run_id), POOLS[request.choice("pool", POOLS)]
    name = labeller.given(request)
    drawn = draw_round(request.service, run, rule, ROUND, name, pool, HOLD)
    if not drawn.trace_ids:
        raise InvalidInput(NOTHING_LEFT[pool])
    return labeller.remember(go_to("/label", run=run.id, rule=rule, round=drawn.id), name)


def answer(request: PageRequest) -> Response:
    """Keeps the note whichever button was pressed. One that only moves gives the place to go `to`."""
    rule, round_id, place = request.required("rule"), request.required("round"), request.position("n")
    given, note = request.choice("answer", ["", "skip", *ANSWERS]), _note(request)
    name = labeller.given(request)
    drawn = request.rows(sql_file(__file__, "round"), [round_id, rule, name])
    for row in (row for row in drawn if row["place"] == place):  # none if it was pruned meanwhile
        passed = ANSWERS.get(given, row["passed"])
        if passed is None:
            keep_unanswered(request.service, round_id, row["trace_id"], note, skip=given == "skip")
            if not given and not request.text("to"):
                raise InvalidInput("Your note is kept. Choose Pass, Fail or Skip to go on.")
        if given in ANSWERS or (passed is not None and note != row["note"]):
            with suppress(NotFound):
                save_labels(request.service, [Label(row["trace_id"], rule, passed, note, name)])
    to = request.position("to") if request.text("to") else place + (given != "withdraw")
    return go_to("/label", run=request.text("run"), rule=rule, round=round_id, n=to)


def label_trace(request: PageRequest) -> Response:
    """From a trace's own page."""
    trace_id, name, note = request.required("trace"), labeller.given(request), _note(request)
    rule = rule_names(request.service.database)(request.text("rule"))
    if not request.text("answer"):
        raise InvalidInput("Choose Pass or Fail.")
    if not note and not request.text("editing"):  # the form did not show the earlier note
        earlier = "select note from labels where trace_id = ? and rule_name = ? and labeller = ?"
        note = "".join(row["note"] for row in request.rows(earlier, [trace_id, rule, name]))
    passed = ANSWERS[request.choice("answer", ANSWERS)]
    save_labels(request.service, [Label(trace_id, rule, passed, note, name)])
    return labeller.remember(RedirectResponse(url("/trace", id=trace_id) + "#labels", 303), name)


def _index(request: PageRequest) -> Response:
    every = list_runs(request.service)
    runs = request.paged(RUNS_A_PAGE, [run for run in every if run.status == "completed"])
    numbers = ", ".join(str(run.number) for run in runs) or "null"
    counts = request.rows(sql_file(__file__, "label_counts").format(runs=numbers))
    return request.page(
        "labels",
        runs=runs,
        monitored=any(run.kind == "monitor" and run.status == "running" for run in every),
        counts={(row["run"], row["rule_name"]): row["traces"] for row in counts},
        question=question,
        round=ROUND,
        labeller=labeller.remembered(request),
    )


def _note(request: PageRequest) -> str:
    return request.text("note").replace("\r\n", "\n").strip()
