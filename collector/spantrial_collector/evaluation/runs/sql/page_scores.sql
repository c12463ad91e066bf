-- The scores of each trace in `scored`, oldest first, as JSON.
select t.trace_id, to_json(list({
    name: name, value: value, label: label, comment: comment, time: epoch(time),
    delay_seconds: greatest(0, epoch(time) - start_ns / 1e9 - duration_ms / 1000, epoch(s.received_at) - received)
} order by time, s.batch))::varchar as scores
from score_matches m
join scored t using (trace_id)
join stored_scores s using (score_id)
group by t.trace_id
