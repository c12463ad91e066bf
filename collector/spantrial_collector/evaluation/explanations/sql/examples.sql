select
    conversation,
    arg_min(coalesce(trace_id, ''), rank) as trace_id,
    arg_min(coalesce(left(output, 300), ''), rank) as answer,
    arg_min(coalesce(left(reason, 300), ''), rank) as reason
from (
    select *, if(reason is null, (1, -position), (0, position)) as rank
    from turns left join (select position, reason from failures where rule_name = $rule) using (position)
)
group by conversation
