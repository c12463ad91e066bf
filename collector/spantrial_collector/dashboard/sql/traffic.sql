-- A period with no traffic has no row. A sender's clock cannot reach past the last period.
select
    make_timestamptz(least(start_ns // ($seconds * 1000000000::bigint), $last // $seconds) * $seconds * 1000000) as period,
    agent_version,
    count(*) as traces,
    avg(nullif(duration_ms, 0)) as duration_ms,
    sum(cost_usd) / count(*) filter (cost_usd is not null or llm_calls = 0) as cost_usd,
    avg((status = 'error')::integer) as error_rate
from stored_traces
where agent_id = $agent and purpose = $purpose and start_ns >= $first * 1000000000::bigint
group by all
