"""Starting a run and seeing it through on the caller's behalf: the core of `run` and `stream`."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, TypeAlias

from agentkit_client import _tracing
from agentkit_client._run.follower import Deadline
from agentkit_client._run.handle import AgentHandle, follower_of
from agentkit_client.errors import AgentPausedError
from agentkit_client.events import Event
from agentkit_client.results import AgentResult, OutputT, Pause

OnPause: TypeAlias = Callable[[AgentHandle[Any], Pause], Awaitable[object]]
Start: TypeAlias = Callable[[], Awaitable[AgentHandle[OutputT]]]


async def run_to_end(
    start: Start[OutputT], *, timeout: float | None, check: bool, on_pause: OnPause | None
) -> AgentResult[OutputT]:
    deadline = Deadline(timeout)
    handle = await deadline.wait(start())
    await deadline.wait(_attend(handle, on_pause), follower_of(handle).run)
    return follower_of(handle).result(check=check)


async def stream_to_end(
    start: Start[Any], *, timeout: float | None, check: bool, on_pause: OnPause | None
) -> AsyncGenerator[Event, None]:
    deadline = Deadline(timeout)
    handle = await deadline.wait(start())
    run = follower_of(handle).run
    async with aclosing(handle.stream(check=check)) as events:
        while event := await deadline.wait(anext(events, None), run):
            yield event
            if event.type != "waiting":
                continue
            # With no callback, the consumer may have answered while it held the event.
            if on_pause or event.pause in (await deadline.wait(run.status(), run)).pauses:
                await deadline.wait(_hand_over(handle, event.pause, on_pause), run)


async def _attend(handle: AgentHandle[Any], on_pause: OnPause | None) -> None:
    handed_over: set[str] = set()  # a callback may leave the answer to somebody else
    while pause := await follower_of(handle).next_pause(skip=handed_over):
        handed_over.add(pause.id)
        await _hand_over(handle, pause, on_pause)


async def _hand_over(handle: AgentHandle[Any], pause: Pause, on_pause: OnPause | None) -> None:
    if on_pause is None:
        raise AgentPausedError(pause)
    await on_pause(handle, pause)


async def traced(
    start: Awaitable[AgentHandle[OutputT]],
    provider: str,
    agent_name: str,
    prompt: str,
    session_id: str | None,
) -> AgentHandle[OutputT]:
    trace = _tracing.is_on() and _tracing.begin_run(provider, agent_name, prompt, session_id)
    if not trace:
        return await start
    try:
        handle = await start
    except BaseException as error:
        trace.end(type(error).__name__)
        raise
    follower_of(handle).run.feed.trace_with(trace)
    return handle
