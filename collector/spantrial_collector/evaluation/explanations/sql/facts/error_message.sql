select conversation, name as subject, regexp_replace(left(message, 200), '\w*\d(\w|[.:-]\d)*', '#', 'g') as detail
from errors where message <> ''
