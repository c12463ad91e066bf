"""Tools that leave no span. That one ran shows only in the result which the model is sent next."""

import re
from collections.abc import Sequence

from spantrial.tracing import RecordingSpan
from spantrial.tracing.capture.privacy import SECRETS_ONLY
from spantrial.tracing.context.scope import EMPTY_SCOPE
from spantrial.tracing.delivery.encoding import Encoder
from spantrial_collector.ingest import attributes as attr
from spantrial_evalrules.trace import Span

_HAND_OFF = '{"assistant":'  # the OpenAI Agents SDK's result for one
# What frameworks answer when a model makes a tool up.
_NO_SUCH_TOOL = re.compile("not found|not a valid tool|unknown tool|no such tool", re.IGNORECASE)
_ROLE_KEY = re.compile(r"llm\.input_messages\.(\d+)\.message\.role")


def run_untraced(spans: Sequence[Span]) -> set[str]:
    """The names of such tools in one trace."""
    names, is_answered = set(), False
    for span in reversed(spans):
        if span.kind == "llm":
            is_answered = _last_role(span) == "tool"
        elif attr.REQUESTED_BY in span.attributes and (is_answered or span.output is not None):
            result = span.output or ""
            if not (result.startswith(_HAND_OFF) or (span.name in result and _NO_SUCH_TOOL.search(result))):
                names.add(span.name)
    return names


def just_run_untraced(steps: Sequence[RecordingSpan]) -> set[str]:
    """The same for the spans of a turn that was played in this process."""
    if not any(step.kind in (None, "llm") for step in steps):  # a library's spans have no kind yet
        return set()
    from spantrial_collector.ingest.dialects import view_spans
    from spantrial_collector.ingest.otlp.decode import decode_traces

    request = Encoder(SECRETS_ONLY, EMPTY_SCOPE, {}).request(list(steps))
    return run_untraced(view_spans(decode_traces(request).spans))


def _last_role(model_call: Span) -> object:
    """OpenInference for Haystack records a result's role and no text, so `input_messages` lacks it."""
    found = ((_ROLE_KEY.fullmatch(key), role) for key, role in model_call.attributes.items())
    roles = {int(key[1]): role for key, role in found if key}
    return roles[max(roles)] if roles else None
