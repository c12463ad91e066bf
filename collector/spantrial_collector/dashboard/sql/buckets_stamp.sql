-- For each monitor, figures that change whenever its verdict could.
select
    monitor, sum(matched), sum(trace_count), sum(traces_done), sum(pruned),
    (select count(*) from monitor_queue q where q.monitor = b.monitor) as waiting,
    (select hash(count(*), max(labelled_at)) from labels) as labels
from monitor_buckets b
join stored_runs using (run)
group by monitor
