-- By batch too, so that a monitor's few new traces do not cost a read of every trace's text.
select position, {names}
from (
    select trace_id, {values}
    from stored_traces as traces
    where batch >= (select min(first_batch) from run_traces where {pending})
        and trace_id in (select trace_id from run_traces where {pending})
)
join (from run_traces where {pending}) using (trace_id)
