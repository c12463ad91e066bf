select name, count(*) filter (trace_id is null and time >= $since) as unmatched from matched_scores group by name
