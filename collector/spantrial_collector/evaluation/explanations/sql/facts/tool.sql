-- A turn's `tools` has the calls that left no span too.
select conversation, name as subject, '' as detail, step from firsts
union all
select conversation, name, '', null from steps where kind = 'retriever'
