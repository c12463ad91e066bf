-- Each agent's production traffic; if it has none, its trials or replays.
select
    agent_id, purpose,
    sum(traces)::bigint as traces,
    count(agent_version) as versions,
    arg_max(agent_version, first_ns) as latest_version,
    sum(errors) / sum(traces) as error_rate,
    sum(duration_ms) / sum(traces) as duration_ms,
    sum(cost_usd) as cost_usd,
    sum(unpriced)::bigint as unpriced,
    max(last_seen) as last_seen
from (
    select
        agent_id, purpose, agent_version, count(*) as traces, count(*) filter (status = 'error') as errors,
        sum(duration_ms) as duration_ms, sum(cost_usd) as cost_usd,
        count(*) filter (cost_usd is null and llm_calls > 0) as unpriced,
        min(start_ns) as first_ns, max(start_time) as last_seen
    from stored_traces
    group by all
)
group by agent_id, purpose
qualify row_number() over (partition by agent_id order by purpose <> 'production', max(last_seen) desc) = 1
order by last_seen desc, agent_id
