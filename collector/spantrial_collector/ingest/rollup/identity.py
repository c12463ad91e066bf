"""Whose trace it is: agent, version, session, user and the rest of what users group by."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.plan import plan_for
from spantrial_collector.ingest.dialects.values import as_flag, as_name
from spantrial_collector.ingest.records import MappedSpan, Origin
from spantrial_collector.ingest.splits import DEFAULT_NAME, KEY_DIGITS, key_hash

# What frameworks call an agent that was given no name. They would lump unrelated agents together.
_DEFAULT_NAME = re.compile(
    r"agent|agent workflow|agentexecutor|langgraph|runnablesequence|strands agents|default_agent"
    r"|claudeagentsdk|(code|toolcalling|function|react|codeact)agent|agentworkflow|(crew|flow)(_[0-9a-f-]{36})?",
    re.IGNORECASE,
)
# Libraries name a span for the method that was called, as in "support.run".
_AROUND_NAME = re.compile(
    r"^invoke_agent |\.(a?(run|invoke|stream|chat|query|forward|kickoff|call)"
    r"(_a?sync|_streamed)?|__call__|execute|_execute_core|agent|receive_response)$"
)
_NO_SERVICE = "unknown_service"
NO_SPLIT = (None, None, None)
_KEY_HASH = re.compile(f"[0-9a-f]{{{KEY_DIGITS}}}")


def trace_facts(root: MappedSpan, spans: list[MappedSpan], above: Sequence[MappedSpan]) -> dict[str, Any]:
    """Each fact from the root, else the earliest span that has it, else those above, else the resource."""
    facts: dict[str, Any] = {}
    for span in root, *spans, *above:
        plan, attributes, _ = span.detail
        for fact, read in plan.trace_facts:
            if fact not in facts and (value := read(attributes)) is not None:
                facts[fact] = value
    facts = _resource_facts(root.raw.origin) | facts
    if attr.TASK in root.detail[1]:  # trials are independent, even if the agent gives them one session id
        facts.pop("session_id", None)
    if "outcome" in facts:  # the last outcome that the app set wins
        ended = sorted(spans, key=attrgetter("raw.end_ns"))
        flags = [as_flag(span.detail[1].get(attr.OUTCOME)) for span in (*above, *ended, root)]
        facts["outcome"] = next((flag for flag in reversed(flags) if flag is not None), None)
    if "tags" in facts:
        facts["tags"] = _all_tags(root, [*spans, *above])
    if "split_key" in facts:
        facts["split"] = _split(facts)
    return facts


def _all_tags(root: MappedSpan, others: list[MappedSpan]) -> dict[str, str] | None:
    """In order of name, each from the first place that has it."""
    resource = root.raw.origin.resource
    tags: dict[str, str] = {}
    for plan, attributes, *_ in *(span.detail for span in (root, *others)), (plan_for(resource), resource):
        for read in plan.tags:
            for name, value in read(attributes).items():
                tags.setdefault(name, value)
    return dict(sorted(tags.items())) or None


def _split(facts: dict[str, Any]) -> tuple[str | None, str | None, str | None]:
    """The name, key and shares; or none of them. A sender may have left the key as it was."""
    if "split_shares" not in facts:
        return NO_SPLIT
    name, key = facts.get("split_name", DEFAULT_NAME), facts["split_key"]
    return name, key if _KEY_HASH.fullmatch(key) else key_hash(name, key), facts["split_shares"]


@lru_cache(maxsize=64)
def _resource_facts(origin: Origin) -> dict[str, Any]:
    readers = plan_for(origin.resource).trace_facts
    return {fact: value for fact, read in readers if (value := read(origin.resource)) is not None}


def agent_name(root: MappedSpan, spans: list[MappedSpan]) -> str:
    """The name of the outermost agent that has one, else of the service."""
    for name in _agent_names(root, spans):
        if name and not _DEFAULT_NAME.fullmatch(name):
            return name
    return as_name(root.raw.origin.resource.get("service.name")) or _NO_SERVICE


def own_name(agent: MappedSpan) -> str | None:
    plan, attributes, _ = agent.detail
    if declared := plan.name_as_agent and plan.name_as_agent(attributes):
        return str(declared)
    if plan.native:
        return agent.raw.name
    return _without_method(agent.raw.name) if plan.names_by_span else None


@lru_cache(maxsize=256)
def _without_method(span_name: str) -> str:
    return _AROUND_NAME.sub("", span_name)


def _agent_names(root: MappedSpan, spans: list[MappedSpan]) -> Iterator[str | None]:
    for span in (root, *spans):
        plan, attributes, _ = span.detail
        if span.kind == "agent":
            yield own_name(span)
        elif span is root and plan.agent_name:
            yield plan.agent_name(attributes)
    for plan, attributes, _ in (span.detail for span in spans):  # model and tool spans may say whose they are
        yield plan.agent_name and plan.agent_name(attributes)
    yield as_name(root.raw.origin.resource.get(attr.AGENT_NAME))


def agent_version(root: MappedSpan, spans: list[MappedSpan]) -> str | None:
    """A version that a span declares wins over the service's. A sub-agent's is not the run's."""
    for span in (root, *spans):
        plan, attributes, _ = span.detail
        is_sub_agent = span.kind == "agent" == root.kind and span is not root
        if plan.agent_version and not is_sub_agent and (version := plan.agent_version(attributes)):
            return str(version)
    return root.agent_version
