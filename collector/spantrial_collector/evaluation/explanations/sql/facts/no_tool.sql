select conversation, '' as subject, '' as detail from turns group by conversation having max(len(tools)) = 0
