-- Changes with a rule's labels, and with who holds or has skipped its traces.
select
    (select sum(hash(trace_id, labeller, labelled_at)) from labels where rule_name = $rule)::varchar as labels,
    (select sum(hash(round, place, skipped, held_until > now())) from label_draws where rule_name = $rule)::varchar as draws
