select
    position, trace_key, case_key, turn_key, conversation_key, declared, complete, failed,
    if(duration_ms = 0, 'nan', duration_ms) as duration_ms, -- it was not timed, as in a transcript
    coalesce(user_key, 0) as user_key, start_ns / 1e9 as start,
    coalesce(tokens, 'nan') as tokens,
    coalesce(cost_usd, 'nan') as cost_usd
from run_traces
where run = $run
