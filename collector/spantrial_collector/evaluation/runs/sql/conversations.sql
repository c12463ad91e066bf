with
keyed as not materialized (
    select *, rowid as place, conversation_key_of(trace_id, agent_id, agent_version, purpose, session_id) as conversation_key
    from stored_traces
),
named as (
    select place, session_id, conversation_key
    from (from keyed where id_tail in (select id_tail(trace_id) from wanted)) semi join wanted using (trace_id)
),
turns as (
    select place from named
    union
    select place
    from (from keyed where session_id in (select session_id from named))
    semi join named using (conversation_key)
)
-- By row id, so that DuckDB does not decompress the text of every other trace.
select {columns}, first_batch, batch, conversation_key
from keyed
semi join turns using (place)
order by min(start_ns) over (partition by conversation_key), conversation_key, start_ns, trace_id
