select conversation, name as subject, '' as detail from errors
