select run_id, name, agent_id, agent_version
from stored_runs
where status = 'completed' and ($1::varchar is null or agent_id = $1)
order by run desc
