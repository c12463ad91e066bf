-- The scores whose trace may have changed since batch {after}: new ones, and those that a new trace bears on.
create or replace temp table unsettled as
with
changed as not materialized (from stored_traces where batch > {after} and {after} > 0),
earlier as not materialized (
    from stored_scores
    -- A day allows for senders' clocks.
    where batch <= {after} and received_at >= (select min(least(start_time, received_at)) - interval 1 day from changed)
)
select
    score_id, trace_id, span_id, time, batch > {after} as is_new,
    -- The narrowest id decides.
    if(trace_id is null, session_id, null) as session_id,
    if(trace_id is null and session_id is null, user_id, null) as user_id
from (
    from stored_scores where batch > {after}
    union all
    from earlier
    where trace_id in (select coalesce(sender_trace_id, trace_id) from changed union all select trace_id from changed)
        or session_id in (select session_id from changed)
        or user_id in (select user_id from changed)
        or score_id in (select score_id from score_matches where trace_id in (select trace_id from changed))
)
