"""A baseline's conversations, and what must hold of them before any is played."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spantrial.trials.recorded import RecordedTurn
from spantrial.trials.replay.candidate import Candidate
from spantrial.trials.replay.from_traces import (
    CONVERSATIONS_AT_ONCE,
    is_altered,
    is_playable,
    read_recordings,
    root_of,
)
from spantrial.trials.replay.tools import Tools
from spantrial_collector.evaluation.runs.conversations import traces_that_call
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.results import read_members, read_verdicts
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.store.service import Client
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.trace import Trace


class Script(NamedTuple):
    """The `turns` to play, the `traces` that they come from, and their `case` if one was declared."""

    turns: Sequence[RecordedTurn]
    traces: Sequence[Trace]
    case: str | None


class Scripts:
    """The conversations of `run`, read through `client` a page at a time."""

    def __init__(self, client: Client, run: Run) -> None:
        self._client, self._run = client, run
        rows = client.call(read_members, run.id).to_pylist()
        self.members = {row["trace_id"]: row["case_id"] if row["declared"] else None for row in rows}
        self._failed = set(client.call(read_verdicts, run.id, False)["trace_id"].to_pylist())
        self._one_of_each = list({row["conversation_key"]: row["trace_id"] for row in rows}.values())
        self.turns = self.altered_inputs = self.unplayable = 0  # known once it is checked

    def pages(self) -> Iterator[list[Script]]:
        for start in range(0, len(self._one_of_each), CONVERSATIONS_AT_ONCE):
            ids = self._one_of_each[start : start + CONVERSATIONS_AT_ONCE]
            scripts = []
            for traces, turns in read_recordings(self._client, ids):
                last = max(trace.turn for trace in traces if trace.trace_id in self.members)
                if is_playable(turns[: last + 1]):
                    case = self.members[traces[last].trace_id]
                    scripts.append(Script(turns[: last + 1], traces[: last + 1], case))
            yield scripts

    def check(self, candidate: Candidate, tools: Tools) -> None:
        """Refuse unless `candidate` fits every turn, and `tools` can stand in for every recorded tool."""
        self.unplayable = len(self._one_of_each)
        for script in (script for page in self.pages() for script in page):
            self.unplayable -= 1
            tools.learn(script.turns, self._any_failed(script.traces))
            for trace, turn in zip(script.traces, script.turns, strict=True):
                candidate.call_for(turn, "", [])
                root = root_of(trace)
                self.turns += 1
                self.altered_inputs += bool(root and is_altered(root, attr.INPUT, trace.input))
        if not self.turns:
            raise InvalidInput(
                f"Run {self._run.id} has no input to replay: it had capture_content off, or was pruned."
            )
        tools.refuse_undecorated(candidate)

    def find_examples(self, tools: Tools) -> None:
        """Look in the agent's other traffic for a result of each unanswered tool that has no example."""
        for name in tools.unanswered.keys() - tools.examples.keys():
            if trace_ids := self._client.call(traces_that_call, name, self._run.agent_id):
                for traces, turns in read_recordings(self._client, trace_ids):
                    tools.learn(turns, self._any_failed(traces))

    def _any_failed(self, traces: Sequence[Trace]) -> bool:
        return any(trace.trace_id in self._failed or trace.outcome is False for trace in traces)
