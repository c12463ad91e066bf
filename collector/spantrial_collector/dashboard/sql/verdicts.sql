-- `verdicts` is a query for these runs' verdicts as they count. `own` is what the rule itself said.
select
    t.trace_id, s.run_id, s.name as run_name, s.created_at, r.name as rule_name, r.runtime,
    r.spec ->> 'level' = 'session' as of_session,
    ['scored', 'unscored', 'error'][v.status + 1] as status, v.passed, v.reason,
    own.passed as own_passed, own.reason as own_reason
from (from run_traces where ({near}) and trace_key in ({keys})) t
join (from ({verdicts}) where {near}) v using (run, position)
join (from stored_verdicts where {near}) own using (run, position, rule)
join stored_runs s using (run)
join run_rules r using (run, rule)
order by run desc, position, rule
