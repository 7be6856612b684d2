"""An `Agent`, whose sessions are conversations in its runtime's store."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Coroutine
from typing import Any
from urllib.parse import quote, unquote

import anyio

from agentkit_client._definition.agent import Agent
from agentkit_client._runtime.catalog import InWorker
from agentkit_client._runtime.conversation import Conversation, open_turns, openness, start_at_once
from agentkit_client._runtime.runtime import AgentRuntime, session_of
from agentkit_client.agentkit._host.agents.base import EventWriter, HostedAgent, Turn
from agentkit_client.agentkit._host.agents.hosted_run import HostedRun
from agentkit_client.agentkit._host.replies import RefusalError, logger
from agentkit_client.agentkit._host.sessions import HostedSession
from agentkit_client.agentkit._protocol import Content, Part
from agentkit_client.errors import AgentAPIError, AgentError, UnsupportedError
from agentkit_client.results import Status

_OURS = "agentkit"  # begins the id of a session's conversation


class ConductorAgent(HostedAgent):
    """Starts a run for each prompt. One that is paused outlives its session's memory, and ours."""

    def __init__(self, agent: Agent[Any], runtime: AgentRuntime | None) -> None:
        self.name = agent.name
        self._agent = agent
        # Its tools need no grace, since their runs are cancelled before it closes.
        self._runtime = runtime or AgentRuntime(shutdown_grace=0)
        self._owns_runtime = runtime is None
        self._exits = contextlib.AsyncExitStack()
        self._runs: dict[HostedSession, list[HostedRun]] = {}
        self._background: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        """A bad definition or URL fails the start-up."""
        async with contextlib.AsyncExitStack() as exits:
            if self._owns_runtime:
                await exits.enter_async_context(self._runtime)
            await self._runtime.plan(self._agent)
            await self._chat("", "").open_turn()
            with contextlib.suppress(AgentAPIError):  # a server may have no search index
                await self._serve_open_runs()
            self._exits = exits.pop_all()

    async def stored_ids(self, user_id: str) -> list[str]:
        prefix = self._chat(user_id, "").id
        found = self._runtime.conversations(self._agent, prefix=prefix)
        return [unquote(chat.id.removeprefix(prefix)) async for chat in found]

    async def stored_turns(self, user_id: str, session_id: str) -> dict[str, bool]:
        return await openness(self._chat(user_id, session_id))

    async def stored_events(self, user_id: str, session_id: str) -> list[bytes]:
        chat = self._chat(user_id, session_id)
        events = [
            EventWriter("user").event(content=Content("user", [Part(text=each.content)]))
            if each.role == "user"
            else EventWriter(self.name).event(Part(text=each.content))
            for each in await chat.history()
            if each.content
        ]
        for handle in await open_turns(chat):
            if await handle.pauses():  # a caller needs the ids of its confirmations
                events += [each async for each in HostedRun(self.name, handle).events()]
        return events

    async def erase(self, user_id: str, session_id: str) -> None:
        chat = self._chat(user_id, session_id)
        for handle in await open_turns(chat):
            await handle.cancel("its session is gone")
        await chat.delete()

    @contextlib.asynccontextmanager
    async def run_turn(self, turn: Turn) -> AsyncGenerator[AsyncGenerator[bytes, None], None]:
        runs = self._runs.setdefault(turn.session, [])
        run = await (self._asking_run(turn, runs) if turn.responses else self._start(turn, runs))
        run.turns += 1
        try:
            goes_on = not turn.responses or await run.answer(turn.responses)
            async with contextlib.aclosing(run.events(follow=goes_on)) as events:
                yield events
        finally:
            run.turns -= 1
            turn.session.stored_turns[run.handle.execution_id] = run.pause is not None
            if not (run.pause or run.turns):
                runs.remove(run)
                if not run.ended:
                    self._in_background(_cancel(run))

    async def forget(self, session: HostedSession) -> None:
        self._runs.pop(session, None)

    async def close(self) -> None:
        async with anyio.create_task_group() as group:
            if self._owns_runtime:
                group.start_soon(self._disconnect_when_cancelled)
            async with self._exits:
                await asyncio.gather(*self._background, return_exceptions=True)
            group.cancel_scope.cancel()

    def _chat(self, user_id: str, session_id: str) -> Conversation[Any]:
        parts = (quote(each, safe="") for each in (_OURS, user_id, session_id))
        return self._runtime.conversation(self._agent, "/".join(parts))

    async def _serve_open_runs(self) -> None:
        """Those from before a restart, which anybody may answer through `attach`."""
        session = session_of(self._runtime)
        agent = await session.resolve(self._agent)
        async for run in self._runtime.runs(agent=self.name, status=Status.RUNNING):
            record = await session.store.record(run.execution_id)
            turn = record and record.start.turn
            if record and turn and turn.conversation_id.startswith(f"{_OURS}/"):
                ours = isinstance(agent, InWorker) and agent.program.definition.digest
                if record.definition.digest == ours:  # or a trial would get production's runs
                    await session.attach(record.id, agent)

    async def _disconnect_when_cancelled(self) -> None:
        """A closing runtime outlasts cancellation, and would wait on for a silent server."""
        try:
            await anyio.sleep_forever()
        finally:
            with contextlib.suppress(UnsupportedError):  # a file has no client
                await self._runtime.client.aclose()

    async def _start(self, turn: Turn, runs: list[HostedRun]) -> HostedRun:
        # Shielded, because a start that is abandoned halfway leaves a run that nobody knows of.
        starting = asyncio.create_task(self._start_run(turn.require_text(), turn.session))
        try:
            runs.append(await asyncio.shield(starting))
        except asyncio.CancelledError:
            self._in_background(_cancel_once_started(starting))
            raise
        return runs[-1]

    async def _start_run(self, prompt: str, session: HostedSession) -> HostedRun:
        """A caller need not answer one pause to ask something else."""
        chat = self._chat(session.user.id, session.id)
        return HostedRun(self.name, await start_at_once(chat, prompt, {"session_id": session.id}))

    async def _asking_run(self, turn: Turn, runs: list[HostedRun]) -> HostedRun:
        if len(turn.responses) < len(turn.parts):
            raise RefusalError(400, "send confirmations in a message of their own")
        if not any(all(map(run.waits_for, turn.responses)) for run in runs):
            await self._take_up_paused(turn.session, runs)
        for run in runs:
            if all(map(run.waits_for, turn.responses)):
                return run
        raise RefusalError(400, "no run in this session is waiting for these confirmations")

    async def _take_up_paused(self, session: HostedSession, runs: list[HostedRun]) -> None:
        """Those that paused before a restart, or in another process."""
        for handle in await open_turns(self._chat(session.user.id, session.id)):
            run = HostedRun(self.name, handle)
            if await handle.pauses():
                async for _ in run.events():  # which its caller has been sent
                    pass
                if all(each.handle.execution_id != handle.execution_id for each in runs):
                    runs.append(run)

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)


async def _cancel(run: HostedRun) -> None:
    try:
        await run.handle.cancel("its AgentKit invocation ended")
    except AgentError as error:
        logger.warning("run %s could not be cancelled: %s", run.handle.execution_id, error)


async def _cancel_once_started(starting: asyncio.Task[HostedRun]) -> None:
    with contextlib.suppress(AgentError):
        await _cancel(await starting)
