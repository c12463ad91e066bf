-- Whole answers too short to hold a phrase.
select conversation, '' as subject, regexp_replace(trim(coalesce(output, '')), '\d+', '#', 'g') as detail
from turns where not crashed and strlen(coalesce(output, '')) <= 20
