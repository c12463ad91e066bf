-- As in a comparison, a trace that called no model cost nothing, and one with an unknown price is left out.
select
    agent_version, purpose,
    coalesce(list(distinct spec_fingerprint order by spec_fingerprint) filter (spec_fingerprint is not null), []) as specs,
    sum(traces)::bigint as traces,
    sum(errors) / sum(traces) as error_rate,
    sum(duration_ms) / nullif(sum(timed), 0) as duration_ms,
    sum(cost_usd) / nullif(sum(traces - unpriced), 0) as cost_usd,
    sum(unpriced)::bigint as unpriced,
    min(first_seen) as first_seen,
    max(last_seen) as last_seen
from ({totals})
group by agent_version, purpose
order by first_seen desc, agent_version desc
