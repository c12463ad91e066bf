"""spantrial's own attributes."""

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.table import Dialect

NATIVE = Dialect(
    kinds={attr.KIND: {kind: kind for kind in ("agent", "llm", "tool", "retriever", "chain", "other")}},
    input=[attr.INPUT],
    output=[attr.OUTPUT],
    tool_arguments=[attr.ARGUMENTS],
    agent_id=[attr.AGENT_ID],
    agent_version=[attr.AGENT_VERSION],
    spec_fingerprint=[attr.SPEC_FINGERPRINT],
    environment=[attr.ENVIRONMENT],
    session_id=[attr.CONVERSATION_ID],
    user_id=[attr.USER_ID],
    case_id=[attr.CASE_ID],
    purpose=[attr.PURPOSE],
    outcome=[attr.OUTCOME],
    split_name=[attr.SPLIT_NAME],
    split_key=[attr.SPLIT_KEY],
    split_shares=[attr.SPLIT_SHARES],
    tags=[attr.TAG_PREFIX + "*"],
)
