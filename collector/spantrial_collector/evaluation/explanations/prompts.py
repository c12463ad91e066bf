"""The system prompts and tool descriptions that spans hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from spantrial_collector.ingest.dialects.values import structured
from spantrial_evalrules.trace import Span

# The tools that a model was offered: OpenTelemetry's, the AI SDK's and OpenInference's attributes.
_DEFINITIONS = re.compile(r"gen_ai\.tool\.definitions|ai\.prompt\.tools|llm\.tools\.\d+\.tool\.json_schema")
_OPENLLMETRY_NAME = re.compile(r"(llm\.request\.functions\.\d+)\.name")
_OWN_DESCRIPTION = ("gen_ai.tool.description", "tool.description")


def prompts_of(traces: Iterable[Sequence[Span]]) -> dict[str, list[str]]:
    """By what the report calls it, the text as each trace first had it."""
    found = defaultdict(list)
    for trace in traces:
        spans = {span.span_id: span for span in trace}
        own: dict[str, str] = {}
        for span in trace:
            if system := "\n".join(
                message.text for message in span.input_messages if message.role == "system"
            ):
                own.setdefault(f"system prompt{_of_agent(span, spans)}", system)
            for tool, description in _descriptions(span):
                if isinstance(tool, str) and isinstance(description, str):
                    own.setdefault(f"description of {tool}", description)
        for name, text in own.items():
            found[name].append(text)
    return dict(found)


def _of_agent(span: Span, spans: dict[str, Span]) -> str:
    """Names an agent that runs below another. The outermost one's name may change with the version."""
    agents, above = [], dict(spans)
    while parent := above.pop(span.parent_span_id or "", None):
        span = parent
        agents += [span.name] * (span.kind == "agent")
    return f" of {agents[0]}" if len(agents) > 1 else ""


def _descriptions(span: Span) -> Iterator[tuple[object, object]]:
    for key, value in span.attributes.items():
        if key in _OWN_DESCRIPTION:
            yield span.tool_name, value
        elif named := _OPENLLMETRY_NAME.fullmatch(key):
            yield value, span.attributes.get(f"{named[1]}.description")
        elif _DEFINITIONS.fullmatch(key):
            given = structured(value)
            for tool in map(structured, given if isinstance(given, list) else [given]):
                if isinstance(tool, dict):
                    tool = tool["function"] if isinstance(tool.get("function"), dict) else tool
                    yield tool.get("name"), tool.get("description")
                    yield from _of_parameters(tool)


def _of_parameters(tool: dict[str, object]) -> Iterator[tuple[object, object]]:
    schema = structured(tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema"))
    if isinstance(schema, dict) and isinstance(parameters := schema.get("properties"), dict):
        for name, parameter in parameters.items():
            if isinstance(parameter, dict):
                yield f"{tool.get('name')}'s {name}", parameter.get("description", "")
