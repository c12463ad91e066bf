"""What a dialect is: a table of where each fact is found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spantrial_collector.ingest.records import RawSpan

# An attribute's name, alone or with a function that opens its value. In a name, `#` stands for the highest
# index present. A name that ends in `.*` stands for all the attributes below it, as nested lists and maps.
Source = str | tuple[str, Callable[[Any], Any]]
Sources = Sequence[Source]
# Facts that no single attribute holds, by the names of Dialect's fields, and `kind`. They win over every
# dialect but spantrial's own. A value that is slow to work out may be a function without arguments.
Facts = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """In each field, the first source that gives a usable value wins."""

    kinds: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # attribute, lower-case value, kind
    names_by_span: bool = False  # an agent span's name is the agent's name
    derive: Mapping[str, Callable[[RawSpan], Facts]] = field(default_factory=dict)  # by instrumentation scope

    input: Sources = ()
    output: Sources = ()
    system_prompt: Sources = ()
    input_messages: Sources = ()  # `input` serves when none is present
    output_messages: Sources = ()
    documents: Sources = ()
    tool_name: Sources = ()
    tool_arguments: Sources = ()

    model: Sources = ()
    requested_model: Sources = ()
    provider: Sources = ()
    response_id: Sources = ()
    input_tokens: Sources = ()
    output_tokens: Sources = ()
    cache_read_tokens: Sources = ()
    cache_write_tokens: Sources = ()
    hour_cache_write_tokens: Sources = ()  # those of the cache writes that last an hour
    reasoning_tokens: Sources = ()
    total_tokens: Sources = ()
    audio_input_tokens: Sources = ()
    audio_output_tokens: Sources = ()
    audio_cache_read_tokens: Sources = ()
    usage: Sources = ()  # an object with any of those counts, in a provider's shape
    cost_usd: Sources = ()
    server: Sources = ()  # the model's host or URL
    failed: Sources = ()  # for libraries that report a failure without an error status
    is_turn: Sources = ()  # an agent span that is always a run of its own

    agent_id: Sources = ()
    agent_name: Sources = ()  # of the agent that the span is, or is part of
    entity_name: Sources = ()  # of the span itself, be it an agent or a tool
    agent_version: Sources = ()
    spec_fingerprint: Sources = ()
    environment: Sources = ()
    session_id: Sources = ()
    user_id: Sources = ()
    case_id: Sources = ()
    purpose: Sources = ()
    outcome: Sources = ()
    split_name: Sources = ()
    split_key: Sources = ()
    split_shares: Sources = ()
    tags: Sources = ()  # all of these count: each attribute below a `.*` name, and each item of a list
