"""Span attributes that spantrial's SDK writes and its collector reads. Any sender may set them."""

import re

from spantrial_evalrules.verdict import OUTCOME_SCORE as OUTCOME_SCORE

AGENT_NAME = "gen_ai.agent.name"
AGENT_VERSION = "gen_ai.agent.version"
CONVERSATION_ID = "gen_ai.conversation.id"
USER_ID = "user.id"
ENVIRONMENT = "deployment.environment.name"

AGENT_ID = "spantrial.agent.id"  # wins over AGENT_NAME, which frameworks set to names of their own
SPEC_FINGERPRINT = "spantrial.spec.fingerprint"
SPEC = "spantrial.spec"  # the JSON document that the fingerprint is the hash of; on root spans
CASE_ID = "spantrial.case.id"
TASK = "spantrial.task"  # on a trial's root span: its task, as JSON
TASK_HASH = "spantrial.task.hash"  # beside TASK, which may be masked or left out
INFRA_ERROR = "spantrial.trial.infra_error"  # true on a trial whose error is not the agent's
OUTCOME = "spantrial.outcome"
PURPOSE = "spantrial.purpose"  # "trial" or "replay"; absent on production traffic
SPLIT_NAME = "spantrial.split.name"
SPLIT_KEY = "spantrial.split.key"  # a hash of the key that the version was picked by
SPLIT_SHARES = "spantrial.split.shares"  # a JSON object of each version's share
TAG_PREFIX = "spantrial.tags."  # before a tag's name
ROOT = "spantrial.root"  # true on the outermost span of a trace: a parent above it is not missed

KIND = "spantrial.kind"  # agent, llm, tool, retriever or chain
INPUT = "spantrial.input"  # the user's text, else the arguments as JSON
INPUT_HASH = "spantrial.input.hash"  # a keyed hash, sent in place of the input when content is off
ARGUMENTS = "spantrial.arguments"  # a JSON object of every argument; absent when INPUT is that object
OUTPUT = "spantrial.output"
OUTPUT_IS_JSON = "spantrial.output.is_json"  # true when the result was not a string
MASKED = ".masked"  # after INPUT, ARGUMENTS or OUTPUT: true when a mask changed that value
OUTPUT_CHUNKS = "spantrial.output.chunks"  # of a tool that yields: the length of each chunk
DIVERGED = "spantrial.replay.diverged"  # on the root of a replay that left the recording: why
MISSING_EVIDENCE = "spantrial.replay.missing_evidence"  # on a root that no rule may count: "diverged", say
REQUESTED_BY = "spantrial.requested_by"  # on a tool call that is known only from a model span: that span's id
TRUNCATED = "spantrial.truncated"  # true when a value was cut to fit

# An INPUT that tells no call from another: no arguments, or only such as a web request, which is not data.
NO_INPUT = re.compile(r'\{(?:"\w+":(?:null|"<[\w.]+ object>"),?)*\}')

# A span with SIGNAL set is a note to the collector, kept in the `signals` table and not as a span.
SIGNAL = "spantrial.signal"
SIGNAL_COUNT = "spantrial.signal.count"
SPANS_DROPPED = "spans_dropped"  # with AGENT_ID, AGENT_VERSION and SIGNAL_COUNT
SESSION_ENDED = "session_ended"  # with AGENT_ID and CONVERSATION_ID

# This signal is kept in the `scores` table. It names a trace, or has CONVERSATION_ID or USER_ID.
SCORE = "score"
SCORE_TRACE_ID = "spantrial.score.trace_id"
SCORE_SPAN_ID = "spantrial.score.span_id"
SCORE_NAME = "gen_ai.evaluation.name"
SCORE_VALUE = "gen_ai.evaluation.score.value"  # a number or a boolean
SCORE_LABEL = "gen_ai.evaluation.score.label"  # of a categorical score
SCORE_COMMENT = "gen_ai.evaluation.explanation"
EVALUATION_EVENT = "gen_ai.evaluation.result"  # a span event or a log record, with those four attributes
