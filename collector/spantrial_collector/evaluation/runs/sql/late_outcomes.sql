-- Up to $3 traces of the agent $1 that were given an outcome afterwards.
select trace_id
from stored_traces
where score_batch is not null and outcome is not null and purpose = 'production' and ($1::varchar is null or agent_id = $1)
    and trace_id in (select trace_id from trace_scores where name = $2)
limit $3
