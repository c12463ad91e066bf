-- Each subject has its position, the value of the expression as a number, and whether that raised.
select
    position,
    {rule}::smallint as rule,
    case when raised or value not between 0 and 1 then 2 when value is null then 1 else 0 end::tinyint as status,
    if(status = 0, value >= $threshold, null) as passed,
    if(status = 0, value, null) as score,
    case
        when raised then 'the expression failed on this trace: ' || $failure
        when status = 2 then 'the score must be from 0 to 1, not ' || value
        when status = 1 then 'the expression is null'
        when value >= $threshold then ''
        when value = 0 then 'the expression is false or 0: ' || $expression
        else 'scored ' || round(value, 4) || ', below the threshold of ' || $threshold || ': ' || $expression
    end as reason
from (select position, {value} as value, {raised} as raised from subjects)
