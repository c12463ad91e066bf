-- The app's own attributes on the outermost span of the opening turn.
select conversation, subject, detail
from (
    select conversation, unnest(map_keys(named)) as subject, unnest(map_values(named)) as detail
    from (
        select conversation, json_transform(attributes, '"map(varchar, varchar)"') as named
        from steps where turn = 0 and (is_root or kind = 'agent')
    )
)
-- pydantic-ai keeps the answer, the model and the agent's name under keys with no prefix.
where strlen(detail) <= 60 and subject not in ('final_result', 'model_name', 'agent_name') and not regexp_matches(
    subject,
    '^(spantrial|gen_ai|llm|input|output|openinference|traceloop|langfuse|langsmith|mlflow|logfire|ai|session|user|tag|code|thread|otel|error|exception)\.'
)
