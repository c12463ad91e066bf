-- The rows of `given` with their ids, and of several with one id only the latest. A null time is now.
select * exclude (place), place - count(*) over () as places_from_last
from (
    select
        * replace (
            coalesce(
                score_id,
                md5(row(trace_id, span_id, session_id, user_id, name, coalesce(sender_id, epoch_us(coalesce(clock_time, time))::varchar))::varchar)
            ) as score_id
        ),
        row_number() over () as place
    from given
)
qualify row_number() over (partition by score_id order by time desc nulls first, place desc) = 1
order by place
