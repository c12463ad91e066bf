"""Who speaks for the user, once a candidate may say other things than the recording did."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal

from spantrial.trials.recorded import Message
from spantrial_evalrules.errors import InvalidInput, Unavailable
from spantrial_evalrules.judge import JudgeLike, JudgeStopped, open_judge, resolve_judge
from spantrial_evalrules.judge.question import question_for_user

if TYPE_CHECKING:
    from spantrial_evalrules.judge.client import Judge

AS_RECORDED = "recorded"
OFF_SCRIPT_ADVICE = 'to play them on, pass user= (--user); to score them as they are, user="recorded"'
SPARE_TURNS = 4  # beyond twice the recorded number

# Takes the messages so far, and the recorded ones if it has a second parameter. None ends the conversation.
User = Callable[..., str | Awaitable[str | None] | None]
UserLike = User | Literal["recorded"] | None


class SimulatedUser:
    """An LLM that plays the user, with the recorded conversation as its goal. Pass it as `user=`.

    Args:
        judge: The model, as for a judge: "openai:MODEL" or a JudgeConfig, whose `max_cost_usd` caps each
            replay. By default that of SPANTRIAL_JUDGE.
        max_turns: The most turns in a conversation. By default twice the recorded number, and four more.
    """

    def __init__(self, judge: JudgeLike = None, *, max_turns: int | None = None) -> None:
        if not (config := resolve_judge(judge)):
            raise InvalidInput("A simulated user needs a model: pass 'openai:MODEL' or set SPANTRIAL_JUDGE.")
        if max_turns is not None and (type(max_turns) is not int or max_turns < 1):
            raise InvalidInput(f"max_turns must be a whole number of 1 or more, not {max_turns!r}.")
        self.judge, self.max_turns = config, max_turns
        self._client: Judge | None = None

    async def __call__(self, messages: Sequence[Message], recorded: Sequence[Message]) -> str | None:
        """The user's next message after `messages`, given the `recorded` ones; None if they are done."""
        if list(recorded[: len(messages)]) == list(messages):  # what the real user said next is known
            following = recorded[len(messages) :]
            return next((str(each["content"]) for each in following if each["role"] == "user"), None)
        client = self._client = self._client or open_judge(self.judge)
        reply = await client.ask(question_for_user(recorded, messages, self.judge))
        if client.stop_reason:
            raise JudgeStopped(f"The user cannot be simulated. {client.stop_reason}")
        if reply.status != "scored":
            raise Unavailable(reply.reason)
        return reply.reason or None


def checked_user(user: object) -> None:
    if not (user is None or user == AS_RECORDED or callable(user)):
        raise InvalidInput(f'user must be a function, an st.SimulatedUser or "recorded", not {user!r}.')
    if callable(user) and not (_takes(user, 1) or _takes(user, 2)):
        raise InvalidInput("user must take the messages so far, and may take the recorded messages too.")


@asynccontextmanager
async def for_one_run(user: UserLike) -> AsyncIterator[UserLike]:
    """`user`; a simulated one with a client and a spending cap for this run alone."""
    if type(user) is not SimulatedUser:
        yield user
        return
    own = SimulatedUser(user.judge, max_turns=user.max_turns)
    client = own._client = open_judge(user.judge)
    try:
        yield own
    finally:
        await client.close()


def most_turns(user: User, recorded_turns: int) -> int:
    return getattr(user, "max_turns", None) or 2 * recorded_turns + SPARE_TURNS


def next_message(user: User, messages: list[Message], recorded: list[Message]) -> object:
    return user(messages, recorded) if _takes(user, 2) else user(messages)


def _takes(function: Callable[..., object], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
