"""`with` blocks that open a span or set the scope of spans, and the end of a conversation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, get_args

from spantrial.tracing.context import active, replay_hook
from spantrial.tracing.context.block import Block, ScopeBlock
from spantrial.tracing.context.current import get_current
from spantrial.tracing.context.scope import Tags, TraceScope, agent_scope, as_id, as_subject_id
from spantrial.tracing.context.span import Attributes, RecordingSpan
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.tags import TAG_LIMIT, tag_text
from spantrial_evalrules.errors import InvalidInput, listing

from .report import warn_once

if TYPE_CHECKING:
    from spantrial_evalrules.specs import DecisionSpec

Kind = Literal["agent", "llm", "tool", "retriever", "chain"]
KINDS = get_args(Kind)
TagValues = Mapping[str, str | float | bool | None]


class SpanBlock(Block):
    """What `st.span` returns: a `with` block that is one span."""

    def __init__(self, name: str, kind: str, input: object, attributes: Attributes | None) -> None:
        self._name, self._kind, self._input, self._attributes = name, kind, input, attributes

    def __enter__(self) -> RecordingSpan:
        if replay_hook.used and self._kind in replay_hook.KINDS and (turn := replay_hook.find(self._name)):
            turn.permit(self._name, "is a `with st.span` block, which only a decorator could answer")
        outside = get_current()
        if begun := active.begin(outside, self._name, self._kind):
            self._span, inside = begun
            self._enter(outside, inside)
            if self._input is not None:
                self._span.set_input(self._input)
            self._span.set_attributes(self._attributes or {})
        else:
            self._span = RecordingSpan(None, self._name, self._kind)
        return self._span

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave()
        if error is not None:
            self._span.fail(error)
        self._span.end()

    async def __aenter__(self) -> RecordingSpan:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def _as_tags(tags: TagValues | None) -> Tags | None:
    if tags is None:
        return None
    if not isinstance(tags, Mapping):
        warn_once("tags", f'tags must be like {{"plan": "pro"}}; this {type(tags).__name__} is ignored')
        return None
    kept = []
    for name, value in tags.items():
        if (text := tag_text(value)) is not None:
            kept.append(((tag_text(name) or str(name))[:TAG_LIMIT], text))
        elif value is not None:
            warn_once("tag", f"a tag is text, a number or a boolean; this {type(value).__name__} is ignored")
    return tuple(kept) or None


def span(
    name: str, kind: Kind = "chain", *, input: object = None, attributes: Attributes | None = None
) -> SpanBlock:
    """Trace a block: `with st.span("answer", kind="llm") as call: ...`.

    Args:
        name: The span's name.
        kind: `agent`, `llm`, `tool`, `retriever` or `chain`.
        input: The user's text, a list of messages, or any other value.
        attributes: Further OpenTelemetry attributes.
    """
    known = str(kind).lower()
    if known not in KINDS:
        warn_once("kind", f"span kind {kind!r} is recorded as chain; the kinds are {listing(KINDS)}")
        known = "chain"
    return SpanBlock(str(name), known, input, attributes)


def conversation(id: object, user_id: object = None, *, tags: TagValues | None = None) -> ScopeBlock:
    """Make the traces in a `with` block turns of one session.

    Args:
        id: The session's id. Numbers and UUIDs become text.
        user_id: Whose session it is.
        tags: Such as `{"plan": "pro"}`, for `by=`, scopes and SQL. They add to those of enclosing blocks.
    """
    scope = TraceScope(conversation_id=as_subject_id(id), user_id=as_subject_id(user_id), tags=_as_tags(tags))
    return ScopeBlock(scope)


def case(id: object) -> ScopeBlock:
    """Name the task that a `with` block works on, so that two versions can be paired on it.

    Args:
        id: The same for every run of this task, in any version.
    """
    return ScopeBlock(TraceScope(case_id=as_id(id)))


def using(
    *,
    agent_name: str | None = None,
    agent_version: str | None = None,
    spec: "DecisionSpec | None" = None,
    purpose: Literal["trial", "replay"] | None = None,
    tags: TagValues | None = None,
) -> ScopeBlock:
    """File the traces that start in a `with` block under another agent or version than `st.init` did.

    Args:
        agent_name: The agent's name.
        agent_version: Its version, such as one arm of a canary.
        spec: The model, prompts and tools of that version.
        purpose: Keeps the traces out of production's figures.
        tags: As for `st.conversation`.
    """
    try:
        scope = agent_scope(agent_name, agent_version, spec)
    except InvalidInput as error:
        warn_once("spec", f"st.using: {error}")
        scope = agent_scope(agent_name, agent_version, None)
    return ScopeBlock(scope._replace(purpose=as_id(purpose), tags=_as_tags(tags)))


def end_conversation(id: object = None) -> None:
    """Say that a session is over, so that it can be scored without waiting.

    Args:
        id: The session's id; by default that of the enclosing `st.conversation`.
    """
    if active.pipeline is None:
        return
    current = get_current()
    scope = TraceScope(conversation_id=as_subject_id(id)).over(active.scope_in(current, None))
    if scope.conversation_id is None:
        warn_once("end", "st.end_conversation needs an id when it is called outside st.conversation")
    else:
        active.signal(active.pipeline, attr.SESSION_ENDED, scope).end()
