"""What the importers share: the user's options, and spans with ids and times made from a file's own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.values import as_json
from spantrial_collector.ingest.otlp.fields import checked_time
from spantrial_collector.ingest.otlp.limits import MAX_INT64
from spantrial_collector.ingest.records import Attributes, Origin, RawSpan

_NO_ORIGIN = Origin({}, {})


@dataclass(frozen=True)
class ImportOptions:
    """What the user says about a file.

    Attributes:
        agent: The agent to file its traces under, in place of the one that the file names.
        agent_version: Likewise for the version.
        fields: For chat transcripts, the key that holds each of `chat.FIELDS`.
    """

    agent: str | None = None
    agent_version: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)


def new_span(
    ids: tuple[str, str, str | None],
    name: object,
    times: tuple[int, int],
    attributes: Attributes,
    origin: Origin = _NO_ORIGIN,
    error: str | None = None,
) -> RawSpan:
    """`ids` are the trace's, the span's and its parent's. Attributes that are None are left out."""
    kept = {key: attribute(value) for key, value in attributes.items() if value is not None}
    status = 0 if error is None else 2
    start, end = map(checked_time, times)
    return RawSpan(
        *ids, str(name or ""), start, end, 1, status, error or None, kept, None, None, 0, None, origin
    )


def attribute(value: Any) -> Any:
    """Structures become JSON text, as in most libraries' spans, so that their depth does not matter."""
    if isinstance(value, list | dict):
        return as_json(value) or ""
    is_too_large = type(value) is int and abs(value) > MAX_INT64
    return str(value) if is_too_large or (type(value) is float and not math.isfinite(value)) else value


def score_span(
    key: object, when_ns: int, name: object, value: object, subject: Attributes, comment: object
) -> RawSpan:
    """A score travels as a signal. `key` tells it from others, and `subject` has what it is about."""
    digest = sha256(f"score {key} {name} {value}".encode(errors="replace")).hexdigest()
    attributes = {
        attr.SIGNAL: attr.SCORE,
        attr.SCORE_NAME: str(name),
        attr.SCORE_COMMENT: comment or None,
        **subject,
    }
    attributes[attr.SCORE_VALUE if isinstance(value, int | float) else attr.SCORE_LABEL] = value
    return new_span((digest[:32], digest[32:48], None), "score", (when_ns, when_ns), attributes)
