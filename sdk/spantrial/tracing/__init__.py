"""Tracing. A call becomes a span, a worker masks and encodes it, and an outbox holds it until it is sent."""

from spantrial.tracing.context.span import RecordingSpan

from .blocks import case, conversation, end_conversation, span, using
from .decorators import agent, retriever, tool, trace
from .lifecycle import flush, init, recording, shutdown
from .report import FlushReport
from .scores import current_trace_id, outcome, score
from .splits import split

__all__ = [
    "FlushReport",
    "RecordingSpan",
    "agent",
    "case",
    "conversation",
    "current_trace_id",
    "end_conversation",
    "flush",
    "init",
    "outcome",
    "recording",
    "retriever",
    "score",
    "shutdown",
    "span",
    "split",
    "tool",
    "trace",
    "using",
]
