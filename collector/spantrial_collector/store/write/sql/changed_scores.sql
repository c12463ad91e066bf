-- Of the scores that were sent, those that are new, and those that change a stored one and are not older.
create or replace temp table changed_scores as
select
    sent.* exclude (sender_id, places_from_last) replace (
        -- A microsecond apart, so that the last of a list stands.
        coalesce(sent.time, greatest(now() + to_microseconds(places_from_last), stored.time)) as time
    ),
    stored.score_id is not null as is_update
from ({latest}) sent
left join (from stored_scores where {near}) stored using (score_id)
where stored.score_id is null
    or sent.time > stored.time
    or (
        coalesce(sent.time = stored.time, true)
        and (sent.value, sent.label, sent.comment) is distinct from (stored.value, stored.label, stored.comment)
    )
order by places_from_last
