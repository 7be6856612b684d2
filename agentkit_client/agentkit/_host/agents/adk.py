"""A google-adk agent, run in this process by ADK's own runner."""

import contextlib
import copy
from collections.abc import AsyncGenerator
from typing import Any

import msgspec

from agentkit_client._extras import needs_extra
from agentkit_client.agentkit._host.agents.base import HostedAgent, Turn
from agentkit_client.agentkit._host.replies import FAILURE_MESSAGE, FAILURE_TYPE, RefusalError
from agentkit_client.agentkit._host.sessions import HostedSession

with needs_extra("adk"):
    from google.adk.agents.run_config import RunConfig, StreamingMode
    from google.adk.apps import App
    from google.adk.runners import InMemoryRunner
    from google.genai.types import Content


class AdkAgent(HostedAgent):
    """Passes ADK's events on. ADK's runner works on a copy of each session, in its own store."""

    def __init__(self, agent: Any) -> None:
        self.name: str = agent.name
        self._runner: Any = (
            InMemoryRunner(app=agent)
            if isinstance(agent, App)
            else InMemoryRunner(agent=agent, app_name=self.name)
        )
        self._copied: set[HostedSession] = set()

    async def adopt(self, session: HostedSession, state: dict[str, Any]) -> None:
        if session not in self._copied:
            self._copied.add(session)
            sessions = self._runner.session_service
            await sessions.create_session(**self._key(session), state=copy.deepcopy(state))

    @contextlib.asynccontextmanager
    async def run_turn(self, turn: Turn) -> AsyncGenerator[AsyncGenerator[bytes, None], None]:
        try:
            message = Content.model_validate_json(msgspec.json.encode(turn.content))
        except ValueError:
            raise RefusalError(400, "newMessage is not a valid ADK Content") from None
        await self.adopt(turn.session, {})
        async with contextlib.aclosing(self._events(turn, message)) as events:
            yield events

    async def forget(self, session: HostedSession) -> None:
        self._copied.discard(session)
        key, artifacts = self._key(session), self._runner.artifact_service
        await self._runner.session_service.delete_session(**key)
        user_is_gone = not session.user.session_count
        for filename in await artifacts.list_artifact_keys(**key):
            if user_is_gone or not filename.startswith("user:"):
                await artifacts.delete_artifact(**key, filename=filename)
        if user_is_gone:
            self._runner.session_service.user_state.get(self.name, {}).pop(session.user.id, None)

    async def close(self) -> None:
        await self._runner.close()

    async def _events(self, turn: Turn, message: Any) -> AsyncGenerator[bytes, None]:
        mode = StreamingMode.SSE if turn.streaming else StreamingMode.NONE
        events = self._runner.run_async(
            user_id=turn.session.user.id,
            session_id=turn.session.id,
            invocation_id=turn.invocation_id,
            new_message=message,
            state_delta=turn.state_delta or None,
            run_config=RunConfig(streaming_mode=mode),
        )
        async with contextlib.aclosing(events):
            async for event in events:
                shown = _without_exception_text(event)
                yield shown.model_dump_json(by_alias=True, exclude_none=True).encode()

    def _key(self, session: HostedSession) -> dict[str, str]:
        return {"app_name": self.name, "user_id": session.user.id, "session_id": session.id}


def _without_exception_text(event: Any) -> Any:
    """ADK reports an exception in an event before raising it. A model's verdict is in capitals."""
    if not event.error_code or (event.error_code.isupper() and event.finish_reason):
        return event
    code = event.error_code if event.error_code.isupper() else FAILURE_TYPE
    return event.model_copy(update={"error_code": code, "error_message": FAILURE_MESSAGE})
