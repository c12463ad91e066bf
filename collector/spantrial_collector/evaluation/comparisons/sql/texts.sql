-- What people read of the wanted positions: ids, the case's name or the user's words, and the rule's reason.
with
shown as materialized (
    select place, position, trace_id, case_id, declared, first_batch, conversation_key
    from run_traces join wanted using (position)
    where run = $run and position between $low and $high
),
reasons as (
    select position, reason from stored_verdicts
    where run = $run and rule = $rule and position between $low and $high
),
-- A verdict on a whole conversation is about its opening request, which a bare greeting is not.
quoted as materialized (
    select place, position, trace_id, first_batch from shown where not declared and not $whole
    union all
    select place, turn.position, turn.trace_id, turn.first_batch
    from shown join run_traces turn using (conversation_key)
    where $whole and turn.run = $run and not shown.declared
),
inputs as (
    select place, first(left(input, 200) order by $whole and regexp_full_match(left(input, 200), $greeting), position) as input
    from stored_traces t join quoted using (trace_id)
    where t.first_batch between (select min(first_batch) from quoted) and (select max(first_batch) from quoted)
    group by place
)
select trace_id, case_id, coalesce(input, case_id) as label, coalesce(reason, '') as reason
from shown
left join reasons using (position)
left join inputs using (place)
order by place
