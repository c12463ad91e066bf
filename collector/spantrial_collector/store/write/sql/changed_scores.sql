-- Of the scores that were sent, those that are new, and those that change a stored one and are not older.
create or replace temp table changed_scores as
with
dated as (select *, if(time > to_timestamp({horizon}), time, null) as future from ({latest})),
sent as (
    -- A time in the future would outrank every later score, so it counts as none.
    -- Those with none are a microsecond apart, so that the last stands.
    select * exclude (future), places_from_last as microseconds
    from dated
    where future is null
    union all
    select * exclude (future) replace (null as time), row_number() over (order by future, places_from_last)
    from dated
    where future is not null
)
select
    sent.* exclude (sender_id, clock_time, places_from_last, microseconds) replace (
        coalesce(sent.time, greatest(now() + to_microseconds(sent.microseconds), stored.time)) as time
    ),
    stored.score_id is not null as is_update
from sent
left join (from stored_scores where {near}) stored using (score_id)
where stored.score_id is null
    or sent.time > stored.time
    -- The same row read in another zone: it was stored by its clock, or as dated in the future.
    or (
        sent.time < stored.time
        and (sent.sender_id is null or sent.clock_time = stored.time or stored.time between stored.received_at and sent.clock_time)
    )
    or (
        coalesce(sent.time = stored.time, true)
        and (sent.value, sent.label, sent.comment) is distinct from (stored.value, stored.label, stored.comment)
    )
order by places_from_last
