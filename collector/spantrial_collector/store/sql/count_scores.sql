select
    name,
    count(*) as scores,
    count(trace_id) as matched,
    count(*) - count(trace_id) as unmatched,
    round(avg(value), 4) as mean,
    date_trunc('second', max(time)) as latest
from matched_scores
group by name
order by name
