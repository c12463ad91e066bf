-- The traces to remove. A null parameter is no condition, and with none only $trace_ids go.
create temp table chosen as
with candidates as not materialized (
    from stored_traces
    -- A start in the future, or one as early as a sender gives that has no clock or the wrong unit, is not believed.
    where (
        $before::timestamptz is null
        or if(start_time < '2000-01-01', received_at, least(start_time, received_at)) < $before::timestamptz
    )
        and coalesce($before::varchar, $agent, $session, $user) is not null
        and ($agent::varchar is null or agent_id = $agent)
        and ($session::varchar is null or session_id = $session)
),
matching as (
    select trace_id, session_id, first_batch, batch, span_count
    from candidates
    -- A turn that names no user belongs to whoever its session does.
    where $user::varchar is null or user_id = $user
        or (user_id is null and session_id in (
            select session_id from stored_traces where user_id = $user
            union all
            select session_id from former_users where user_id = $user
        ))
),
inputs as (
    select input_hash, user_id, trace_id in (select trace_id from matching) as goes
    from stored_traces
    where purpose <> 'replay'
),
-- A replay repeats a conversation's text and its tools' results, and does not say whose. So it goes whole if it
-- has an input that nobody else sent, or only inputs that this user did.
replays as (
    select coalesce(session_id, trace_id) as id
    from stored_traces
    where purpose = 'replay' and coalesce($user, $session) is not null
    group by id
    having bool_or(input_hash in (select input_hash from inputs group by input_hash having bool_and(goes)))
        or bool_and(concat(input_hash, user_id) in (select concat(input_hash, user_id) from inputs where goes))
)
from matching
union
-- Only log records may be here of a trace that is named.
select trace_id, session_id, first_batch, batch, span_count
from (select unnest($trace_ids::varchar[]) as trace_id) left join stored_traces using (trace_id)
union
select trace_id, session_id, first_batch, batch, span_count
from stored_traces
where purpose = 'replay' and coalesce($user, $session) is not null
    and coalesce(session_id, trace_id) in (select id from replays)
