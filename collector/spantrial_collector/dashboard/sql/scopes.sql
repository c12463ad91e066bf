-- What a run can be started on, latest first. Traces with no version are offered as all of their agent's.
select
    agent_id, agent_version, purpose,
    if(agent_version is null, sum(count(*)) over (partition by agent_id, purpose), count(*))::bigint as traces,
    json_object('agent_id', agent_id, 'agent_version', agent_version, 'purpose', purpose)::varchar as scope
from stored_traces
where agent_id is not null
group by agent_id, agent_version, purpose
order by max(start_ns) desc
