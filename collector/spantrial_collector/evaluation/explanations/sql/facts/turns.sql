select conversation, '' as subject, (turn + 1)::varchar as detail from turns where turn + 1 in (2, 3, 5, 8, 13, 21)
