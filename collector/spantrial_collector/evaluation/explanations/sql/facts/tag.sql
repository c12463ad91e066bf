-- As the conversation opened. Later turns may be tagged by what the agent did.
select conversation, unnest(map_keys(tags)) as subject, unnest(map_values(tags)) as detail from turns where turn = 0
union all
select conversation, 'environment', environment from turns where turn = 0 and environment is not null
