-- Verdicts of the given rules that come before the first change in their conversation, and so still hold.
create or replace temp table standing as
select run, trace_id, v.* exclude (run, position)
from stored_verdicts v
join leaving using (run, position)
join (select conversation_key, min(start_ns) as changed_ns from due group by all) using (conversation_key)
where v.position >= {first_position} and leaving.start_ns < changed_ns and list_contains({rules}::smallint[], rule)
