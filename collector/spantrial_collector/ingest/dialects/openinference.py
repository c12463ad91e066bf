"""OpenInference."""

from spantrial_collector.ingest.dialects.table import Dialect
from spantrial_collector.ingest.dialects.values import at

OPENINFERENCE = Dialect(
    kinds={
        "openinference.span.kind": {
            **{kind: kind for kind in ("agent", "llm", "tool", "retriever", "chain")},
            **dict.fromkeys(("embedding", "reranker", "guardrail", "evaluator", "prompt"), "other"),
        }
    },
    names_by_span=True,
    input=["input.value", "llm.input_messages.#.message.content"],
    output=[
        "output.value",
        "llm.output_messages.#.message.content",
        "llm.output_messages.#.message.contents.0.message_content.text",
    ],
    input_messages=["llm.input_messages.*"],
    output_messages=["llm.output_messages.*"],
    documents=["retrieval.documents.*", "reranker.output_documents.*"],
    tool_name=["tool.name"],
    model=["llm.response.model_name", "llm.model_name"],
    requested_model=[
        "llm.request.model_name",
        "embedding.model_name",
        ("llm.invocation_parameters", lambda parameters: at(parameters, "model")),
    ],
    provider=["llm.provider", "llm.system"],
    input_tokens=["llm.token_count.prompt"],
    output_tokens=["llm.token_count.completion"],
    cache_read_tokens=[
        "llm.token_count.prompt_details.cache_read",
        "llm.token_count.prompt_details.cache_input",
    ],
    cache_write_tokens=["llm.token_count.prompt_details.cache_write"],
    reasoning_tokens=["llm.token_count.completion_details.reasoning"],
    total_tokens=["llm.token_count.total"],
    audio_input_tokens=["llm.token_count.prompt_details.audio"],
    audio_output_tokens=["llm.token_count.completion_details.audio"],
    cost_usd=["llm.cost.total", "llm.cost.*"],
    agent_name=["agent.name"],
    tags=["tag.tags"],
)
