-- Adds the sample of the traces in scope to a run. Sorts are the cost, so they see few and narrow rows.
insert into run_traces (
    run, position, trace_id, first_batch, bytes, trace_key, conversation_key, case_key, turn_key, case_id, declared, turn,
    turns, agent_version, spec_fingerprint, start_ns, complete, failed, duration_ms, tokens, cost_usd, user_key,
    score_batch, split_name, split_key
)
with
recent as not materialized (
    select
        rowid as row, *,
        conversation_key_of(trace_id, agent_id, agent_version, purpose, session_id) as conversation_key
    from stored_traces
    where batch >= {since_batch}
),
-- A conversation's case and turn numbers come from all its turns, also those outside the scope.
turns as materialized (
    select
        row, conversation_key, start_ns, case_declared, coalesce({where}, false) as in_scope,
        key_of(coalesce(input_hash, trace_id)) as said, key_of(user_id) as user_key,
        row_number() over (partition by conversation_key order by start_ns, trace_id) - 1 as turn
    from recent
    where session_id in (select session_id from recent where {where})
),
sessions as (
    select
        conversation_key,
        arg_min(row, turn + if(case_declared, 0, 2 ** 32)) as row, -- the turn that gives it its case
        min(start_ns) as started,
        count(*) as turns,
        arg_min(user_key, turn) as user_key,
        count(*) filter (in_scope) as members
    from turns
    group by conversation_key
    having members > 0
),
conversations as (
    select
        row, conversation_key, case_id, case_declared, agent_id, agent_version, first_batch,
        started, turns, members, user_key, coalesce(session_id, trace_id) as id,
        ('0x' || sha256(case_id)[:16])::ubigint as case_key
    from (
        from (select * exclude (conversation_key) from recent) join sessions using (row)
        union all by name
        select *, start_ns as started, 1 as turns, 1 as members, key_of(user_id) as user_key
        from recent where session_id is null and {where}
    )
),
sampled as (
    from conversations
    -- The golden-ratio step spreads the repeats of one case evenly over the range of the hash.
    qualify {everything} or (
        (case_key >> 32)::bigint
        + 2654435769 * (row_number() over (partition by case_key, agent_version order by started, id, agent_id) - 1)
    ) % 4294967296 < {sample_pct}::double / 100 * 4294967296
),
placed as materialized (
    select
        row, conversation_key, case_key, case_id, case_declared, turns, user_key,
        -- In the order of arrival, so that one page of the run reads one stretch of the store.
        sum(members) over (order by first_batch, started, conversation_key rows unbounded preceding)::integer
            - members as start
    from sampled
),
later as (
    select
        row, conversation_key, turn,
        count(*) filter (in_scope) over so_far - 1 as place,
        -- Stands for all that the user has said so far, in order.
        bit_xor((said::uhugeint * (2 * turn + 1)::uhugeint & 18446744073709551615::uhugeint)::ubigint)
            over so_far as said
    from turns
    window so_far as (partition by conversation_key order by turn rows unbounded preceding)
    qualify in_scope
),
chosen as (
    select
        row, start as position, conversation_key, case_key, 0::ubigint as path,
        case_id, case_declared, 0 as turn, turns, user_key
    from placed where turns = 1
    union all
    select
        later.row, start + place, conversation_key, case_key,
        -- What a later turn must share to pair: in a declared case its place, else all that the user has said.
        case when turn = 0 then 0 when case_declared then key_of(turn::varchar) else said end::ubigint,
        case_id, case_declared, turn, turns, user_key
    from later join placed using (conversation_key) where turns > 1
)
select
    $run, $first_position + position, trace_id, first_batch, bytes, key_of(trace_id),
    m.conversation_key, case_key, xor(case_key, path), m.case_id, m.case_declared, turn, turns,
    agent_version, spec_fingerprint, start_ns, complete, status = 'error', duration_ms,
    -- A trace that called no model spent nothing.
    coalesce(input_tokens::double + coalesce(output_tokens, 0), output_tokens, if(llm_calls = 0 and complete, 0, null)),
    coalesce(cost_usd, if(llm_calls = 0 and complete, 0, null)),
    user_key, score_batch, split_name, key_of(split_key)
from chosen m join (from recent where {where}) using (row)
order by position
