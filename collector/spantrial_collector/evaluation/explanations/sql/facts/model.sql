select conversation, model as subject, '' as detail from turns where model is not null
