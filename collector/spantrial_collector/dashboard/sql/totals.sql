-- Sums that can be added up again. A trace that took no time was not timed.
select
    {groups}, count(*) as traces, count(*) filter (status = 'error') as errors,
    sum(duration_ms) as duration_ms, count(*) filter (duration_ms > 0) as timed,
    sum(cost_usd) as cost_usd, count(*) filter (cost_usd is null and llm_calls > 0) as unpriced,
    min(start_time) as first_seen, max(start_time) as last_seen
from stored_traces
where {where}
group by all
