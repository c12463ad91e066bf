"""A trial's trace as graders see it, without a trip to the store, and its content as a file may hold it."""

import copy
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from spantrial.tracing import RecordingSpan
from spantrial.tracing.capture.privacy import SECRETS_ONLY, MaskFailed
from spantrial.tracing.capture.values import VALUE_LIMIT, cut, dumps, parse_structure, snapshot, valid_text
from spantrial.tracing.context import active
from spantrial.tracing.context.current import get_current
from spantrial.tracing.context.scope import EMPTY_SCOPE, TraceScope
from spantrial.tracing.delivery.encoding import Encoder
from spantrial_evalrules.invoker import Called
from spantrial_evalrules.rules.results import LONGEST_REASON
from spantrial_evalrules.specs import DecisionSpec
from spantrial_evalrules.trace import Trace

TRACE_FIELDS = set(Trace.__dataclass_fields__) - {"tags"}


class Recorder:
    """The labels and privacy settings of one run. `own` is the scope that the runner was given."""

    def __init__(self, own: TraceScope) -> None:
        settings = active.pipeline and active.pipeline.settings
        defaults = settings.defaults if settings else EMPTY_SCOPE
        around = active.scope_in(get_current(), None)._replace(conversation_id=None)
        self.scope = own._replace(purpose="trial").over(around).over(defaults)
        self.is_tracing = settings is not None
        self._privacy = settings.privacy if settings else SECRETS_ONLY
        self.reason = lru_cache(maxsize=1024)(self.storable)  # graders repeat their reasons
        # Graders run in this process, so they see content that the user keeps out of the store.
        self._encoder = Encoder(SECRETS_ONLY, defaults, settings.resource if settings else {})

    @cached_property
    def spec(self) -> DecisionSpec | None:
        return DecisionSpec(**json.loads(self.scope.spec)) if self.scope.spec else None

    @property
    def storable_spec(self) -> dict[str, Any] | None:
        return json.loads(SECRETS_ONLY.content(self.scope.spec)) if self.scope.spec else None

    def trace(self, root: RecordingSpan, steps: Sequence[RecordingSpan], called: Called) -> Trace:
        """The trial of `root`, whose other spans are `steps`, as the store would give it to a rule."""
        from spantrial_collector.ingest.dialects import map_span, view_spans
        from spantrial_collector.ingest.otlp.decode import decode_traces
        from spantrial_collector.ingest.rollup import roll_up

        if not root.trace_id:
            return Trace()
        ended = copy.copy(root)
        ended.end_ns, ended.parent_number, ended.starts_trace = called.end_ns, 0, True  # it may be one turn
        raws = decode_traces(self._encoder.request([ended, *steps])).spans
        row = roll_up(list(map(map_span, raws)))
        spans = cache(partial(view_spans, raws))
        return Trace(
            **{name: value for name, value in row._asdict().items() if name in TRACE_FIELDS},
            tags=row.tags or {},
            start_time=datetime.fromtimestamp(row.start_ns / 1e9, UTC),
            load_spans=lambda _: spans(),
        )

    def storable(self, value: Any) -> Any:
        """`value` as a trials file may hold it: under the same masks and limits as in a trace."""
        if value is None or not self._privacy.capture_content:
            return None
        text = valid_text(value) if isinstance(value, str) else dumps(snapshot(value))
        try:
            text = self._privacy.content(cut(text, VALUE_LIMIT) if len(text) > VALUE_LIMIT else text)
        except MaskFailed:
            return None
        data = None if isinstance(value, str) else parse_structure(f"[{text}]")
        return data[0] if data else text

    def message(self, error: BaseException) -> str:
        """`error` as a file may hold it. Its type is no content, and is kept even when its text is not."""
        return ": ".join(filter(None, (type(error).__name__, self.storable(str(error)[:LONGEST_REASON]))))

    def grader_error(self, reason: str) -> str:
        """The same for the `reason` of a verdict that is an error."""
        kind = re.match(r"[\w.]+(Error|Exception)\b", reason)
        return self.storable(reason) or (kind[0] if kind else "error")
