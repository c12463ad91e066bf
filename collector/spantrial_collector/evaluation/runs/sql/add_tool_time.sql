-- Recorded tools answer at once. So each call in a replay is given the time that a call took in the trace that it repeats.
update run_traces t
set duration_ms = duration_ms + added_ms
from (
    with
    calls as (
        select
            trace_id,
            -- Calls that overlap count once.
            greatest(0, end_ns - greatest(start_ns, max(end_ns) over earlier)) / 1e6 as ms
        from stored_spans
        where kind = 'tool' and trace_id in (select trace_id from replayed union select original from replayed)
            and batch >= (select min(first_batch) from run_traces where run in ($run, $baseline))
        window earlier as (partition by trace_id order by start_ns, span_id rows between unbounded preceding and 1 preceding)
    ),
    tools as materialized (select trace_id, count(*) as calls, sum(ms) as ms from calls group by trace_id),
    usual as (select sum(ms) / sum(calls) as ms from tools where trace_id in (select original from replayed))
    select r.trace_id, greatest(0, new.calls * coalesce(old.ms / old.calls, usual.ms, 0) - new.ms) as added_ms
    from replayed r
    join tools new using (trace_id)
    left join tools old on old.trace_id = r.original
    cross join usual
) replayed_tools
where t.run = $run and t.trace_id = replayed_tools.trace_id
