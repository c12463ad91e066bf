"""What stands in for the tools, over a whole replay or suite."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from spantrial.tracing.context import replay_hook
from spantrial.trials.recorded import RecordedTurn
from spantrial.trials.references import load_stubs
from spantrial.trials.replay.reach import out_of_reach
from spantrial.trials.replay.stubs import ToolRef, examples_in, stub_to_write, tool_name, tool_names
from spantrial_evalrules.errors import InvalidInput, listing, nearest

_ADVICE = "put @st.tool on the function that this agent calls, or name it in allow= (--allow)"


class Tools:
    """`stubs` answer the calls that have no recording, and the tools in `allow` may run for real."""

    def __init__(self, stubs: object, allow: ToolRef | Iterable[ToolRef]) -> None:
        self.stubs: Mapping[str, Any] = {
            tool_name(tool): stub for tool, stub in load_stubs(stubs, Path()).items()
        }
        self.allowed = tool_names(allow)
        self.wrappers: set[str] = set()  # frameworks' tools that call a decorated one
        self.examples: dict[str, Any] = {}  # a recorded result of each tool
        self.unanswered: dict[str, Callable[..., Any]] = {}  # the tools that need a stub, by name
        self._undecorated: set[str] = set()
        self._agent: object = None
        self._reachable: dict[str, bool] = {}  # whether it can get at a decorated tool of each name

    def learn(self, turns: Sequence[RecordedTurn], failed: bool) -> None:
        """Take note of the tools in `turns`. If they `failed`, a result may be the fault itself."""
        if not failed:
            self.examples |= examples_in(turns)
        self.wrappers.update(name for turn in turns for name in turn.wrappers)
        self._undecorated.update(name for turn in turns for name in turn.undecorated)

    @property
    def stubs_to_write(self) -> dict[str, str]:
        """Their source, by tool."""
        return {
            name: stub_to_write(tool, self.examples.get(name, ...)) for name, tool in self.unanswered.items()
        }

    def misspelling_of(self, name: str) -> str:
        """A remark, if a stub or an allowed name that is no recorded tool's is nearly `name`."""
        near = nearest(name, (self.stubs.keys() | self.allowed) - self.examples.keys() - {name})
        return f" (is {near!r} a misspelling of it?)" if near else ""

    def refuse_undecorated(self, agent: object) -> None:
        """Refuse to start if a recorded tool of `agent` could not be kept from running."""
        self._agent = agent
        if names := sorted(out_of_reach(agent, self._undecorated - self.allowed)):
            raise InvalidInput(
                f"The recording calls {listing(names)} without @st.tool, so playing it would run that for "
                f"real; {_ADVICE}."
            )

    def stop_after(self, untraced: set[str]) -> None:
        """These tools left no span, so nothing kept them from running, or would in the next turn."""
        if names := sorted(name for name in untraced - self.allowed if not self.is_answered_within(name)):
            raise InvalidInput(
                f"The agent ran {listing(names)} for real, so nothing more is played; {_ADVICE}."
            )

    def is_answered_within(self, name: str) -> bool:
        """Whether a framework's tool of this name leads to a decorated one."""
        if name in self.wrappers or name in replay_hook.decorated_meanwhile:
            return True
        if name not in self._reachable:
            self._reachable[name] = not out_of_reach(self._agent, [name])
        return self._reachable[name]
