"""Finding traces and sessions."""

from functools import partial

from starlette.responses import Response

from spantrial_collector.dashboard.fetch import TRACE_ID, traces_by_id
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.evaluation.runs.scope import PURPOSES
from spantrial_collector.store.sql_files import sql_file

ROWS_A_PAGE = 25
EXACT = {"agent": "agent_id", "version": "agent_version", "environment": "environment", "user": "user_id"}
STATES = {
    "": "true",
    "error": "status = 'error'",
    "failed": "not outcome",
    "succeeded": "outcome",
    "incomplete": "not complete",
}
ORDERS = {"newest": "start_ns", "slowest": "duration_ms", "costliest": "cost_usd"}
_SHOWN = (
    "name, agent_id, agent_version, session_id, user_id, start_time, status, complete, outcome, duration_ms, "
    "input_tokens + output_tokens as tokens, cost_usd, left(input, 200) as input, left(output, 200) as output"
)


def page(request: PageRequest) -> Response:
    """The list of traces or of sessions. Only ids and figures are cached, so pruned text is never shown."""
    what, order = request.path.removeprefix("/"), ORDERS[request.choice("order", ORDERS)]
    where, params = _filters(request)
    sql = partial(sql_file(__file__, f"find_{what}").format, where=where, order=order)
    names = request.cached_rows("select distinct agent_id, agent_version from stored_traces limit 1000")
    found = request.paged(
        ROWS_A_PAGE, lambda offset, limit: request.cached_rows(sql(offset=offset, limit=limit), params)
    )
    texts = traces_by_id(request.service, [row["trace_id"] for row in found], _SHOWN)
    request.live |= not names
    own = [row for row in names if request.text("agent") in ("", row["agent_id"])]
    return request.page(
        "list",
        what=what,
        found=found,
        rows=[texts[row["trace_id"]] | row for row in found if row["trace_id"] in texts],
        choices={
            "agent": sorted({row["agent_id"] for row in names} - {None}),
            "version": sorted({row["agent_version"] for row in own} - {None}),
            "state": list(STATES)[1:],
            "purpose": PURPOSES,
        },
        orders=ORDERS,
        carried=[name for name in ("environment", "user") if request.text(name)],
    )


def _filters(request: PageRequest) -> tuple[str, dict[str, str]]:
    params = {column: request.text(name) for name, column in EXACT.items() if request.text(name)}
    if purpose := request.choice("purpose", ("", *PURPOSES)):
        params["purpose"] = purpose
    conditions = [STATES[request.choice("state", STATES)], *(f"{column} = ${column}" for column in params)]
    if words := request.text("q").strip():
        params["words"] = words
        exact = "lower($words) in (trace_id, sender_trace_id) or $words in (session_id, user_id, case_id)"
        conditions.append(f"({exact})" if TRACE_ID.fullmatch(words.lower()) else f"({exact} or {_IN_TEXT})")
    return " and ".join(conditions), params


_IN_TEXT = (
    "list_contains(tools, $words) or contains(lower(input), lower($words)) "
    "or contains(lower(output), lower($words))"
)
