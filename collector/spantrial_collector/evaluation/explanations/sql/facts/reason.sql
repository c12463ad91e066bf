select conversation, rule_name as subject, regexp_replace(left(reason, 200), '\w*\d(\w|[.:-]\d)*', '#', 'g') as detail
from failures where reason <> ''
