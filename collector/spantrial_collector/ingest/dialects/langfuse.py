"""Langfuse."""

from spantrial_collector.ingest.dialects.table import Dialect

LANGFUSE = Dialect(
    kinds={
        "langfuse.observation.type": {
            **{kind: kind for kind in ("agent", "tool", "retriever", "chain")},
            **dict.fromkeys(("embedding", "evaluator", "guardrail", "event"), "other"),
            "generation": "llm",
            "span": "chain",
        }
    },
    names_by_span=True,
    input=["langfuse.observation.input", "langfuse.trace.input"],
    output=["langfuse.observation.output", "langfuse.trace.output"],
    model=["langfuse.observation.model.name"],
    usage=["langfuse.observation.usage_details"],
    cost_usd=["langfuse.observation.cost_details"],
    agent_version=["langfuse.version", "langfuse.release"],
    environment=["langfuse.environment"],
    session_id=["langfuse.session.id"],
    user_id=["langfuse.user.id"],
    tags=["langfuse.trace.metadata.*", "langfuse.trace.tags"],
)
