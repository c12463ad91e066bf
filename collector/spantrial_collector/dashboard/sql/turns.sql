select trace_id, {columns}
from stored_traces
where session_id = ? and agent_id is not distinct from ? and agent_version is not distinct from ? and purpose = ?
order by start_ns, trace_id
