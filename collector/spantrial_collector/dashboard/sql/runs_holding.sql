select
    run, run_id, min(position) as low, max(position) as high, bool_or(failed) as crashed,
    coalesce(list(trace_key) filter (position < traces_done), []) as judged,
    any_value(rules) as rules, any_value(specs) as specs
from (from run_traces where trace_key in ({keys})) t
join stored_runs using (run)
left join (
    select run, list(name order by rule) as rules, list(spec order by rule) as specs from run_rules group by run
) using (run)
group by run, run_id
order by run desc
