select conversation, name as subject, path as detail from arguments
