-- The scores that go with the traces in `chosen`, and with the $session or $user that is being erased.
create temp table chosen_scores as
with
staying as not materialized (from stored_traces anti join chosen using (trace_id)),
matches as (select score_id, trace_id in (select trace_id from chosen) as goes from score_matches)
select score_id
from stored_scores
-- A session's score stays while any turn does. A user's goes with the turn that it belongs to.
where (score_id in (select score_id from matches where goes) and (trace_id is not null or session_id is null))
    -- One that names a span may belong to another run than the one that has the sender's trace id.
    or (trace_id in (select trace_id from chosen) and score_id not in (select score_id from matches where not goes))
    or session_id in (select session_id from chosen union select $session::varchar except select session_id from staying)
    or score_id in (select unnest($score_ids::varchar[]))
    or user_id in (select $user::varchar except select user_id from staying)
