-- The tables that the other queries read, for a stored run. {wanted} and {near} narrow them to a sample.
members as not materialized (
    select conversation_key as conversation, position, turn, trace_id from run_traces where run = {run} and {wanted}
),
turns as not materialized (
    select conversation, position, turn, trace_id, input, output, tools, model, status = 'error' as crashed, environment, tags,
        first_batch, batch
    from (from stored_traces where {near}) join members using (trace_id)
),
steps as not materialized (
    select
        conversation, position, turn, kind, coalesce(tool_name, name) as name, parent_span_id is null as is_root, start_ns,
        tool_arguments as arguments, coalesce(is_error, status_code = 2) as raised, status_message,
        coalesce(output, attribute_text(attributes, output_key)) as result, attributes
    from (from stored_spans where {near}) join members using (trace_id)
),
failures as not materialized (
    select conversation, position, name as rule_name, reason
    from stored_verdicts join run_rules using (run, rule) join members using (position)
    where run = {run} and status = 0 and not passed
)
