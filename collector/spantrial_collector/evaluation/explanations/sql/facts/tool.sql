-- A turn's `tools` has the calls that left no span too.
select conversation, unnest(tools) as subject, '' as detail, 20 * turn + generate_subscripts(tools, 1) as step from turns
union all
select conversation, name, '', null from steps where kind = 'retriever'
