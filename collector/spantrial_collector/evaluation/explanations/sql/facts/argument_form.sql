-- Ids, dates and amounts hardly repeat, but their form does.
select conversation, name as subject, path || ' like ' || regexp_replace(value, '\d', '#', 'g') as detail
from arguments where length(value) <= 60 and regexp_matches(value, '\d')
