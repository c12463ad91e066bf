-- Whether none of these traces has an input, or none has an answer.
select bool_and(input is null) or bool_and(output is null) filter (status = 'ok') as lacking, max(batch) as last
from stored_traces
where batch >= $first and first_batch <= $last and trace_id in (select trace_id from sampled)
