-- A rule's scored verdicts with their labels. Their order is random, but the same in every run, so labels
-- drawn for one run serve another over the same traces.
with traces_in_run as (
    from run_traces where run = $run
), votes as (
    -- A label on any turn stands for a verdict on the whole conversation. Each labeller has one vote on it.
    select
        if($whole, conversation_key, position) as unit,
        labeller,
        arg_max({passed: passed, note: note}, (random, labelled_at, trace_id)) as vote,
        bool_or(random) as random
    from labels join traces_in_run using (trace_id)
    where rule_name = $name
    group by all
), matched as (
    select
        unit,
        -- A label from before the trace was drawn may have been given because of its verdict.
        coalesce(avg(vote.passed::double) filter (random), avg(vote.passed::double)) as label,
        bool_or(random) as random,
        list({labeller: labeller, passed: vote.passed, note: vote.note} order by labeller) as votes
    from votes
    group by unit
)
select position, t.trace_id, v.passed, m.label, coalesce(m.random, false) as random, m.votes
from stored_verdicts v
join traces_in_run t using (run, position)
left join matched m on m.unit = if($whole, conversation_key, position)
where run = $run and v.rule = $rule and v.status = 0
order by md5_number(t.trace_id)
