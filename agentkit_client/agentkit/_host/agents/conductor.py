"""An `Agent`, run on Conductor with its tools served by this process."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Coroutine
from typing import Any

import anyio

from agentkit_client._definition.agent import Agent
from agentkit_client._runtime.runtime import AgentRuntime
from agentkit_client.agentkit._host.agents.base import Turn
from agentkit_client.agentkit._host.agents.hosted_run import HostedRun
from agentkit_client.agentkit._host.replies import RefusalError, logger
from agentkit_client.agentkit._host.sessions import HostedSession
from agentkit_client.errors import AgentError
from agentkit_client.results import Message


class ConductorAgent:
    """Starts a run for each prompt, and keeps it with its session while it runs or is paused."""

    def __init__(self, agent: Agent[Any], runtime: AgentRuntime | None, relay: str | None) -> None:
        self.name = agent.name
        self._agent = agent
        # Its tools need no grace, since their runs are cancelled before it closes.
        self._runtime = runtime or AgentRuntime(relay=relay, shutdown_grace=0)
        self._owns_runtime = runtime is None
        self._exits = contextlib.AsyncExitStack()
        self._runs: dict[HostedSession, list[HostedRun]] = {}
        self._awaited: dict[HostedRun, asyncio.Task[None]] = {}
        self._background: set[asyncio.Task[None]] = set()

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
        self._stop_awaiting(run)
        try:
            goes_on = not turn.responses or await run.answer(turn.responses)
            async with contextlib.aclosing(run.events(follow=goes_on)) as events:
                yield events
            turn.messages[:] = run.take_messages()
        finally:
            run.turns -= 1
            if run.pause and not run.turns:
                self._leave_paused(turn.session, run)
            elif not run.turns:
                self._runs[turn.session].remove(run)
                if not run.ended:
                    self._in_background(_cancel(run, "its AgentKit invocation ended"))

    async def forget(self, session: HostedSession) -> None:
        for run in self._runs.pop(session, ()):
            self._stop_awaiting(run)
            self._in_background(_cancel(run, "its session is gone"))

    async def close(self) -> None:
        async with anyio.create_task_group() as group:
            if self._owns_runtime:
                group.start_soon(self._disconnect_when_cancelled)
            async with self._exits:
                for session in list(self._runs):
                    await self.forget(session)
                await asyncio.gather(*self._background, return_exceptions=True)
            group.cancel_scope.cancel()

    async def _disconnect_when_cancelled(self) -> None:
        """A closing runtime outlasts cancellation, and would wait on for a silent server."""
        try:
            await anyio.sleep_forever()
        finally:
            await self._runtime.client.aclose()

    async def _start(self, turn: Turn) -> HostedRun:
        prompt, session = turn.require_text(), turn.session
        await self._check_latest_pause(session)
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
        return HostedRun(self.name, handle, prompt)

    def _asking_run(self, turn: Turn) -> HostedRun:
        if len(turn.responses) < len(turn.parts):
            raise RefusalError(400, "send confirmations in a message of their own")
        for run in self._runs.get(turn.session, ()):
            if all(map(run.waits_for, turn.responses)):
                return run
        raise RefusalError(400, "no run in this session is waiting for these confirmations")

    def _leave_paused(self, session: HostedSession, run: HostedRun) -> None:
        """A run that is approved on Conductor itself still belongs to the conversation."""
        self._awaited[run] = self._in_background(self._collect(session, run))

    def _stop_awaiting(self, run: HostedRun) -> None:
        if waiting := self._awaited.pop(run, None):
            waiting.cancel()

    async def _collect(self, session: HostedSession, run: HostedRun) -> None:
        with contextlib.suppress(AgentError):
            run.result = await run.handle.wait_for_result(check=False)
            del self._awaited[run]
            self._runs[session].remove(run)
            session.remember(*run.take_messages(), Message("assistant", run.result.text))

    async def _check_latest_pause(self, session: HostedSession) -> None:
        """Its answer may be seconds old. Checking every paused run would make prompts dearer."""
        runs = self._runs.setdefault(session, [])
        if run := next((each for each in reversed(runs) if each in self._awaited), None):
            collecting = self._awaited[run]
            with contextlib.suppress(AgentError):  # an old run must not block a new prompt
                if (await run.handle.status()).is_complete:
                    await asyncio.wait([collecting])

    def _in_background(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task


async def _cancel(run: HostedRun, reason: str) -> None:
    try:
        await run.handle.cancel(reason)
    except AgentError as error:
        logger.warning("run %s could not be cancelled: %s", run.handle.execution_id, error)


async def _cancel_once_started(starting: asyncio.Task[HostedRun]) -> None:
    with contextlib.suppress(AgentError):
        await _cancel(await starting, "its AgentKit invocation ended")
