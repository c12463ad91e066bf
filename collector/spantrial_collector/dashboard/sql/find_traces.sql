select trace_id
from (select *, {searched} from stored_traces)
where {where}
order by {order} desc nulls last, id_tail
limit {limit} offset {offset}
