"""Finding traces and sessions."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from starlette.responses import Response

from spantrial_collector.dashboard.fetch import TRACE_ID, traces_by_id
from spantrial_collector.dashboard.request import PageRequest
from spantrial_collector.dashboard.search import SEARCHED, search
from spantrial_collector.evaluation.runs.scope import PURPOSES
from spantrial_collector.store.sql_files import sql_file


class Both(NamedTuple):
    """One idea in SQL: over a trace's columns, and as an aggregate of a session's turns."""

    traces: str
    sessions: str


ROWS_A_PAGE = 25
LONGEST_MENU = 300  # past this, a filter is typed
_OUTCOME = "arg_max(outcome, (start_ns, trace_id)) filter (outcome is not null)"
_COST = "if(bool_or(cost_usd is null and llm_calls > 0), null, sum(cost_usd))"
OF_EVERY_TURN = {"agent": "agent_id", "version": "agent_version"}
OF_ANY_TURN = {"environment": "environment", "user": "user_id"}
STATES = {
    "": Both("true", "true"),
    "error": Both("status = 'error'", "bool_or(status = 'error')"),
    "failed": Both("not outcome", f"not {_OUTCOME}"),
    "succeeded": Both("outcome", _OUTCOME),
    "incomplete": Both("not complete", "not bool_and(complete)"),
}
ORDERS = {
    "newest": Both("start_ns", "max(start_ns)"),
    "slowest": Both("duration_ms", "sum(duration_ms)"),
    "costliest": Both("cost_usd", _COST),
}
_SHOWN = (
    "name, agent_id, agent_version, session_id, user_id, start_time, status, complete, outcome, duration_ms, "
    "input_tokens + output_tokens as tokens, cost_usd, left(input, 200) as input, left(output, 200) as output"
)


def page(request: PageRequest) -> Response:
    """The list of traces or of sessions. Only ids and figures are cached, so pruned text is never shown."""
    what = request.path.removeprefix("/")
    sql, params = _query(request, what)
    agents = _names(request, "agent_id", "")
    versions = _names(request, "agent_version", request.text("agent"))
    found = request.paged(
        ROWS_A_PAGE, lambda offset, limit: request.cached_rows(sql(offset=offset, limit=limit), params)
    )
    texts = traces_by_id(request.service, [row["trace_id"] for row in found], _SHOWN)
    found[:] = [texts[row["trace_id"]] | row for row in found if row["trace_id"] in texts]
    request.live |= not request.traces_stamp[0]
    # Rows would slide between later pages, and a search would read all the text again.
    request.watching = found.number == 1 and not request.text("q")
    return request.page(
        "list",
        what=what,
        rows=found,
        choices={"agent": agents, "version": versions, "state": list(STATES)[1:], "purpose": PURPOSES},
        longest_menu=LONGEST_MENU,
        orders=ORDERS,
        carried=[name for name in (*OF_ANY_TURN, "tag") if request.text(name)],
    )


def _names(request: PageRequest, column: str, agent: str) -> list[str]:
    """The latest values of a column, and one more if a menu cannot hold them all."""
    rows = request.cached_rows(
        f"select {column} as name from stored_traces where {column} is not null "
        f"and {'agent_id = $agent' if agent else 'true'} group by {column} "
        f"order by max(start_ns) desc limit {LONGEST_MENU + 1}",
        {"agent": agent} if agent else None,
    )
    return sorted(row["name"] for row in rows)


def _query(request: PageRequest, what: str) -> tuple[Callable[..., str], dict[str, str]]:
    typed = request.text("q").strip()
    # A trace's whole id is found without reading any text.
    is_id = bool(TRACE_ID.fullmatch(typed.lower()) and traces_by_id(request.service, [typed.lower()], "name"))
    of_any_turn, params = search(typed, ids_only=is_id)
    of_every_turn = ["true"]
    for names, conditions in (OF_EVERY_TURN, of_every_turn), (OF_ANY_TURN, of_any_turn):
        for name, column in names.items():
            if request.text(name):
                params[column] = request.text(name)
                conditions.append(f"{column} = ${column}")
    if purpose := request.choice("purpose", ("", *PURPOSES)):
        params["purpose"] = purpose
        of_every_turn.append("purpose = $purpose")
    if tag := request.text("tag"):
        params["tag"] = tag
        of_any_turn.append("$tag in [each.key || '=' || each.value for each in map_entries(tags)]")
    state, order = STATES[request.choice("state", STATES)], ORDERS[request.choice("order", ORDERS)]
    sql = partial(sql_file(__file__, f"find_{what}").format, searched=SEARCHED, outcome=_OUTCOME, cost=_COST)
    if what == "traces":
        where = " and ".join([*of_every_turn, state.traces, *of_any_turn])
        return partial(sql, where=where, order=order.traces), params
    where = " and ".join(of_every_turn)
    having = " and ".join([state.sessions, *(f"bool_or({each})" for each in of_any_turn)])
    return partial(sql, where=where, having=having, order=order.sessions), params
