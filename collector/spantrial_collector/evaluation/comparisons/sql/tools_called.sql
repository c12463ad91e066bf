select distinct unnest(tools) as name
from stored_traces
where trace_id in (select trace_id from run_traces where run = $run)
