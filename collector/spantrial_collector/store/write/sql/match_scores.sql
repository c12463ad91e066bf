-- Matches the scores in `unsettled`, and gives each trace whose scores changed its latest outcome.
create or replace temp table matches as
with
traffic as not materialized (from stored_traces where purpose = 'production' and agent_id is not null),
-- Where an OTLP trace holds several runs, its id is the first run's, and a span's id tells which is meant.
of_spans as materialized (
    select score_id, s.trace_id
    from unsettled u
    join (
        select sender_trace_id, span_id, trace_id
        from stored_spans
        where sender_trace_id is not null and exists (from unsettled where span_id is not null)
    ) s on s.sender_trace_id = u.trace_id and s.span_id = u.span_id
),
of_users as materialized (
    select score_id, time, t.trace_id, t.session_id
    from (from unsettled where user_id is not null) s
    asof join (
        select user_id, start_time, trace_id, session_id from traffic where user_id in (select user_id from unsettled)
    ) t on s.user_id = t.user_id and s.time >= t.start_time
),
of_sessions as materialized (
    select score_id, time, session_id from unsettled where session_id is not null
    union all
    select score_id, time, session_id from of_users where session_id is not null
),
-- A score goes to the last turn that began before it, or to the first if none did.
turns as materialized (
    select
        session_id, agent_id, trace_id,
        if(row_number() over in_order = 1, '-infinity', start_time) as since,
        lead(start_time, 1, 'infinity') over in_order as until
    from traffic
    where session_id in (select session_id from of_sessions)
    window in_order as (partition by session_id, agent_id order by start_ns, trace_id)
)
from of_spans
union all
select score_id, trace_id from unsettled anti join of_spans using (score_id) where trace_id in (
    select trace_id from stored_traces where id_tail in (select id_tail(trace_id) from unsettled)
)
union all
select score_id, trace_id from of_users where session_id is null
union all
select score_id, trace_id
from of_sessions join turns using (session_id)
where time >= since and time < until;

create or replace temp table replaced_matches as from score_matches semi join unsettled using (score_id);

create or replace temp table rescored as
select trace_id from (from replaced_matches except from matches)
union
select trace_id from (from matches except from replaced_matches anti join (from unsettled where is_new) using (score_id))
union -- a row that was remade has lost its late outcome
select trace_id from stored_traces where batch > {after} and score_batch is null and trace_id in (select trace_id from matches);

delete from score_matches where score_id in (select score_id from replaced_matches);
insert into score_matches from matches;

update stored_traces t
set
    traced_outcome = if(score_batch is null, outcome, traced_outcome),
    outcome = coalesce(late, if(score_batch is null, outcome, traced_outcome)),
    score_batch = {batch}
from rescored
left join (
    select m.trace_id, arg_max(value >= 0.5, (time, batch)) as late
    from (from score_matches semi join rescored using (trace_id)) m
    join stored_scores using (score_id)
    where name = '{outcome}'
    group by m.trace_id
) using (trace_id)
where t.trace_id = rescored.trace_id;
