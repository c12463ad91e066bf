select conversation, name as subject, times::varchar as detail from firsts, unnest([2, 3, 5, 10]) t(times) where calls >= times
