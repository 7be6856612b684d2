"""One agent and its sessions: who may take a turn, and what is kept of it."""

import asyncio
import contextlib
import uuid
from collections.abc import Sequence
from typing import Any, Protocol

import msgspec
from aiohttp import web

from agentkit_client.agentkit._client.transcript import Transcript
from agentkit_client.agentkit._host.agents.base import EventWriter, HostedAgent, Turn
from agentkit_client.agentkit._host.redaction import without_secrets
from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._host.sessions import HostedSession, SessionStore, without_temporary
from agentkit_client.agentkit._host.settings import HostLimits
from agentkit_client.agentkit._host.watchdog import Watchdog
from agentkit_client.agentkit._protocol import Actions, AdkEvent
from agentkit_client.results import Message


class TurnReply(Protocol):
    """Where a turn's events go."""

    def is_connected(self) -> bool: ...

    async def begin(self) -> None:
        """The agent has accepted the turn."""

    async def send(self, encoded: bytes) -> None: ...


class Host:
    """Runs turns. Nothing is awaited between finding a session and beginning its turn."""

    def __init__(self, agent: HostedAgent, limits: HostLimits) -> None:
        self.agent = agent
        self.sessions = SessionStore(limits)
        self._limits = limits
        self._turns: dict[Watchdog, HostedSession] = {}

    def require_room(self, user_id: str, session_id: str | None) -> None:
        session = self.sessions.get(user_id, session_id or "")
        if session and session.turns:
            raise RefusalError(409, "this session is in the middle of a turn", "SessionBusy")
        if len(self._turns) >= self._limits.max_invocations:
            raise RefusalError(503, "every invocation worker is busy")

    def session_for(self, user_id: str, session_id: str | None) -> HostedSession:
        session_id = session_id or str(uuid.uuid4())
        known = self.sessions.get(user_id, session_id)
        return known or self.sessions.create(user_id, session_id, {})

    async def run_turn(self, turn: Turn, reply: TurnReply) -> Transcript:
        session = turn.session
        watchdog = Watchdog(self._limits.idle_timeout, reply.is_connected)
        self._turns[watchdog] = session
        session.turns += 1
        try:
            async with watchdog.watching(), self.agent.run_turn(turn) as events:
                self._record_message(turn)
                await reply.begin()
                transcript = Transcript("")
                async for encoded in events:
                    watchdog.on_event()
                    event = msgspec.json.decode(encoded, type=AdkEvent)
                    transcript.add(event)
                    shown = without_secrets(encoded)
                    if not event.partial:
                        changes = (event.actions or Actions()).state_delta or {}
                        self.sessions.record(session, shown, changes)
                    if turn.streaming or not event.partial:
                        await reply.send(shown)
                    await asyncio.sleep(0)  # neither the agent nor a write need ever suspend
            if transcript.failure is None:
                said = (Message("user", turn.prompt), Message("assistant", transcript.text))
                session.history += [message for message in said if message.content]
            return transcript
        except web.HTTPException as error:  # or aiohttp would send it to the caller as it is
            raise RuntimeError("the agent raised an HTTP exception") from error
        finally:
            session.turns -= 1
            del self._turns[watchdog]
            await self._evict()

    async def create_session(
        self, user_id: str, session_id: str, state: dict[str, Any]
    ) -> HostedSession:
        session = self.sessions.create(user_id, session_id, state)
        await self.agent.adopt(session, state)
        await self._evict(spare=session)
        return session

    async def _evict(self, *, spare: HostedSession | None = None) -> None:
        while session := self.sessions.evict_one(spare=spare):
            await self.agent.forget(session)

    async def delete(self, user_id: str, session_id: str) -> None:
        while (session := self.sessions.get(user_id, session_id)) and session.turns:
            turns = [watchdog for watchdog, owner in self._turns.items() if owner is session]
            await _abort(turns, "its session was deleted")
        if session:
            self.sessions.remove(session)
            await self.agent.forget(session)

    async def drain(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._limits.shutdown_grace):
                while self._turns:
                    await next(iter(self._turns)).ended.wait()
        await _abort(list(self._turns), "the runtime is shutting down")

    def _record_message(self, turn: Turn) -> None:
        lasting = without_temporary(turn.state_delta)
        event = EventWriter("user").event(
            content=turn.content, actions=Actions(state_delta=lasting)
        )
        self.sessions.record(turn.session, without_secrets(event), lasting)


async def _abort(turns: Sequence[Watchdog], why: str) -> None:
    for watchdog in turns:
        watchdog.abort(why)
    for watchdog in turns:
        await watchdog.ended.wait()
