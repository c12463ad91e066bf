select trace_id, user_id, outcome, status, complete, duration_ms, cost_usd, llm_calls, tags, score_batch
from stored_traces
where session_id = ? and agent_id is not distinct from ? and agent_version is not distinct from ? and purpose = ?
order by start_ns, trace_id
