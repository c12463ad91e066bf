select conversation, name as subject, path || '=' || value as detail from arguments where length(value) <= 60
