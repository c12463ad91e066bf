-- Each version's share of a monitor's traffic, in equal periods from when the version under test appeared.
with
traces as not materialized (select run, epoch(ran_at) as time from monitor_traces where monitor = $monitor),
whole as (
    select min(time) filter (run = $run) as first, greatest((max(time) - first) / $periods, 0.001) as step from traces
)
select
    first, step, least(floor((time - first) / step), $periods - 1)::integer as place, agent_version,
    count(*) / sum(count(*)) over (partition by place) as share
from traces
join monitor_buckets using (run)
cross join whole
where time >= first
group by first, step, place, agent_version
