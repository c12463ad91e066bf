-- For each name, the scores since a run's first trace, and those from before its version had any traffic.
with
began as (
    select least($since, min(start_time)) as began
    from stored_traces
    where agent_id = $agent and agent_version = $version and purpose = 'production'
),
scores as (
    -- Scores from before any matched, as in a backfill, say nothing of how many usually do.
    select name, time, trace_id is not null as matched,
        time < began and time >= min(time) filter (trace_id is not null) over (partition by name) as earlier
    from matched_scores, began
)
select
    name,
    count(*) filter (not matched and time >= $since) as unmatched,
    count(*) filter (matched and time >= $since) as matched,
    count(*) filter (not matched and earlier) as unmatched_earlier,
    count(*) filter (matched and earlier) as matched_earlier
from scores
group by name
