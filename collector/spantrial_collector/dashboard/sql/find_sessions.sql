-- Sessions are chosen and ordered as wholes, by the figures that the list shows. Each is named by its first turn.
with
keyed as not materialized (
    select hash(session_id, agent_id, agent_version, purpose) as session, *, {searched}
    from stored_traces
    where session_id is not null and {where}
),
shown as materialized (
    select session, {order} as rank
    from keyed
    group by session
    having {having}
    order by rank desc nulls last, session
    limit {limit} offset {offset}
)
select
    arg_min(trace_id, (start_ns, trace_id)) as trace_id,
    count(*) as turns,
    max(start_time) as start_time,
    if(bool_or(status = 'error'), 'error', 'ok') as status,
    bool_and(complete) as complete,
    {outcome} as outcome,
    sum(duration_ms) as duration_ms,
    sum(input_tokens::double + output_tokens) as tokens,
    {cost} as cost_usd
from keyed
join shown using (session)
group by session, rank
order by rank desc nulls last, session
