-- Each conversation's tools, with how often each was called and how many calls came before its first.
firsts as not materialized (
    select conversation, name, list_position(tools, name) - 1 as step, len(list_filter(tools, lambda t: t = name)) as calls
    from (
        select conversation, tools, unnest(list_distinct(tools)) as name
        from (
            select conversation, flatten(list_transform(list_sort(list((position, tools))), lambda pair: pair[2]))[:500] as tools
            from turns where len(tools) > 0 group by conversation
        )
    )
),
-- Every value in a call's arguments, named by its path without the places in lists.
arguments as not materialized (
    select conversation, name, regexp_replace(fullkey, '^\$\.?|\[\d+\]|"', '', 'g') as path, atom ->> '$' as value
    from (select conversation, name, arguments from steps where kind = 'tool' and strlen(arguments) < 5000 and json_valid(arguments)),
        json_tree(arguments)
    where atom is not null and path <> ''
),
-- Many tools return their errors, and do not raise them.
errors as not materialized (
    select
        conversation, name,
        coalesce(
            nullif(status_message, ''),
            nullif(regexp_extract(result, '"(?:error|message)": ?"([^"]+)', 1), ''),
            result
        ) as message
    from steps
    where kind in ('tool', 'retriever') and (raised or regexp_matches(
        left(result, 200),
        '(?i)^\W*(\w*(error|exception):|traceback|failed\b)|"error": ?("[^"]|\{"|true)|"(ok|success)": ?false|"status": ?"(error|failed)"'
    ))
)
