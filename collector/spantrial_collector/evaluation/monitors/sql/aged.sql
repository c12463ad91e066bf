-- Traces in a monitor's buckets that became old enough between two Unix times.
select run, trace_id, conversation_key, start_ns / 1e9 + duration_ms / 1000 + {within} as aged_at
from run_traces
where run in (select run from monitor_buckets where monitor = {monitor})
    and start_ns between {earliest} and {latest} and ({each_turn} or turn = turns - 1)
    and aged_at > '{since}'::double and aged_at <= '{until}'::double
