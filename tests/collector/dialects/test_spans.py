"""Names and shapes that the captures do not hold."""

import json

import pytest

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects import map_span, view_span
from spantrial_collector.ingest.rollup import roll_up
from spantrial_evalrules.trace import Message, ToolCall
from tests.support.otlp import span

CHAT = {"gen_ai.operation.name": "chat"}


def view(attributes, **options):
    return view_span(span("step", attributes, **options))


def trace(attributes):
    return roll_up([map_span(span("step", attributes))])


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        ({"gen_ai.operation.name": "generate_content"}, "llm"),
        ({"gen_ai.operation.name": "plan"}, "chain"),
        ({"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "m"}, "agent"),
        ({"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 1}, "other"),
        ({"gen_ai.request.model": "m", "gen_ai.system": "openai"}, "llm"),
        ({"llm.request.type": "completion"}, "llm"),
        ({"ai.operationId": "ai.streamText"}, "agent"),
        ({"ai.operationId": "ai.streamText.doStream"}, "llm"),
        ({"traceloop.span.kind": "task", "gen_ai.operation.name": "vector_db_retrieve"}, "retriever"),
        ({"langfuse.observation.type": "span"}, "chain"),
        ({"mlflow.spanType": '"LLM"'}, "llm"),
        ({"mlflow.spanType": '"MY_OWN"', "mlflow.spanInputs": "{}"}, "other"),
        ({"openinference.span.kind": "GUARDRAIL"}, "other"),
        ({"agent_name": "a", "final_result": "r"}, "agent"),
        ({attr.KIND: "chain", "gen_ai.operation.name": "chat"}, "chain"),
        ({"gen_ai.agent.name": "a"}, "other"),
    ],
)
def test_kinds(attributes, kind):
    assert view(attributes).kind == kind


def test_text_that_is_an_attribute_is_not_stored_twice():
    mapped = map_span(span("s", {attr.INPUT: "mine", "input.value": "theirs", "output.value": {"a": 1}}))
    assert mapped[2:6] == ("mine", attr.INPUT, '{"a":1}', None)


@pytest.mark.parametrize(("sent", "read"), [("12", 12), (12.0, 12), (-1, None), (True, None), (2**62, None)])
def test_token_counts_of_any_type(sent, read):
    assert view({"ai.usage.promptTokens": sent}).input_tokens == read


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 30}},
        {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 30}},
        {"input_tokens": 70, "output_tokens": 10, "cache_read_input_tokens": 30},
        {"input": 70, "output": 6, "output_reasoning": 4, "input_cache_read": 30, "total": 110},
        {"input": 100, "output": 10, "input_cache_read": 30, "total": 110},
    ],
)
def test_usage_in_each_providers_shape(usage):
    mapped = map_span(span("s", {"langfuse.observation.usage_details": json.dumps(usage)}))
    assert (mapped.input_tokens, mapped.output_tokens, mapped.cache_read_tokens) == (100, 10, 30)


def test_indices_sort_as_numbers_and_need_not_start_at_zero():
    attributes = {"openinference.span.kind": "LLM"}
    for index in 10, 9, 100:
        prefix = f"llm.input_messages.{index}.message"
        attributes |= {f"{prefix}.role": "user", f"{prefix}.content": f"turn {index}"}
    assert [message.text for message in view(attributes).input_messages] == ["turn 9", "turn 10", "turn 100"]
    assert view(attributes).input == trace(attributes).input == "turn 100"


def test_a_tool_result_sent_as_the_user_is_not_the_users_text():
    messages = [
        {"role": "user", "content": [{"type": "image", "source": {}}, {"type": "text", "text": "Hi"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "t", "input": {"a": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "ok"}]}]},
    ]
    attributes = {
        "mlflow.spanType": '"CHAT_MODEL"',
        "mlflow.spanInputs": json.dumps({"system": "S", "messages": messages}),
    }
    assert view(attributes).input_messages == [
        Message("system", "S"),
        Message("user", "[image: not recorded]\nHi"),
        Message("assistant", "", (ToolCall("t", {"a": 1}, "1"),)),
        Message("tool", "ok"),
    ]
    assert trace(attributes).input == "[image: not recorded]\nHi"


def test_reasoning_is_not_the_answer():
    parts = [{"type": "reasoning", "content": "Hmm."}, {"type": "text", "content": "Yes."}]
    assert trace(CHAT | {"gen_ai.output.messages": [{"role": "assistant", "parts": parts}]}).output == "Yes."


@pytest.mark.parametrize(
    "text", ['{"label": "spam"}', '["a", "b"]', '[{"label": "spam"}]', "42", "[1] A source"]
)
@pytest.mark.parametrize(
    "key", ["langfuse.observation.output", "gen_ai.completion.0.content", "ai.response.text"]
)
def test_an_answer_that_is_json_stays_whole(key, text):
    assert trace(CHAT | {key: text}).output == text


def test_json_that_was_cut_is_not_taken_for_the_users_text():
    cut = json.dumps([{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}])[:30]
    for operation in "chat", "invoke_agent":
        assert trace({"gen_ai.operation.name": operation, "gen_ai.input.messages": cut}).input is None


def test_half_an_emoji_inside_json_costs_one_character():
    assert trace(CHAT | {"ai.prompt": json.dumps({"prompt": "Hi \ud83d"})}).input == "Hi \ufffd"


def test_messages_in_a_details_event():
    messages = {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]}
    events = [{"name": "gen_ai.client.inference.operation.details", "time_ns": 1, "attributes": messages}]
    assert view(CHAT, events=events).input_messages == [Message("user", "Hi")]


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ("Hi", "Hi"),
        ({"args": [], "kwargs": {"question": "Hi", "user": "u"}}, "Hi"),
        ({"args": [{"messages": [["user", "Hi"]]}], "kwargs": {}}, "Hi"),
        ({"args": ["Hi"], "kwargs": {"session_id": "s"}}, "Hi"),
        ({"inputs": {"input": "Hi"}, "tags": [], "kwargs": {}}, "Hi"),
        ({"message": "Hi", "messages": [{"role": "user", "content": "Earlier"}]}, "Hi"),
        ({"ticket": "Hi"}, "Hi"),
        ({"city": "Paris", "days": 3}, '{"city":"Paris","days":3}'),
        ({"args": [], "kwargs": {}}, None),
    ],
)
def test_the_users_text_in_an_envelope(given, text):
    assert trace({"traceloop.span.kind": "agent", "traceloop.entity.input": json.dumps(given)}).input == text


def test_an_older_pydantic_ai_tool():
    tool = view({"gen_ai.tool.name": "t", "tool_arguments": '{"a": 1}', "tool_response": "done"})
    assert (tool.kind, tool.tool_name, tool.tool_arguments, tool.output) == ("tool", "t", {"a": 1}, "done")


@pytest.mark.parametrize(
    ("attributes", "documents"),
    [
        ({"gen_ai.retrieval.documents": [{"id": "1", "content": "a"}]}, ["a"]),
        ({"gen_ai.retrieval.documents": '[{"id": "1", "score": 0.5}]'}, []),
        ({"traceloop.entity.output": '{"documents": [{"page_content": "a"}], "count": 1}'}, ["a"]),
        ({attr.OUTPUT: '[["a", 0.9], ["b", 0.8]]'}, ["a", "b"]),
        ({attr.OUTPUT: '[{"sku": 1, "price": 9}]'}, ['{"sku":1,"price":9}']),
        ({attr.OUTPUT: "one passage"}, ["one passage"]),
    ],
)
def test_documents(attributes, documents):
    assert view({"gen_ai.operation.name": "retrieval"} | attributes).documents == documents


def test_a_logfire_template_is_filled():
    assert view_span(span("Chat with {model}", {"logfire.msg": "Chat with m"})).name == "Chat with m"


def test_a_chat_that_the_attribute_limit_cut_short_is_read_from_the_request():
    chat = [{"role": "user", "content": text} for text in ("old", "new")]
    attributes = {"openinference.span.kind": "LLM", "input.value": json.dumps({"messages": chat})}
    attributes |= {f"llm.input_messages.0.message.{key}": value for key, value in chat[0].items()}
    cut = span("chat", attributes)._replace(extra={"dropped_attributes_count": 2})
    assert roll_up([map_span(cut)]).input == "new"


def test_ids_set_through_mlflow_lose_its_quotes():
    given = {
        "user.id": "u-5",
        "session.id": "c-5",
        "gen_ai.agent.version": "v2",
        "spantrial.tags.plan": "pro",
    }
    row = trace({key: json.dumps(value) for key, value in (given | {"mlflow.spanType": "AGENT"}).items()})
    assert (row.user_id, row.session_id, row.agent_version) == ("u-5", "c-5", "v2")
    assert dict(row.tags) == {"plan": "pro"}
    assert trace({attr.KIND: "agent", "user.id": '"u-5"'}).user_id == '"u-5"'
