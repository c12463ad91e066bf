-- The traces that stay, in the sessions that lose a turn or a score or that once had a turn of $user.
create temp table quoting_traces as
with scored as (select trace_id from score_matches where score_id in (from chosen_scores))
select trace_id
from stored_traces anti join chosen using (trace_id)
where trace_id in (from scored) or session_id in (
    select session_id from chosen
    union all
    select session_id from stored_traces semi join scored using (trace_id)
    union all
    select session_id from former_users where user_id = $user::varchar
)
