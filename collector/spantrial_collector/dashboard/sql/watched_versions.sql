-- The buckets of those versions of which the monitor has seen enough.
select b.agent_version, run_id
from monitor_buckets b
join stored_runs using (run)
join (
    select agent_version, count(*) as stored from stored_traces
    where {where} and list_contains($versions, agent_version)
    group by agent_version
) s on s.agent_version = b.agent_version
where monitor = {monitor} and matched >= {share} * stored
