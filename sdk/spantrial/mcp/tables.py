"""Tools that answer with rows. Their docstrings are what the model reads."""

from spantrial import query
from spantrial.client import service
from spantrial.mcp.limits import MAX_ANSWER, cut, rows_text
from spantrial_collector.evaluation.monitors.operations import list_monitors
from spantrial_evalrules.errors import InvalidInput, NotFound, listing

_VERSIONS = """
select agent_id, agent_version, purpose, count(*) as traces,
    round(avg((status = 'error')::int), 4) as error_rate,
    date_trunc('second', min(start_time)) as first_seen, date_trunc('second', max(start_time)) as last_seen
from traces where agent_id = coalesce($agent, agent_id) group by all order by last_seen desc
"""
_ALIKE = """
select agent_id from traces where agent_id is not null group by agent_id
order by jaro_winkler_similarity(lower(agent_id), lower(?)) desc, agent_id
"""
_RUNS = """
select run_id, name, status, agent_id, agent_version, trace_count, rules from eval_runs
where kind = 'eval' and ($agent::varchar is null or agent_id = $agent) order by created_at desc
"""
_TRACE = """
select agent_id, agent_version, session_id, user_id, purpose, start_time, duration_ms, status, input, output,
    outcome, model, input_tokens, output_tokens, cost_usd, span_count, complete, tags
from traces where trace_id = $id
"""
_VERDICTS = """
select rule_name, status, passed, score, reason, run_id
from verdicts join (select run_id, created_at from eval_runs) using (run_id)
where trace_id = $id order by created_at desc, rule_name
"""
_SCORES = "select name, value, label, comment from trace_scores where trace_id = $id order by time desc"
_SPANS = """
select span_id, parent_span_id, kind, name, duration_ms, status, status_message,
    coalesce(tool_arguments::varchar, input) as input, output
from spans where trace_id = $id order by start_ns, end_ns desc, span_id offset $skip
"""
_SPAN = """
select kind, name, status, status_message, input, output, tool_arguments, events, attributes
from spans where trace_id = $id and span_id = $span limit 1
"""
_PART = MAX_ANSWER // 10


def list_agents(agent: str | None = None) -> str:
    """List the agents and their versions, latest first, with the evaluation runs and monitors that exist.

    Args:
        agent: Only this agent.
    """
    advice = "name an agent, or use the sql tool"
    monitors = "\n".join(map(str, service().call(list_monitors, agent)))
    if agent and not monitors:
        versions_of(agent)
    return _sections(
        Versions=rows_text(_VERSIONS, {"agent": agent}, 5 * _PART, 200, advice),
        Runs=rows_text(_RUNS, {"agent": agent}, 2 * _PART, 200, advice),
        Monitors=cut(monitors or "(none)", 2 * _PART),
    )


def get_trace(trace_id: str, span_id: str | None = None, offset: int = 0) -> str:
    """Read one trace: what was asked and answered, its verdicts and scores, and its spans in order.

    Long texts are cut. Give a span_id for all of that span's text.

    Args:
        trace_id: The whole id, or its start.
        span_id: Read this span alone, with its attributes and events.
        offset: The number of spans to skip; with span_id, of characters.
    """
    given, offset = {"id": _whole_id(trace_id)}, max(offset, 0)
    if span_id:
        return _span(given | {"span": span_id.strip().lower()}, offset)
    return _sections(
        Trace=rows_text(_TRACE, given, 2 * _PART, 1500, "use the sql tool"),
        Verdicts=rows_text(_VERDICTS, given, _PART, 300, "use the sql tool"),
        Scores=rows_text(_SCORES, given, _PART // 2, 200, "use the sql tool"),
        Spans=rows_text(_SPANS, given | {"skip": offset}, 6 * _PART, 500, "add their number to offset"),
    )


def sql(statement: str, params: list[str | float | bool | None] | None = None) -> str:
    """Run one read-only SELECT, in DuckDB's dialect. The first line names the columns; each other is a row.

    The tables are traces, spans, sessions, eval_runs, verdicts, scores, trace_scores, labels and specs.
    `describe traces` lists a table's columns. At most 200 rows come back, so aggregate where you can.

    Args:
        statement: Such as: select agent_version, count(*) from traces group by all
        params: Values for its ? marks.
    """
    return rows_text(statement, params, MAX_ANSWER, 2000, "aggregate, or use LIMIT and OFFSET")


def versions_of(agent: str) -> list[str]:
    """Latest first. An agent that has no trace is an error, which names the likeliest others."""
    if found := query.sql(_VERSIONS, {"agent": agent})["agent_version"].to_pylist():
        return [*dict.fromkeys(filter(None, found))]
    others = listing(query.sql(_ALIKE, [agent])[0].to_pylist())
    raise NotFound(f"No trace is of an agent named {agent!r}; the agents are: {others}.")


def _whole_id(start: str) -> str:
    sql = "select trace_id from traces where starts_with(trace_id, ?) limit 2"
    found: list[str] = query.sql(sql, [start.strip().lower()])[0].to_pylist()
    if not found:
        raise NotFound(f"There is no trace {start!r}; it may have been pruned.")
    if found[1:]:
        raise InvalidInput(f"Several traces' ids start with {start!r}; give more of it.")
    return found[0]


def _span(given: dict[str, str], offset: int) -> str:
    for span in query.sql(_SPAN, given).to_pylist():
        text = "\n".join(f"{name}: {value}" for name, value in span.items() if value is not None)
        end = offset + MAX_ANSWER - 100
        more = f"\n[cut: {len(text) - end:,} more characters; go on with offset={end}]"
        return text[offset:end] + (more if len(text) > end else "")
    raise NotFound(f"Trace {given['id']} has no span {given['span']!r}.")


def _sections(**texts: str) -> str:
    return "\n\n".join(f"# {title}\n{text}" for title, text in texts.items())
