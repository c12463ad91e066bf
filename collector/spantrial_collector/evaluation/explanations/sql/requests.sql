-- The first turn that does more than greet. A conversation that began outside the run has no opening request in it.
select conversation, if(min(turn) = 0, coalesce(arg_min(text, position) filter (not greets), ''), '') as text
from (
    select
        conversation, position, turn,
        -- Of JSON, the strings, a line each: its keys and escapes are not what was asked.
        left(if(
            (starts_with(input, '{') or starts_with(input, '[')) and strlen(input) <= 20000 and json_valid(input),
            coalesce(nullif(array_to_string(
                list_where(input ->> '$.**', [kind = 'VARCHAR' for kind in json_type(input, '$.**')]), chr(10)
            ), ''), input),
            input
        ), $longest) as text,
        strlen(input) < 30 and regexp_full_match(input, $greeting) as greets
    from turns
    where turn < 3
)
group by conversation
