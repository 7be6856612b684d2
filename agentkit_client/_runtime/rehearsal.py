"""One run that uses each feature of a store, to find the one that fails."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

import anyio

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.tool import tool
from agentkit_client._run.handle import AgentHandle
from agentkit_client._runtime.checkup import Finding
from agentkit_client._runtime.runtime import AgentRuntime
from agentkit_client.errors import AgentError
from agentkit_client.models import Call, ModelContext, Reply, Request, ToolResult

NAMESPACE = "agentkit-doctor"
_PATIENCE = 20.0  # seconds for each feature


class _OneCall:
    name = "doctor/one-call"

    async def reply(self, request: Request, context: ModelContext) -> Reply:
        if isinstance(request.messages[-1], ToolResult):
            return Reply(text="Rested")
        return Reply(calls=[Call("call_1", "rest", "{}")], finish_reason="TOOL_CALLS")


@tool(approval_required=True)
async def rest(context: ToolContext[Any]) -> None:
    await context.sleep(1)


class Rehearsal:
    """It leaves nothing but its agent's definition, and needs no model."""

    _handle: AgentHandle[Any]

    def __init__(self, runtime: AgentRuntime) -> None:
        self._runtime = runtime
        self._agent: Agent[Any] = Agent(name="rehearsal", model=_OneCall(), tools=[rest])

    async def findings(self) -> AsyncGenerator[Finding, None]:
        features: list[tuple[str, Callable[[], Awaitable[object]], bool]] = [
            ("storing definitions", lambda: self._runtime.deploy(self._agent), True),
            ("starting runs", self._start, True),
            ("queues and journals", lambda: self._handle.wait_until_waiting(), True),
            ("the search for pauses, which the inbox needs", self._find_pause, False),
            ("answers", lambda: self._handle.approve(), True),
            ("timers", lambda: self._handle.wait_for_result(), True),
            ("the search for runs", self._find_run, False),
            ("schedules", self._runtime.schedules, False),
            ("deleting runs", lambda: self._handle.delete(), False),
        ]
        is_whole = True
        for name, attempt, others_need_it in features:
            if problem := await _problem_of(attempt):
                is_whole = False
                advice = "Read the server's log, and check that no gateway forbids the route."
                yield Finding("features", "problem", f"{name}: {problem}", advice)
                if others_need_it:
                    return
        if is_whole:
            yield Finding("features", "ok", f"all {len(features)} that runs rely on work")

    async def _start(self) -> None:
        self._handle = await self._runtime.start(self._agent, "Rest", max_duration=600)

    async def _find_pause(self) -> None:
        run_id = self._handle.execution_id
        while run_id not in [each.root_id async for each in self._runtime.pauses()]:  # noqa: ASYNC110
            await anyio.sleep(0.2)  # an index announces nothing

    async def _find_run(self) -> None:
        run_id, runs = self._handle.execution_id, self._runtime.runs
        while run_id not in [each.execution_id async for each in runs(agent=self._agent.name)]:  # noqa: ASYNC110
            await anyio.sleep(0.2)


async def _problem_of(attempt: Callable[[], Awaitable[object]]) -> str | None:
    try:
        with anyio.move_on_after(_PATIENCE):
            await attempt()
            return None
    except AgentError as error:
        return str(error)
    return f"nothing came of it within {_PATIENCE:g} s"
