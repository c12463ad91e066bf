with last_turns as (
    select position, coalesce(session_id, trace_id) as id, agent_id, agent_version, purpose
    from (
        select max(position) as position, arg_max(trace_id, position) as trace_id
        from run_traces where {pending} group by conversation_key
    )
    join traces using (trace_id)
)
select position, {names}
from last_turns t
join (
    select coalesce(session_id, lone_trace_id) as id, agent_id, agent_version, purpose, {values}
    from ( -- in two parts, since only a filter on a plain column reaches below the view's grouping
        from conversations where session_id in (select id from last_turns)
        union all
        from conversations where session_id is null and lone_trace_id in (select id from last_turns)
    ) as sessions
) s
    on s.id = t.id and s.agent_id = t.agent_id and s.purpose = t.purpose
    and s.agent_version is not distinct from t.agent_version
