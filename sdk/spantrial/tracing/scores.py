"""`st.score` and `st.outcome`: how a trace, a session or a user fared, from any process at any time."""

from datetime import datetime
from typing import NamedTuple, SupportsFloat

from opentelemetry.context import Context

from spantrial.tracing import lifecycle
from spantrial.tracing.context import active, replay_hook
from spantrial.tracing.context.current import get_current
from spantrial.tracing.context.scope import TraceScope, as_id, as_subject_id
from spantrial.tracing.context.span import RecordingSpan
from spantrial.tracing.report import warn_once
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.spellings import TRACE_ID_DIGITS, hex_id, score_number, time_ns


class _Subject(NamedTuple):
    trace_id: str | None = None
    session_id: str | None = None
    user_id: str | None = None


def score(
    name: str,
    value: bool | SupportsFloat | str,
    *,
    trace_id: object = None,
    session_id: object = None,
    user_id: object = None,
    comment: str | None = None,
    time: datetime | float | str | None = None,
) -> None:
    """Record feedback or a later event: `st.score("reopened", True, session_id="c-42")`.

    With no id it scores the current trace, else the enclosing `st.conversation`. It never raises or waits.

    Args:
        name: What is measured. Of several scores with one name and subject, the latest stands.
        value: True, False or a number. Words such as `yes` and `down` are 1 and 0; other text is a category.
        trace_id: The trace that it is about, from `st.current_trace_id`.
        session_id: The session, as given to `st.conversation`.
        user_id: The user. The score belongs to their latest session before it.
        comment: Free text, which goes through the masks.
        time: When it happened, if not now: a datetime, ISO 8601 text, or seconds since 1970.
    """
    try:
        given = _Subject(_trace_id(trace_id), as_subject_id(session_id), as_subject_id(user_id))
        _send(name, value, given, comment, time)
    except Exception as error:
        warn_once(f"score {type(error).__name__}", f"a score is not recorded: {error}")


def outcome(
    succeeded: bool,
    *,
    trace_id: object = None,
    session_id: object = None,
    user_id: object = None,
    comment: str | None = None,
    time: datetime | float | str | None = None,
) -> None:
    """Record whether a trace or a session did its job, from inside it or at any later time.

    With no id it is about the current trace, else the enclosing `st.conversation`.

    Args:
        succeeded: Counts towards `task_completion_rate`. A later outcome replaces an earlier one.
        trace_id: The trace that it is about, from `st.current_trace_id`.
        session_id: The session, as given to `st.conversation`.
        user_id: The user. The outcome belongs to their latest session before it.
        comment: Free text, which goes through the masks.
        time: When it became known, if not now: a datetime, ISO 8601 text, or seconds since 1970.
    """
    if (truth := _truth(succeeded)) is None:
        kind = type(succeeded).__name__
        warn_once("outcome value", f"st.outcome takes True or False; this {kind} is ignored")
        return
    if trace_id is session_id is user_id is None and (span := _open_span(get_current())):
        span.attributes[attr.OUTCOME] = truth
        if comment is time is None:
            return
    score(
        attr.OUTCOME_SCORE,
        truth,
        trace_id=trace_id,
        session_id=session_id,
        user_id=user_id,
        comment=comment,
        time=time,
    )


def current_trace_id() -> str | None:
    """The id of the trace that this code runs in, to hand to whoever will score it; None outside a trace."""
    nearest = active.nearest(get_current())
    return nearest.trace_id if nearest else None


def _send(name: object, value: object, given: _Subject, comment: object, time: object) -> None:
    context = replay_hook.surroundings()
    if not any(given) and (active.pipeline is None or context.get(active.SUPPRESS_KEY)):
        return
    sink = active.pipeline or lifecycle.pipeline_for_scores()
    if sink is None:
        return
    subject = _subject(given, context)
    if not (isinstance(name, str) and name.strip()):
        raise ValueError("its name, the first argument, must be text")
    number = score_number(value)
    when = time_ns(time)
    span = active.signal(sink, attr.SCORE, TraceScope(conversation_id=subject[1], user_id=subject[2]))
    span.set_attributes(
        {
            attr.SCORE_NAME: name.strip(),
            attr.SCORE_VALUE: number,
            attr.SCORE_LABEL: value if number is None else None,
            attr.SCORE_TRACE_ID: subject.trace_id,
            attr.SCORE_COMMENT: comment or None,
        }
    )
    # A time in the future would outrank the scores that follow it into the spool.
    span.start_ns = min(when or span.start_ns, span.start_ns)
    span.end(span.start_ns)


def _subject(given: _Subject, context: Context) -> _Subject:
    nearest = active.nearest(context)
    scope = active.scope_in(context, nearest)
    if scope.purpose or replay_hook.turns:
        # An agent on trial may be handed the ids of real sessions, which must not get its scores.
        if nearest is None or not scope.purpose or given.trace_id not in (None, nearest.trace_id):
            raise LookupError("a trial or a replay can score only its own trace, from inside it")
        return _Subject(nearest.trace_id)
    if any(given):
        return given
    if nearest:
        # A task that a trace started may outlive it, and go on to another conversation.
        root = nearest.root or nearest
        if not root.end_ns or scope.conversation_id == nearest.scope.conversation_id:
            return _Subject(nearest.trace_id)
    if scope.conversation_id:
        return _Subject(session_id=scope.conversation_id)
    if scope.user_id:
        return _Subject(user_id=scope.user_id)
    raise LookupError("outside a trace or st.conversation, give trace_id=, session_id= or user_id=")


def _open_span(context: Context) -> RecordingSpan | None:
    """The span that can still carry the current trace's outcome."""
    nearest = None if context.get(active.SUPPRESS_KEY) else active.nearest(context)
    spans = (nearest.root, nearest) if nearest else ()
    return next((span for span in spans if span and span.is_recording()), None)


def _trace_id(given: object) -> str | None:
    """OpenTelemetry's API gives it as an integer."""
    text = f"{given:032x}" if type(given) is int else as_id(given)
    return text and hex_id(text, TRACE_ID_DIGITS)


def _truth(value: object) -> bool | None:
    """Text such as "no" counts, since it does from a file or over HTTP."""
    try:
        given = score_number(value) if isinstance(value, str) else value
        return bool(given) if given in (True, False) else None
    except Exception:
        return None
