select
    run_id as id, s.run as number, in_collector, s.traces_done as next_position, s.trace_count as end_position,
    e.* exclude (run_id, rules),
    (select list(spec order by rule) from run_rules r where r.run = s.run) as rules
from eval_runs e
join stored_runs s using (run_id)
where ($key::varchar is null or run_id = $key or e.name = $key) and ($agent::varchar is null or e.agent_id = $agent)
order by run_id = $key desc, s.run desc
limit $limit offset $offset
