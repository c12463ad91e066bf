select *
from (
    select count(*) filter (complete) as open, count(*) filter (not complete) as incomplete
    from monitor_queue where monitor = $monitor
), (
    -- Pruned traces leave gaps among the positions.
    select count(*) as admitted
    from stored_runs join monitor_buckets using (run) join run_traces using (run)
    where monitor = $monitor and traces_done < trace_count and position >= traces_done
), (
    select arg_max(error, run) as alert_error, count(next_attempt) > 0 as retrying
    from monitor_alerts where monitor = $monitor and error is not null
)
