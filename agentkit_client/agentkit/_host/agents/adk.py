"""A google-adk agent, run in this process by ADK's own runner."""

import contextlib
from collections import Counter
from collections.abc import AsyncGenerator
from typing import Any

import msgspec

from agentkit_client._extras import needs_extra
from agentkit_client.agentkit._host.agents.base import Turn
from agentkit_client.agentkit._host.replies import FAILURE_MESSAGE, FAILURE_TYPE, RefusalError
from agentkit_client.agentkit._host.sessions import HostedSession

with needs_extra("adk"):
    from google.adk.agents.run_config import RunConfig, StreamingMode
    from google.adk.apps import App
    from google.adk.runners import InMemoryRunner
    from google.genai.types import Content


class AdkAgent:
    """Passes ADK's events on as they are. ADK keeps a twin of each session that has had a turn."""

    def __init__(self, agent: Any) -> None:
        self.name: str = agent.name
        self._runner: Any = (
            InMemoryRunner(app=agent)
            if isinstance(agent, App)
            else InMemoryRunner(agent=agent, app_name=self.name)
        )
        self._twinned: set[HostedSession] = set()
        self._sessions_by_user: Counter[str] = Counter()

    async def open(self) -> None:
        """The runner connects its toolsets when they are first used."""

    @contextlib.asynccontextmanager
    async def run_turn(self, turn: Turn) -> AsyncGenerator[AsyncGenerator[bytes, None], None]:
        try:
            message = Content.model_validate_json(msgspec.json.encode(turn.content))
        except ValueError:
            raise RefusalError(400, "newMessage is not a valid ADK Content") from None
        session = turn.session
        if session not in self._twinned:
            self._twinned.add(session)
            self._sessions_by_user[session.user_id] += 1
            sessions = self._runner.session_service
            await sessions.create_session(**self._key(session), state=dict(session.state))
        async with contextlib.aclosing(self._events(turn, message)) as events:
            yield events

    async def forget(self, session: HostedSession) -> None:
        if session not in self._twinned:
            return
        self._twinned.remove(session)
        key, artifacts = self._key(session), self._runner.artifact_service
        await self._runner.session_service.delete_session(**key)
        # What ADK keeps for a user goes with that user's last session, or it would grow for ever.
        self._sessions_by_user[session.user_id] -= 1
        was_last = not self._sessions_by_user[session.user_id]
        for filename in await artifacts.list_artifact_keys(**key):
            if was_last or not filename.startswith("user:"):
                await artifacts.delete_artifact(**key, filename=filename)
        if was_last:
            del self._sessions_by_user[session.user_id]
            self._runner.session_service.user_state.get(self.name, {}).pop(session.user_id, None)

    async def close(self) -> None:
        await self._runner.close()

    async def _events(self, turn: Turn, message: Any) -> AsyncGenerator[bytes, None]:
        mode = StreamingMode.SSE if turn.streaming else StreamingMode.NONE
        events = self._runner.run_async(
            user_id=turn.session.user_id,
            session_id=turn.session.id,
            invocation_id=turn.invocation_id,
            new_message=message,
            state_delta=turn.state_delta or None,
            run_config=RunConfig(streaming_mode=mode),
        )
        async with contextlib.aclosing(events):
            async for event in events:
                yield _redacted(event).model_dump_json(by_alias=True, exclude_none=True).encode()

    def _key(self, session: HostedSession) -> dict[str, str]:
        return {"app_name": self.name, "user_id": session.user_id, "session_id": session.id}


def _redacted(event: Any) -> Any:
    """ADK reports an exception in an event before raising it. A model's verdict is in capitals."""
    if not event.error_code or (event.error_code.isupper() and event.finish_reason):
        return event
    code = event.error_code if event.error_code.isupper() else FAILURE_TYPE
    return event.model_copy(update={"error_code": code, "error_message": FAILURE_MESSAGE})
