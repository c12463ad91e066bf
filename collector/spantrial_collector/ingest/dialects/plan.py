"""Where the facts of a span are, worked out once for each set of attribute names."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from functools import cached_property, lru_cache
from itertools import filterfalse
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.adk import ADK
from spantrial_collector.ingest.dialects.claude import CLAUDE
from spantrial_collector.ingest.dialects.crewai import CREWAI
from spantrial_collector.ingest.dialects.dspy import DSPY
from spantrial_collector.ingest.dialects.genai import GENAI
from spantrial_collector.ingest.dialects.langchain import LANGCHAIN
from spantrial_collector.ingest.dialects.langfuse import LANGFUSE
from spantrial_collector.ingest.dialects.litellm import LITELLM
from spantrial_collector.ingest.dialects.livekit import LIVEKIT
from spantrial_collector.ingest.dialects.llamaindex import LLAMAINDEX
from spantrial_collector.ingest.dialects.logfire import LOGFIRE
from spantrial_collector.ingest.dialects.mastra import MASTRA
from spantrial_collector.ingest.dialects.mlflow import MLFLOW
from spantrial_collector.ingest.dialects.native import NATIVE
from spantrial_collector.ingest.dialects.openinference import OPENINFERENCE
from spantrial_collector.ingest.dialects.openllmetry import OPENLLMETRY
from spantrial_collector.ingest.dialects.smolagents import SMOLAGENTS
from spantrial_collector.ingest.dialects.table import Dialect
from spantrial_collector.ingest.dialects.usage import Usage, read_usage
from spantrial_collector.ingest.dialects.values import (
    as_cost,
    as_count,
    as_flag,
    as_name,
    as_shares,
    as_tags,
    index_order,
    unflattened,
    unquoted,
)
from spantrial_collector.ingest.dialects.vercel import VERCEL
from spantrial_collector.ingest.records import Attributes
from spantrial_collector.ingest.tags import tag_text

FACTS = [field.name for field in fields(Dialect) if field.name not in ("kinds", "names_by_span", "derive")]
DERIVED_PREFIX = "(derived)."
_DERIVED_SOURCES: dict[str, Any] = {
    fact: [(DERIVED_PREFIX + fact, lambda value: value() if callable(value) else value)] for fact in FACTS
}
_DERIVED = Dialect(kinds={DERIVED_PREFIX + "kind": NATIVE.kinds[attr.KIND]}, **_DERIVED_SOURCES)

# One span can mix dialects. For each fact, the earliest here that has it wins.
DIALECTS = (
    *(NATIVE, _DERIVED, OPENINFERENCE, LANGFUSE, MLFLOW, OPENLLMETRY, VERCEL, GENAI, LOGFIRE, ADK, LANGCHAIN),
    *(CLAUDE, CREWAI, DSPY, LITELLM, LIVEKIT, LLAMAINDEX, MASTRA, SMOLAGENTS),
)

Reader = Callable[[Attributes], Any]
# One message whose fields are attributes: what builds it from their values, and what reads those values.
FlatMessage = tuple[Callable[[Any], Any], Reader]
_Match = tuple[int, str, str, Reader]  # a source's rank, its fact, and the attribute's name and reader

_TRACE_FACTS = (
    *("agent_id", "environment", "session_id", "user_id", "case_id", "purpose", "outcome"),
    *("split_name", "split_key", "split_shares", "tags"),
)
_CONTENT = ("system_prompt", "input_messages", "output_messages", "documents", "tool_arguments")
_CONVERTERS: dict[str, Callable[[Any], Any] | None] = {
    **dict.fromkeys(("input", "output", *_CONTENT)),
    **dict.fromkeys(Usage._fields, as_count),
    **dict.fromkeys(("outcome", "failed", "is_turn"), as_flag),
    "usage": read_usage,
    "cost_usd": as_cost,
    "split_shares": as_shares,
    "tags": as_tags,
}
_INDEX = re.compile(r"\.([0-9]+)\.")
_TOOL_CALL_KEY = re.compile(r"(llm\.output_messages|gen_ai\.completion)\..*_call.*name$")
_MEDIA_KEY = re.compile(r"\.message_content\.(image|audio|video|file|document)")
_MAX_KEY = 500
_FEW_MEMBERS = 32
_MAX_CACHED_CHARACTERS = 16_000  # of one plan's attribute names; with the cache's size, this bounds memory


def _sources() -> dict[str, list[tuple[int, str, Any]]]:
    """For each attribute name in any table: its rank, the fact that it gives, and what opens it."""
    by_key: dict[str, list[tuple[int, str, Any]]] = {}
    listed = ((fact, source) for fact in FACTS for dialect in DIALECTS for source in getattr(dialect, fact))
    for rank, (fact, source) in enumerate(listed):
        key, opener = (source, None) if isinstance(source, str) else source
        by_key.setdefault(key, []).append((rank, fact, opener))
    return by_key


_SOURCES = _sources()
_FAMILIES = tuple(key.removesuffix("*") for key in _SOURCES if key.endswith(".*"))
_INPUT_FAMILIES = tuple(prefix for prefix in _FAMILIES if _SOURCES[prefix + "*"][0][1] == "input_messages")
# With each value in upper case too, as OpenInference writes it, so that most are found as they are.
_KINDS = [
    (key, {**kinds, **{value.upper(): kind for value, kind in kinds.items()}})
    for dialect in DIALECTS
    for key, kinds in dialect.kinds.items()
]


class Plan:
    """Each reader takes the span's attributes. It is None when they cannot hold the fact."""

    def __init__(self, keys: tuple[str, ...]) -> None:
        members = {k: _key_info(k) for k in keys if k.startswith(_FAMILIES) and len(k) <= _MAX_KEY}
        matches = sorted(_matches(keys, members), key=itemgetter(0))
        found: dict[str, list[tuple[str, Reader]]] = {}
        for _, fact, key, read in matches:
            found.setdefault(fact, []).append((key, read))

        def reader(*facts: str) -> Reader | None:
            if found.keys().isdisjoint(facts):
                return None
            return _first_of([read for fact in facts for _, read in found.get(fact, ())])

        self.inputs, self.outputs = found.get("input", []), found.get("output", [])
        self.content = {fact: [read for _, read in found.get(fact, ())] for fact in _CONTENT}
        self._input_message_keys = [key for key, _ in found.get("input_messages", ())]
        self._input_matches = [match for match in matches if match[1] in ("input", "input_messages")]
        self._history: dict[str, _KeyInfo] = {}
        self.tool_name = reader("tool_name", "entity_name")
        self.agent_name, self.name_as_agent = reader("agent_name"), reader("agent_name", "entity_name")
        self.model, self.provider = reader("model", "requested_model"), reader("provider")
        self.response_id = reader("response_id")
        self.agent_version, self.spec_fingerprint = reader("agent_version"), reader("spec_fingerprint")
        self.counts = [(at, get) for at, fact in enumerate(Usage._fields) if (get := reader(fact))]
        self.usage, self.cost_usd, self.server = reader("usage"), reader("cost_usd"), reader("server")
        self.failed, self.is_turn = reader("failed"), reader("is_turn")
        self.listed_tool_calls = sum(info.is_tool_call for info in members.values())
        self.lists_media = any(map(_is_media, members.values()))
        self.tags = [read for _, read in found.get("tags", ())]
        self.trace_facts = [(fact, get) for fact in _TRACE_FACTS if (get := reader(fact))]

        self._present = present = set(keys)
        self.native = attr.KIND in present
        self.kinds = [item for item in _KINDS if item[0] in present]
        self.names_by_span = self.native or any(
            dialect.names_by_span and present & dialect.kinds.keys() for dialect in DIALECTS
        )
        self.likely_kind = self._likely_kind()

    def with_history(self, keys: list[str]) -> "Plan":
        """For a span that also has these attributes, which are those of flattened input messages."""
        plan = object.__new__(Plan)
        vars(plan).update(vars(self))
        for cached in "last_input_message", "flat_input_messages":
            vars(plan).pop(cached, None)
        plan._history = history = {key: _key_info(key) for key in keys if len(key) <= _MAX_KEY}
        matches = sorted([*self._input_matches, *_matches((), history)], key=itemgetter(0))
        plan.inputs = [match[2:] for match in matches if match[1] == "input"]
        listed = [match for match in matches if match[1] == "input_messages"]
        plan.content = self.content | {"input_messages": [match[3] for match in listed]}
        plan._input_message_keys = [match[2] for match in listed]
        plan.lists_media = self.lists_media or any(map(_is_media, history.values()))
        plan.likely_kind = plan._likely_kind()
        return plan

    @cached_property
    def last_input_message(self) -> Reader | None:
        return _last_message_reader(self._history)

    @cached_property
    def flat_input_messages(self) -> list[list[FlatMessage] | None]:
        """For each reader of input messages, those messages one by one, if it reads flattened ones."""
        return [_flat_messages(key, self._history) for key in self._input_message_keys]

    def _likely_kind(self) -> str:
        """For a span that does not say what it is."""
        present = self._present
        if "gen_ai.tool.name" in present:
            return "tool"
        if "agent_name" in present and "final_result" in present:  # pydantic-ai before it named operations
            return "agent"
        if self.model and (self.counts or self.usage or (not self.kinds and (self.provider or self.inputs))):
            return "llm"
        return "chain" if attr.INPUT in present or attr.OUTPUT in present else "other"


class _TooLargeToCache(Exception):
    pass


@lru_cache(maxsize=1024)
def _cached_plan(keys: tuple[str, ...]) -> Plan:
    if sum(map(len, keys)) > _MAX_CACHED_CHARACTERS:
        raise _TooLargeToCache
    return _new_plan(keys)


def plan_for(names: Iterable[str]) -> Plan:
    keys = tuple(names)
    try:
        return _cached_plan(keys)
    except _TooLargeToCache:
        return _new_plan(keys)


def _new_plan(keys: tuple[str, ...]) -> Plan:
    """Nearly every long history has names of its own, while the rest of a model call has the same few."""
    if not (history := [key for key in keys if key.startswith(_INPUT_FAMILIES)]):
        return Plan(keys)
    return plan_for(filterfalse(set(history).__contains__, keys)).with_history(history)


class _KeyInfo(NamedTuple):
    family: str | None  # the prefix of the `.*` source that it is under
    pattern: str | None  # the `#` source that it matches
    order: tuple[int, str]  # of its index
    is_tool_call: bool
    is_media: bool


_is_media = attrgetter("is_media")


@lru_cache(maxsize=16_384)
def _key_info(key: str) -> _KeyInfo:
    """Flattened messages give each length of history a plan of its own, and the same names recur in all."""
    family = next(filter(key.startswith, _FAMILIES), None)
    index = _INDEX.match(key, len(family) - 1) if family else None
    pattern = f"{family}#.{key[index.end() :]}" if index else None
    return _KeyInfo(
        family,
        pattern if pattern in _SOURCES else None,
        index_order(index[1] if index else ""),
        bool(_TOOL_CALL_KEY.match(key)),
        bool(_MEDIA_KEY.search(key)),
    )


def _matches(keys: tuple[str, ...], members: dict[str, _KeyInfo]) -> Iterator[_Match]:
    # A name in the tables, and the attribute that it stands for here.
    named = {key: key for key in _SOURCES.keys() & keys if not key.endswith("*")}
    highest: dict[str, tuple[int, str]] = {}
    families: dict[str, list[str]] = {}
    for key, (family, pattern, order, _, _) in members.items():
        families.setdefault(family or "", []).append(key)
        if pattern and order >= highest.get(pattern, order):
            named[pattern], highest[pattern] = key, order
    # MLflow writes every value as JSON, also those that the app sets under a standard name such as user.id.
    is_quoted = not MLFLOW.kinds.keys().isdisjoint(keys)
    for name, key in named.items():
        for rank, fact, opener in _SOURCES[name]:
            if is_quoted and fact in (*_TRACE_FACTS, "agent_version"):
                opener = opener or unquoted
            yield rank, fact, key, _attribute_reader(key, opener, _CONVERTERS.get(fact, as_name))
    for prefix, family_keys in families.items():
        for rank, fact, _ in _SOURCES[prefix + "*"]:
            if fact == "tags":
                yield rank, fact, prefix, _tag_reader(prefix, family_keys, is_quoted)
            else:
                yield rank, fact, prefix, _family_reader(prefix, family_keys, _CONVERTERS.get(fact))


def _tag_reader(prefix: str, members: list[str], is_quoted: bool) -> Reader:
    """A tag's name may have dots, so these attributes are not nested."""
    named = [(key.removeprefix(prefix), key) for key in members if key != prefix]
    read = (lambda value: tag_text(unquoted(value))) if is_quoted else tag_text
    return lambda attributes: {
        name: text for name, key in named if (text := read(attributes[key])) is not None
    }


def _last_message_reader(members: dict[str, _KeyInfo]) -> Reader | None:
    for family in _INPUT_FAMILIES:
        if orders := {key: info.order for key, info in members.items() if info.family == family}:
            last = max(orders.values())
            return _family_reader(family, [key for key, order in orders.items() if order == last], None)
    return None


def _flat_messages(family: str, members: dict[str, _KeyInfo]) -> list[FlatMessage] | None:
    keys_by_order: dict[tuple[int, str], list[str]] = {}
    for key, info in members.items():
        if info.family == family:
            keys_by_order.setdefault(info.order, []).append(key)
    if index_order("") in keys_by_order:  # not a list
        return None
    return [_flat_message(family, tuple(keys_by_order[order])) for order in sorted(keys_by_order)]


@lru_cache(maxsize=4096)
def _flat_message(family: str, keys: tuple[str, ...]) -> FlatMessage:
    """Shared by the plans of all the calls that repeat the message."""
    build = _tree_reader(unflattened({key[len(family) :]: key for key in keys})[0])
    return lambda values: build(dict(zip(keys, values, strict=False))), itemgetter(*keys, keys[0])


def _attribute_reader(key: str, opener: Any, convert: Any) -> Reader:
    if opener and convert:
        return lambda attributes: convert(opener(attributes[key]))
    if step := opener or convert:
        return lambda attributes: step(attributes[key])
    return itemgetter(key)


def _family_reader(prefix: str, members: list[str], convert: Any) -> Reader:
    """Built on first use, since the history that most spans hold is never read."""
    built: list[Reader] = []

    def read(attributes: Attributes) -> Any:
        if not built:
            build = _shared_family if len(members) <= _FEW_MEMBERS else _shared_family.__wrapped__
            built.append(build(prefix, tuple(members)))
        return convert(built[0](attributes)) if convert else built[0](attributes)

    return read


@lru_cache(maxsize=256)
def _shared_family(prefix: str, members: tuple[str, ...]) -> Reader:
    """Calls whose histories differ, and so have plans of their own, have replies of the same few shapes."""
    return _tree_reader(unflattened({key[len(prefix) :]: key for key in members}))


def _tree_reader(keys: Any) -> Reader:
    """`keys` has the shape of the result, and each leaf is the key of its value."""
    if isinstance(keys, str):
        return itemgetter(keys)
    if isinstance(keys, list):
        items = list(map(_tree_reader, keys))
        return lambda attributes: [read(attributes) for read in items]
    fields = [(name, _tree_reader(inner)) for name, inner in keys.items()]
    return lambda attributes: {name: read(attributes) for name, read in fields}


def _first_of(readers: list[Reader]) -> Reader | None:
    if len(readers) < 2:
        return readers[0] if readers else None

    def read_first(attributes: Attributes) -> Any:
        for read in readers:
            if (value := read(attributes)) is not None:
                return value
        return None

    return read_first
