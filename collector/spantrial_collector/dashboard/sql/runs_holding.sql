select
    run, run_id, min(position) as low, max(position) as high, bool_or(failed) as crashed,
    coalesce(list(trace_key) filter (position < traces_done), []) as judged,
    (select list(name order by rule) from run_rules r where r.run = t.run) as rules
from (from run_traces where trace_key in ({keys})) t
join stored_runs using (run)
group by run, run_id
order by run desc
