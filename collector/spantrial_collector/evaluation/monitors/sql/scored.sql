-- Traces in a monitor's buckets whose scores have changed since they entered.
select run, trace_id, conversation_key
from run_traces r
join (select trace_id, score_batch from stored_traces where score_batch > {after}) t using (trace_id)
where run in (select run from monitor_buckets where monitor = {monitor}) and r.score_batch is distinct from t.score_batch
order by position
limit {limit}
