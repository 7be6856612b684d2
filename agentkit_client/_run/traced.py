"""Giving a start its span, on any backend."""

from collections.abc import Awaitable

from agentkit_client import _tracing
from agentkit_client._run.handle import AgentHandle, follower_of
from agentkit_client.results import OutputT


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
