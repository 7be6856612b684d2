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
from agentkit_client.agentkit._host.refusals import RefusalError
from agentkit_client.agentkit._host.sessions import HostedSession
from agentkit_client.errors import AgentError
from agentkit_client.results import Message

logger = logging.getLogger("agentkit_client")


class ConductorAgent:
    """Starts a run for each prompt, and keeps the paused ones with their session."""

    def __init__(self, agent: Agent[Any], runtime: AgentRuntime | None) -> None:
        self.name = agent.name
        self._agent = agent
        self._runtime = runtime or AgentRuntime()
        self._owns_runtime = runtime is None
        self._exits = contextlib.AsyncExitStack()
        self._paused: dict[HostedSession, list[HostedRun]] = {}
        self._cancelling: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        async with contextlib.AsyncExitStack() as exits:
            if self._owns_runtime:
                await exits.enter_async_context(self._runtime)
            await self._runtime.plan(self._agent)  # a bad definition or URL fails the start-up
            self._exits = exits.pop_all()

    @contextlib.asynccontextmanager
    async def take(self, turn: Turn) -> AsyncGenerator[AsyncGenerator[bytes, None], None]:
        run = self._asking_run(turn) if turn.responses else await self._start(turn)
        try:
            if turn.responses:
                await run.answer(turn.responses)
            async with contextlib.aclosing(run.events()) as events:
                yield events
        finally:
            self._settle(turn.session, run)

    async def forget(self, session: HostedSession) -> None:
        for run in self._paused.pop(session, ()):
            self._in_background(_cancel(run, "its session is gone"))

    async def close(self) -> None:
        async with self._exits:
            for session in list(self._paused):
                await self.forget(session)
            await asyncio.gather(*self._cancelling)

    async def _start(self, turn: Turn) -> HostedRun:
        prompt, session = turn.require_text(), turn.session
        await self._collect_answered_elsewhere(session)
        # Shielded, because a start that is abandoned halfway leaves a run that nobody knows of.
        starting = asyncio.create_task(self._start_run(prompt, session))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            self._in_background(_cancel_once_started(starting))
            raise

    async def _start_run(self, prompt: str, session: HostedSession) -> HostedRun:
        handle = await self._runtime.start(
            self._agent, prompt, history=list(session.history), session_id=session.id
        )
        return HostedRun(self.name, handle)

    def _asking_run(self, turn: Turn) -> HostedRun:
        if len(turn.responses) < len(turn.parts):
            raise RefusalError(400, "send confirmations in a message of their own")
        for run in self._paused.get(turn.session, ()):
            if all(map(run.waits_for, turn.responses)):
                return run
        raise RefusalError(400, "no run in this session is waiting for these confirmations")

    def _settle(self, session: HostedSession, run: HostedRun) -> None:
        """At the end of a turn a run has paused, has ended, or has lost its caller."""
        paused = self._paused.setdefault(session, [])
        if run in paused:
            paused.remove(run)
        if run.pause:
            paused.append(run)
        elif not run.ended:
            self._in_background(_cancel(run, "its AgentKit invocation ended"))

    async def _collect_answered_elsewhere(self, session: HostedSession) -> None:
        """A run that was approved on Conductor itself still belongs to the conversation."""
        for run in list(self._paused.get(session, ())):
            if run.pause and (await run.handle.status()).is_complete:
                result = await run.handle.wait_for_result(check=False)
                if run in self._paused[session]:  # else an overlapping turn was quicker
                    self._paused[session].remove(run)
                    session.history += [Message("assistant", result.text)] if result.text else []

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
