insert into label_draws by name
select
    trace_id, place, $rule as rule_name, $labeller as labeller, $round as round, $run as drawn_from,
    now() as drawn_at, now() + $hold as held_until, coalesce(note, '') as note
from drawn
left join (
    select trace_id, arg_max(note, drawn_at) as note
    from label_draws
    where rule_name = $rule and labeller = $labeller
    group by trace_id
) using (trace_id)
