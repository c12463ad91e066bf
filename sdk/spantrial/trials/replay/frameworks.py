"""Keeps the tools of LangChain, pydantic-ai and the OpenAI Agents SDK from running in a replay."""

import copy
import functools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from spantrial.tracing import patches
from spantrial.tracing.context import replay_hook
from spantrial.tracing.decorators import stand_in
from spantrial.trials.replay import tool_spans
from spantrial.trials.replay.turn import Turn

# What LangChain gives a tool besides the model's arguments.
INJECTED = ("run_manager", "config", "callbacks", "runtime", "tool_call_id")


@contextmanager
def no_real_tools() -> Iterator[None]:
    """A block in which every tool call belongs to a replay. After it, the patches only pass calls on."""
    patches.when_imported("langchain_core.tools.base", _guard_langchain)
    patches.when_imported("agents.agent", _guard_openai_agents)
    patches.when_imported("pydantic_ai.toolsets.function", _guard_pydantic_ai)
    tool_spans.patch()
    with replay_hook.replaying():
        yield


def _needs_guard(name: str) -> bool:
    """One that calls a decorated tool is answered further in, and an allowed one may run."""
    turn = replay_hook.surroundings().get(replay_hook.KEY)
    if not isinstance(turn, Turn):
        return replay_hook.is_on()
    may_run = name in turn.tools.allowed and name not in turn.tools.stubs
    return not (may_run or name in turn.tools.wrappers)


def _answered(name: str, is_async: bool) -> Callable[..., Any]:
    """A traced tool that only a recording or a stub can answer."""

    def refuse(*args: Any, **arguments: Any) -> Any:
        raise replay_hook.Diverged(f"{name} was called after its replay had ended, and was not run")

    async def refuse_async(*args: Any, **arguments: Any) -> Any:
        return refuse()

    return stand_in(name, refuse_async if is_async else refuse)


def _guard_langchain(module: ModuleType) -> None:
    patches.wrap_once(module.BaseTool, "run", lambda run, own, *a, **k: run(_langchain_tool(own), *a, **k))
    patches.wrap_once(module.BaseTool, "arun", _run_langchain_async)


async def _run_langchain_async(run: Callable[..., Any], own: Any, /, *args: Any, **kwargs: Any) -> Any:
    return await run(_langchain_tool(own), *args, **kwargs)


def _langchain_tool(own: Any) -> Any:
    """A copy whose work is answered, so that the library still checks the input and wraps the result."""
    functions = (getattr(own, name, None) for name in ("func", "coroutine", "_run", "_arun"))
    if not _needs_guard(own.name) or any(hasattr(function, "tool_name") for function in functions):
        return own
    answered = _answered(own.name, is_async=False)

    def run(*args: Any, **arguments: Any) -> Any:
        result = answered(*args, **{key: value for key, value in arguments.items() if key not in INJECTED})
        wants_pair = own.response_format == "content_and_artifact" and not isinstance(result, tuple)
        return (result, None) if wants_pair else result

    async def run_async(*args: Any, **arguments: Any) -> Any:
        return run(*args, **arguments)

    guarded = copy.copy(own)
    vars(guarded).update(_run=run, _arun=run_async)
    return guarded


def _guard_pydantic_ai(module: ModuleType) -> None:
    patches.wrap_once(module.FunctionToolset, "call_tool", _call_pydantic_ai_tool)


async def _call_pydantic_ai_tool(
    call: Callable[..., Any], toolset: Any, name: str, tool_args: dict[str, Any], *args: Any, **kwargs: Any
) -> Any:
    is_decorated = hasattr(getattr(toolset.tools.get(name), "function", None), "tool_name")
    if is_decorated or not _needs_guard(name):
        return await call(toolset, name, tool_args, *args, **kwargs)
    return await _answered(name, is_async=True)(**tool_args)


def _guard_openai_agents(module: ModuleType) -> None:
    patches.wrap_once(module.Agent, "get_all_tools", _openai_tools)


async def _openai_tools(get: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Any]:
    tools = list(await get(*args, **kwargs))
    for place, own in enumerate(tools):
        # An agent that is used as a tool is played, and its own tools are guarded in turn.
        is_function = hasattr(own, "on_invoke_tool") and not getattr(own, "_is_agent_tool", False)
        is_decorated = hasattr(getattr(own, "__wrapped__", None), "tool_name")
        if is_function and not is_decorated and _needs_guard(own.name):
            tools[place] = copy.copy(own)
            tools[place].on_invoke_tool = functools.partial(_invoke_openai_tool, own.name)
    return tools


async def _invoke_openai_tool(name: str, context: object, arguments: str) -> Any:
    return await _answered(name, is_async=True)(**json.loads(arguments or "{}"))
