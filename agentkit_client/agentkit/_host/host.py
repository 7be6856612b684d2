"""One agent and its sessions: who may take a turn, and what is kept of it."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec
from aiohttp import web

from agentkit_client.agentkit._client.transcript import Transcript
from agentkit_client.agentkit._host.agents.base import EventWriter, HostedAgent, Turn
from agentkit_client.agentkit._host.limits import Grace, HostLimits, Watchdog
from agentkit_client.agentkit._host.redaction import without_secrets
from agentkit_client.agentkit._host.replies import RefusalError, TurnReply, logger
from agentkit_client.agentkit._host.sessions import HostedSession, SessionStore, without_temporary
from agentkit_client.agentkit._protocol import Actions, AdkEvent

_SHUTTING_DOWN = "the runtime is shutting down"


class Host:
    """Runs turns. Nothing is awaited between finding a session and beginning its turn."""

    def __init__(self, agent: HostedAgent, limits: HostLimits) -> None:
        self.agent = agent
        self.sessions = SessionStore(limits)
        self.limits = limits
        self.grace = Grace()
        self.is_stopping = False
        self._turns: dict[Watchdog, HostedSession] = {}

    def require_running(self) -> None:
        if self.is_stopping:
            raise RefusalError(503, _SHUTTING_DOWN)

    def require_room(self, user_id: str, session_id: str | None) -> None:
        session = self.sessions.get(user_id, session_id or "")
        if session and session.turns:
            raise RefusalError(409, "this session is in the middle of a turn", "SessionBusy")
        if len(self._turns) >= self.limits.max_invocations:
            raise RefusalError(503, "every invocation worker is busy")

    async def recall(self, user_id: str, session_id: str | None, *, anew: bool = False) -> None:
        """Bring a session back into memory, if only the agent's store has it.

        With `anew`, one that is there follows what other processes have added or deleted.
        """
        sessions = self.sessions
        if not session_id or ((known := sessions.get(user_id, session_id)) and not anew):
            return
        seen = dict(known.stored_turns) if known else {}
        if (turns := await self.agent.stored_turns(user_id, session_id)) == seen:
            return
        events = await self.agent.stored_events(user_id, session_id)
        has_changed = known is not None and (known.turns or known.stored_turns != seen)
        if has_changed or sessions.get(user_id, session_id) is not known:
            return
        session = known or sessions.create(user_id, session_id, {})
        sessions.drop_events(session)
        session.stored_turns = turns
        for event in events:
            if not msgspec.json.decode(event, type=AdkEvent).is_preview:
                sessions.record(session, without_secrets(event), {})
        await self._evict(spare=session)

    def session_for(self, user_id: str, session_id: str | None) -> HostedSession:
        session_id = session_id or str(uuid.uuid4())
        known = self.sessions.get(user_id, session_id)
        return known or self.sessions.create(user_id, session_id, {})

    async def run_turn(self, turn: Turn, reply: TurnReply) -> Transcript:
        self.require_running()  # the body may have been on its way when the shutdown began
        session = turn.session
        watchdog = Watchdog(self.limits.idle_timeout, reply.is_connected)
        self._turns[watchdog] = session
        session.turns += 1
        try:
            async with watchdog.watching(), self.agent.run_turn(turn) as events:
                self._record_message(turn)
                await reply.begin()
                return await self._pass_on(events, turn, reply, watchdog)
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

    async def delete(self, user_id: str, session_id: str) -> None:
        while (session := self.sessions.get(user_id, session_id)) and session.turns:
            turns = [watchdog for watchdog, owner in self._turns.items() if owner is session]
            await _abort(turns, "its session was deleted")
        if session:
            self.sessions.remove(session)
            await self.agent.forget(session)
        await self.agent.erase(user_id, session_id)

    async def stop(self) -> None:
        """Refuse new turns, let the others end and close the agent, all within the grace."""
        if self.is_stopping:
            return
        self.is_stopping = True
        self.grace.limit_to(self.limits.shutdown_grace)
        with self.grace.bounding(turns=True):
            while self._turns:
                await next(iter(self._turns)).ended.wait()
        with self.grace.bounding() as closing:
            try:
                await _abort(list(self._turns), _SHUTTING_DOWN)
            finally:
                await self.agent.close()
        if closing.cancelled_caught:
            logger.warning("the shutdown's grace ended before the agent had closed")

    async def _pass_on(
        self, events: AsyncIterator[bytes], turn: Turn, reply: TurnReply, watchdog: Watchdog
    ) -> Transcript:
        transcript = Transcript("")
        async for encoded in events:
            watchdog.on_waiting_for_caller()
            event = msgspec.json.decode(encoded, type=AdkEvent)
            transcript.add(event)
            shown = without_secrets(encoded)
            if not event.is_preview:
                changes = (event.actions or Actions()).state_delta or {}
                self.sessions.record(turn.session, shown, changes)
            if turn.streaming or not event.is_preview:
                await reply.send(shown)
            await asyncio.sleep(0)  # neither the agent nor a write need ever suspend
            watchdog.on_waiting_for_agent()
        return transcript

    async def _evict(self, *, spare: HostedSession | None = None) -> None:
        while session := self.sessions.evict_one(spare=spare):
            await self.agent.forget(session)

    def _record_message(self, turn: Turn) -> None:
        lasting = without_temporary(turn.state_delta)
        actions = Actions(state_delta=lasting)
        event = EventWriter("user").event(content=turn.content, actions=actions)
        self.sessions.record(turn.session, without_secrets(event), lasting)


async def _abort(turns: Sequence[Watchdog], why: str) -> None:
    for watchdog in turns:
        watchdog.abort(why)
    for watchdog in turns:
        await watchdog.ended.wait()
