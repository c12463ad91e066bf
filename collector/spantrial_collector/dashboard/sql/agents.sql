-- Each agent's production traffic; if it has none, its trials or replays.
select
    agent_id, purpose,
    sum(traces)::bigint as traces,
    count(agent_version) as versions,
    arg_max(agent_version, first_seen) as latest_version,
    sum(errors) / sum(traces) as error_rate,
    sum(duration_ms) / nullif(sum(timed), 0) as duration_ms,
    sum(cost_usd) as cost_usd,
    sum(unpriced)::bigint as unpriced,
    max(last_seen) as last_seen
from ({totals})
group by agent_id, purpose
qualify row_number() over (partition by agent_id order by purpose <> 'production', max(last_seen) desc) = 1
order by last_seen desc, agent_id
