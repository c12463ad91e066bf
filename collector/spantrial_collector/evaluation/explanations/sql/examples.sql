select
    conversation,
    arg_min(coalesce(trace_id, ''), rank) as trace_id,
    arg_min(coalesce(left(output, 300), ''), rank) as answer,
    coalesce(arg_min(left(reason, 300), position), '') as reason
from (
    select *, (reason is null or not $of_turns, coalesce(regexp_full_match(input, $greeting), true), position) as rank
    from turns left join (select position, reason from failures where rule_name = $rule) using (position)
)
group by conversation
