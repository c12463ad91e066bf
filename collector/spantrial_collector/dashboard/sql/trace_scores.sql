-- The latest of each trace's scores, with how many it has.
select *, count(*) over (partition by trace_id) as total
from trace_scores
where trace_id in (from wanted)
qualify row_number() over (partition by trace_id order by time desc, name) <= {most}
order by time desc, name
