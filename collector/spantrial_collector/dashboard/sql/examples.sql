-- Cost and latency by version
select agent_id, agent_version, count(*) as traces,
       round(median(duration_ms)) as median_ms, round(sum(cost_usd), 4) as usd
from traces
group by all
order by agent_id, agent_version

-- The slowest traces
select trace_id, agent_version, round(duration_ms) as ms, input
from traces
order by duration_ms desc
limit 20

-- Tools that fail
select tool_name, count(*) as calls, count(*) filter (status = 'error') as errors
from spans s
anti join spans p on p.span_id = s.parent_span_id and p.tool_name = s.tool_name /* a call that was traced twice */
where kind = 'tool'
group by tool_name
order by errors desc, calls desc

-- The commonest reasons for a fail
select rule_name, reason, count(*) as verdicts
from verdicts
where not passed
group by all
order by verdicts desc
limit 20

-- The longest sessions
select session_id, agent_version, turns, outcome, input
from sessions
order by turns desc
limit 20
