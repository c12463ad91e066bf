select conversation, '' as subject, '' as detail from turns where crashed
