-- To an agent that runs below the turn's first.
select conversation, name as subject, '' as detail
from (
    select conversation, name, arg_min(name, (not is_root, start_ns)) over (partition by position) as first_agent
    from steps where kind = 'agent'
)
where name <> first_agent
