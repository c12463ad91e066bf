select run, rule_name, count(distinct trace_key) as traces
from (select key_of(trace_id) as trace_key, rule_name from labels)
join run_traces using (trace_key)
where run in ({runs})
group by run, rule_name
