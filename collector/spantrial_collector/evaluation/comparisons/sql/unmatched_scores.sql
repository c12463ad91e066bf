-- For each name, the scores since a run's first trace, and those from before its version had any traffic.
with
began as (
    select least($since, min(start_time)) as began
    from stored_traces
    where agent_id = $agent and agent_version = $version and purpose = 'production'
),
sent as materialized (
    select name, time, score_id in (select score_id from score_matches) as matched from stored_scores
),
-- Scores from before any matched, as in a backfill, say nothing of how many usually do.
firsts as (select name, min(time) as first from sent where matched group by name)
select
    name,
    count(*) filter (not matched and time >= $since) as unmatched,
    count(*) filter (matched and time >= $since) as matched,
    count(*) filter (not matched and time >= first and time < began) as unmatched_earlier,
    count(*) filter (matched and time < began) as matched_earlier
from sent left join firsts using (name), began
group by name
