-- For each set of shares that a split has had, the distinct keys under each version.
with keys as (
    select split_shares, coalesce(agent_version, '') as version, min(start_time) as started, max(start_time) as ended,
        count(*) over (partition by split_shares, split_key) as versions
    from stored_traces
    where split_name = $split and {where}
    group by split_shares, split_key, agent_version
),
versions as (
    select split_shares, version, count(*) as keys, sum((versions > 1)::integer / versions) as in_several,
        min(started) as started, max(ended) as ended
    from keys
    group by all
)
select
    split_shares as shares, list(version) as versions, list(keys) as keys, round(sum(in_several))::bigint as in_several,
    min(started) as started, max(ended) as ended
from versions
group by split_shares
order by started
