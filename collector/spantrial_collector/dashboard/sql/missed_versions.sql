-- Versions whose traces all came before the monitor was attached.
select agent_version
from stored_traces
where {where} and agent_version is not null
group by agent_version
having max(batch) <= (select batch from stored_monitors where monitor = {monitor})
    and agent_version not in (
        select agent_version from monitor_buckets where monitor = {monitor} and agent_version is not null
    )
order by min(start_ns) desc
