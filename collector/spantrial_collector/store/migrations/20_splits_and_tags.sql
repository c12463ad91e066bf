-- All three are set, or none is.
alter table stored_traces add column split_name varchar;
alter table stored_traces add column split_key varchar;
alter table stored_traces add column split_shares varchar;
alter table stored_traces add column tags map(varchar, varchar);
alter table stored_monitors add column tags json; -- as in a scope

create or replace view traces as
select
    trace_id, agent_id, agent_version, spec_fingerprint, environment, session_id, user_id, case_id, name,
    purpose, start_time, duration_ms, status, input, output, outcome, model, llm_calls, tools, input_tokens,
    output_tokens, cache_read_tokens, cache_write_tokens, cost_usd, span_count, complete,
    coalesce(sender_trace_id, trace_id) as sender_trace_id, oversized, split_name, split_key, split_shares, tags
from stored_traces;

-- One id under two versions is two sessions, so that the same script can be run against each.
-- To rules, a trace outside any session is a conversation of one turn.
create or replace view conversations as
select
    if(session_id is null, trace_id, null) as lone_trace_id,
    session_id, agent_id, agent_version, purpose,
    first(user_id order by start_ns, trace_id) filter (user_id is not null) as user_id,
    first(case_id order by not case_declared, start_ns, trace_id) as case_id,
    min(start_time) as start_time,
    max(start_time + to_microseconds((duration_ms * 1000)::bigint)) as end_time,
    count(*) as turns,
    count(*) filter (status = 'error') as errors,
    first(input order by start_ns, trace_id) as input,
    last(output order by start_ns, trace_id) as output,
    last(outcome order by start_ns, trace_id) filter (outcome is not null) as outcome,
    sum(duration_ms) as duration_ms,
    sum(llm_calls)::bigint as llm_calls,
    sum(input_tokens::double)::bigint as input_tokens,
    sum(output_tokens::double)::bigint as output_tokens,
    if(bool_or(cost_usd is null and llm_calls > 0), null, sum(cost_usd)) as cost_usd,
    first(split_name order by start_ns, trace_id) filter (split_name is not null) as split_name,
    first(split_key order by start_ns, trace_id) filter (split_name is not null) as split_key,
    first(split_shares order by start_ns, trace_id) filter (split_name is not null) as split_shares,
    list_reduce(
        list(tags order by start_ns, trace_id) filter (tags is not null),
        lambda earlier, later: map_concat(earlier, later)
    ) as tags
from stored_traces
group by lone_trace_id, session_id, agent_id, agent_version, purpose;

create or replace view sessions as
select * exclude (lone_trace_id) from conversations where session_id is not null;
