-- A round's traces, with its labeller's answers and notes so far.
select place, trace_id, labeller, passed, skipped, coalesce(l.note, d.note) as note
from label_draws d
left join labels l using (trace_id, rule_name, labeller)
where round = ? and rule_name = ? and labeller = ?
order by place
