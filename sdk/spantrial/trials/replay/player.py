"""Plays a baseline's conversations to the candidate, each turn as a trace."""

from dataclasses import dataclass
from functools import partial

from spantrial.tracing.context.scope import TraceScope
from spantrial.trials.driver import Driver, run_to_the_end
from spantrial.trials.replay.candidate import Candidate
from spantrial.trials.replay.conversation import Conversation
from spantrial.trials.replay.from_traces import root_of
from spantrial.trials.replay.results import Played
from spantrial.trials.replay.scripts import Script, Scripts
from spantrial.trials.replay.tools import Tools
from spantrial.trials.users import UserLike, for_one_run
from spantrial_collector.ingest import attributes as attr
from spantrial_evalrules.errors import Unavailable


@dataclass(frozen=True)
class Player:
    """The candidate, and the settings of one replay."""

    candidate: Candidate
    scope: TraceScope
    tools: Tools
    user: UserLike
    concurrency: int
    timeout: float | None

    def play(self, scripts: Scripts, trials: int) -> list[Played]:
        """Play each of `scripts` `trials` times."""
        return run_to_the_end(self._play(scripts, trials))

    async def _play(self, scripts: Scripts, trials: int) -> list[Played]:
        total, played = scripts.turns * trials, list[Played]()
        async with for_one_run(self.user) as user:
            with Driver(f"Replaying {total:,} turns", total, self.concurrency, self.timeout) as driver:
                for page in scripts.pages():
                    await driver.play_all(page * trials, partial(self._converse, driver, user, played))
        return played

    async def _converse(self, driver: Driver, user: UserLike, played: list[Played], script: Script) -> None:
        conversation, traces = Conversation(script.turns, self.candidate, self.tools, user), script.traces
        while not conversation.over:
            trace = traces[min(conversation.played, len(traces) - 1)]
            in_session = trace.session_id or trace.purpose == "trial" or callable(user)
            scope = self.scope._replace(
                agent_name=trace.agent_id,
                conversation_id=conversation.session_id if in_session else None,
                user_id=trace.user_id,  # so that pruning a user takes the replay too
                case_id=script.case,
            )
            root, inside = driver.begin(trace.name, scope)
            if not root.trace_id:
                raise Unavailable("Tracing was turned off during the replay, so it cannot be recorded.")
            if original := root_of(trace):  # the app's own attributes, which `by=` may name
                root.set_attributes({k: v for k, v in original.attributes.items() if "." not in k})
            called, diverged = await conversation.play(driver, root, inside)
            gap = conversation.gap
            root.set_attribute(attr.MISSING_EVIDENCE, gap and gap.kind)
            root.scope = scope  # the agent may have named a session or a case of its own
            driver.end(root, called)
            played.append(
                Played(
                    trace_id=root.trace_id,
                    # Last turns pair whatever the lengths, since a verdict on a conversation is kept there.
                    baseline_trace_id=(traces[-1] if conversation.over else trace).trace_id,
                    session_id=conversation.session_id,
                    diverged=diverged,
                    missing=gap and gap.kind,
                    why_missing=gap and gap.reason,
                    cut_short=conversation.was_cut_short,
                )
            )
