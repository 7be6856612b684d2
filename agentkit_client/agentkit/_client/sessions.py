"""The conversations on an agent server."""

from collections.abc import Mapping
from typing import Any

from agentkit_client.agentkit._client.arguments import checked_state, checked_user
from agentkit_client.agentkit._client.routes import Routes, SessionKey
from agentkit_client.agentkit._protocol import Session, checked_id


class Sessions:
    """`AgentKitRuntime.sessions`: those of its `app`, or of the server's only app.

    Each belongs to a `user_id`, which is `agentkit_user` by default. On a basic or streaming
    runtime, which has no session routes, every method raises `UnsupportedError`.
    """

    def __init__(self, routes: Routes) -> None:
        self._routes = routes

    async def create(
        self,
        session_id: str | None = None,
        *,
        user_id: str | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> Session:
        """Begin a session. The server picks its id unless you do.

        Raises:
            AgentAPIError: The id is taken: status 409 from Python, 400 from Java.
        """
        if session_id is not None:
            session_id = checked_id("session_id", session_id)
        user_id = checked_user(user_id)
        return await self._routes.create_session(user_id, session_id, checked_state(state))

    async def get(self, session_id: str, *, user_id: str | None = None) -> Session:
        """A session with its events, or `AgentNotFoundError`."""
        return await self._routes.get_session(_session_key(user_id, session_id))

    async def delete(self, session_id: str, *, user_id: str | None = None) -> None:
        """Forget a session. One that does not exist is no error."""
        await self._routes.delete_session(_session_key(user_id, session_id))

    async def list(self, *, user_id: str | None = None) -> list[Session]:
        """One user's sessions, without their events."""
        return await self._routes.list_sessions(checked_user(user_id))


def _session_key(user_id: str | None, session_id: str) -> SessionKey:
    return SessionKey(checked_user(user_id), checked_id("session_id", session_id))
