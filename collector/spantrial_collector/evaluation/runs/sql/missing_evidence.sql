-- A trial that the infrastructure spoilt, or a turn that left its recording, says nothing of the agent: it is
-- no crash, and every verdict is an error.
create or replace temp table spoilt as
select
    position, bool_or(turn + 1 = turns) as is_last,
    coalesce(any_value(attribute_text(attributes, '{missing}')), any_value(status_message), 'infrastructure error') as reason
from run_traces join stored_spans using (trace_id)
where run = {run} and batch >= (select min(first_batch) from run_traces where run = {run})
    and parent_span_id is null
    and (
        attribute_text(attributes, '{missing}') is not null
        or failed and (attribute_text(attributes, '{infra_error}') = 'true' or attribute_text(attributes, 'error.type') like '%InfraError')
    )
group by position;

update run_traces set failed = false, duration_ms = 'nan', tokens = null, cost_usd = null
where run = {run} and position in (select position from spoilt);

insert into stored_verdicts by name
select run, position, rule, 2 as status, reason from spoilt, run_rules
where run = {run} and (is_last or (spec::json ->> 'level') is distinct from 'session');
