with latest as (
    select trace_id, start_ns, conversation_key_of(trace_id, agent_id, agent_version, purpose, session_id) as key
    from stored_traces
    where purpose = 'production' and agent_id = coalesce($agent::varchar, agent_id) and list_contains(tools, $tool)
    order by start_ns desc
    limit 1000
)
select trace_id
from latest
order by
    key in (select conversation_key from run_traces join stored_verdicts using (run, position) where not passed),
    start_ns desc
limit 10
