"""What every span of a block says about where it belongs."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple

from spantrial_evalrules.errors import InvalidInput

if TYPE_CHECKING:
    from spantrial_evalrules.specs import DecisionSpec


Tags = tuple[tuple[str, str], ...]  # names and values; not a dict, since a scope is a cache's key


class Split(NamedTuple):
    name: str
    key: str  # as the app gave it; only its hash is sent
    shares: str  # JSON
    version: str


NOT_SPLIT = Split("", "", "", "")  # unlike None, it hides the split of an enclosing block


class TraceScope(NamedTuple):
    """None means: as in the enclosing block, and in the end as in `st.init`."""

    agent_name: str | None = None
    agent_version: str | None = None
    fingerprint: str | None = None
    spec: str | None = None
    purpose: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    case_id: str | None = None
    split: Split | None = None
    tags: Tags | None = None

    def over(self, outer: "TraceScope") -> "TraceScope":
        if outer is EMPTY_SCOPE:
            return self
        values: list[Any] = [old if new is None else new for new, old in zip(self, outer, strict=True)]
        scope = TraceScope(*values)
        if self.tags and outer.tags:
            scope = scope._replace(tags=tuple(dict(outer.tags + self.tags).items()))
        return scope

    def in_place_of(self, outer: "TraceScope") -> "TraceScope":
        """As `over`. A trace has one version, so the pick of another split around this one becomes a tag."""
        if self.split and (other := outer.split) and other.name not in ("", self.split.name):
            outer = TraceScope(tags=((f"split.{other.name}", other.version),)).over(outer)
        return self.over(outer)


EMPTY_SCOPE = TraceScope()


def as_id(value: object) -> str | None:
    """Ids and versions are often numbers or UUIDs."""
    return None if value is None or value == "" else str(value)


def as_subject_id(value: object) -> str | None:
    """Of a session or a user. pandas makes floats of whole numbers, and NaN of those that are missing."""
    if isinstance(value, float):
        return None if value != value else str(int(value) if value.is_integer() else value)
    return as_id(value)


def agent_scope(name: object, version: object, spec: "DecisionSpec | None") -> TraceScope:
    if spec is None:
        return TraceScope(as_id(name), as_id(version))
    if not hasattr(spec, "document"):
        raise InvalidInput(f"spec must be a spantrial.DecisionSpec, not {type(spec).__name__}.")
    return TraceScope(
        as_id(name) or (spec.agent.agent_name if spec.agent else None),
        as_id(version) or (spec.agent.agent_version if spec.agent else None),
        spec.fingerprint,
        json.dumps(spec.document(), sort_keys=True),
    )
