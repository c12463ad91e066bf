-- Each score's mean by version. A category has a row for each label.
select name, agent_version, label, count(*) as count, avg(value) as mean, bool_and(value in (0, 1)) as yes_or_no
from stored_scores
join (
    select score_id, min(agent_version) as agent_version
    from score_matches join stored_traces using (trace_id)
    where agent_id = $agent and purpose = $purpose
    group by score_id
) using (score_id)
group by all
order by name, count desc, label
