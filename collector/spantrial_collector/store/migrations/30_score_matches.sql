-- The trace that each score belongs to: one for each agent in its session. See write/score_matcher.py.
create table score_matches (score_id varchar not null, trace_id varchar not null);

-- Scores and traces up to this batch have been matched.
create table score_progress as select 0::bigint as batch;

-- When the trace's scores last changed. Once it is set, `outcome` may be a late one, and `traced_outcome` is the spans' own.
alter table stored_traces add column score_batch bigint;
alter table stored_traces add column traced_outcome boolean;

create view matched_scores as
select score_id, name, value, time, m.trace_id
from stored_scores
left join (select score_id, min(trace_id) as trace_id from score_matches group by score_id) m using (score_id);

create view trace_scores as
select m.trace_id, name, value, label, comment, time from score_matches m join stored_scores using (score_id);
