-- The first turn that does more than greet. A conversation that began outside the run has no opening request in it.
select conversation, if(min(turn) = 0, coalesce(arg_min(text, position) filter (not greets), ''), '') as text
from (
    select
        conversation, position, turn, left(input, $longest) as text,
        strlen(input) < 30 and regexp_full_match(input, $greeting) as greets
    from turns
    where turn < 3
)
group by conversation
