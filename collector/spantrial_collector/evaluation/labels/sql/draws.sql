-- What became of each trace that was ever drawn for a rule.
with handed as (
    select
        d.*,
        exists (
            from labels l where l.trace_id = d.trace_id and l.rule_name = d.rule_name and labelled_at >= drawn_at
        ) as answered
    from label_draws d
    where rule_name = $name
), rounds as (
    select *, max(place) filter (answered or skipped) over (partition by round) as reached from handed
)
select
    trace_id,
    -- Nobody has got as far as it in a round, so that it lacks a label says nothing about it.
    bool_or(drawn_from is not distinct from $run)
        and not bool_or(round is null or place <= coalesce(reached, 0)) as unseen,
    coalesce(list(distinct labeller) filter (held_until > now() and not answered and not skipped), []) as holders,
    coalesce(list(distinct labeller) filter (skipped), []) as skippers
from rounds
group by trace_id
