"""An `Agent`, run on Conductor with its tools served by this process."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Coroutine
from typing import Any

from agentkit_client._conductor.runtime import AgentRuntime
from agentkit_client._definition.agent import Agent
from agentkit_client.agentkit._host.agents.base import Turn
from agentkit_client.agentkit._host.agents.hosted_run import HostedRun
from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._host.sessions import HostedSession
from agentkit_client.errors import AgentError
from agentkit_client.results import Message

logger = logging.getLogger("agentkit_client")


class ConductorAgent:
    """Starts a run for each prompt, and keeps it with its session while it runs or is paused."""

    def __init__(self, agent: Agent[Any], runtime: AgentRuntime | None) -> None:
        self.name = agent.name
        self._agent = agent
        self._runtime = runtime or AgentRuntime()
        self._owns_runtime = runtime is None
        self._exits = contextlib.AsyncExitStack()
        self._runs: dict[HostedSession, list[HostedRun]] = {}
        self._cancelling: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        async with contextlib.AsyncExitStack() as exits:
            if self._owns_runtime:
                await exits.enter_async_context(self._runtime)
            await self._runtime.plan(self._agent)  # a bad definition or URL fails the start-up
            self._exits = exits.pop_all()

    async def adopt(self, session: HostedSession, state: dict[str, Any]) -> None:
        """A run is not given its session's state."""

    @contextlib.asynccontextmanager
    async def run_turn(self, turn: Turn) -> AsyncGenerator[AsyncGenerator[bytes, None], None]:
        run = self._asking_run(turn) if turn.responses else await self._start(turn)
        run.turns += 1
        try:
            goes_on = not turn.responses or await run.answer(turn.responses)
            async with contextlib.aclosing(run.events(follow=goes_on)) as events:
                yield events
        finally:
            run.turns -= 1
            if not (run.turns or run.pause):
                self._runs[turn.session].remove(run)
                if not run.ended:
                    self._in_background(_cancel(run, "its AgentKit invocation ended"))

    async def forget(self, session: HostedSession) -> None:
        for run in self._runs.pop(session, ()):
            self._in_background(_cancel(run, "its session is gone"))

    async def close(self) -> None:
        async with self._exits:
            for session in list(self._runs):
                await self.forget(session)
            await asyncio.gather(*self._cancelling)

    async def _start(self, turn: Turn) -> HostedRun:
        prompt, session = turn.require_text(), turn.session
        await self._collect_answered_elsewhere(session)
        # Shielded, because a start that is abandoned halfway leaves a run that nobody knows of.
        starting = asyncio.create_task(self._start_run(prompt, session))
        try:
            run = await asyncio.shield(starting)
        except asyncio.CancelledError:
            self._in_background(_cancel_once_started(starting))
            raise
        self._runs[session].append(run)
        return run

    async def _start_run(self, prompt: str, session: HostedSession) -> HostedRun:
        handle = await self._runtime.start(
            self._agent, prompt, history=list(session.history), session_id=session.id
        )
        return HostedRun(self.name, handle)

    def _asking_run(self, turn: Turn) -> HostedRun:
        if len(turn.responses) < len(turn.parts):
            raise RefusalError(400, "send confirmations in a message of their own")
        for run in self._runs.get(turn.session, ()):
            if all(map(run.waits_for, turn.responses)):
                return run
        raise RefusalError(400, "no run in this session is waiting for these confirmations")

    async def _collect_answered_elsewhere(self, session: HostedSession) -> None:
        """A run that was approved on Conductor itself still belongs to the conversation."""
        runs = self._runs.setdefault(session, [])
        for run in [each for each in runs if not each.turns]:
            with contextlib.suppress(AgentError):  # an old run must not block a new prompt
                if (await run.handle.status()).is_complete:
                    result = await run.handle.wait_for_result(check=False)
                    if run in runs and not run.turns:  # else an overlapping turn was quicker
                        runs.remove(run)
                        if result.text:
                            session.history.append(Message("assistant", result.text))

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._cancelling.add(task)
        task.add_done_callback(self._cancelling.discard)


async def _cancel(run: HostedRun, reason: str) -> None:
    try:
        await run.handle.cancel(reason)
    except AgentError as error:
        logger.warning("run %s could not be cancelled: %s", run.handle.execution_id, error)


async def _cancel_once_started(starting: asyncio.Task[HostedRun]) -> None:
    with contextlib.suppress(AgentError):
        await _cancel(await starting, "its AgentKit invocation ended")
