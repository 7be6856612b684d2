"""The routes of AgentKit runtimes and ADK servers, in the forms that Python and Java both take."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec

from agentkit_client._transport.http import Reply, Request, Transport
from agentkit_client._transport.retry import if_not_applied, if_transient, retrying
from agentkit_client._transport.urls import segment
from agentkit_client.agentkit._client.frames import as_text
from agentkit_client.agentkit._protocol import Content, Part, Session
from agentkit_client.errors import (
    AgentAPIError,
    AgentConnectionError,
    AgentError,
    AgentNotFoundError,
    UnsupportedError,
)


class SessionKey(NamedTuple):
    user_id: str
    session_id: str


class _Health(msgspec.Struct):
    status: Any  # whatever the app's ping handler returned


class Routes:
    """Builds and sends requests. Ids must have been checked."""

    def __init__(
        self, transport: Transport, app: str | None, streaming: bool, idle_timeout: float | None
    ) -> None:
        self._transport = transport
        self._app = app
        self._streaming = streaming
        self._idle_timeout = idle_timeout

    async def health(self, path: str) -> str:
        reply = await self._transport.fetch(Request("GET", path), _Health, retry=if_transient)
        return as_text(reply.status)

    async def list_apps(self) -> list[str]:
        request = Request("GET", "/list-apps")
        return await self._transport.fetch(request, list[str], retry=if_transient)

    async def app(self) -> str:
        """The app that was named, or else the server's only one."""
        if self._app is None:
            try:
                apps = await self.list_apps()
            except AgentNotFoundError as error:
                raise UnsupportedError(f"{self._transport.url} has no ADK routes") from error
            if len(apps) != 1:
                raise UnsupportedError(f"pass app= to choose among the server's apps: {apps}")
            self._app = apps[0]
        return self._app

    def invoke_request(self, session_key: SessionKey, prompt: str) -> Request:
        return Request("POST", "/invoke", body={"prompt": prompt}, headers=session_key._asdict())

    async def run_request(
        self, session_key: SessionKey, parts: list[Part], state: dict[str, Any] | None = None
    ) -> Request:
        body = {
            "appName": await self.app(),
            "userId": session_key.user_id,
            "sessionId": session_key.session_id,
            "newMessage": Content("user", parts),
            "streaming": self._streaming,
            **({"stateDelta": state} if state else {}),
        }
        return Request("POST", "/run_sse" if self._streaming else "/run", body=body)

    async def begin(self, request: Request) -> Reply:
        """Send a request that makes the agent run."""
        attempt = partial(self._transport.hold, request, idle_timeout=self._idle_timeout)
        return await retrying(attempt, nothing_ran, self._transport.options.retries)

    async def ensure_session(self, session_key: SessionKey) -> None:
        request = Request("POST", await self._path(*session_key), body={})
        try:
            await self._transport.send(request, retry=if_transient)
        except AgentAPIError as error:
            if error.status == 400:  # Java's word for a duplicate, and for much else
                await self._confirm_exists(session_key, error)
            elif error.status != 409:
                raise

    async def create_session(
        self, user_id: str, session_id: str | None, state: dict[str, Any]
    ) -> Session:
        if session_id is None:
            return await self._create(await self._path(user_id), {"state": state})
        own_path = await self._path(user_id, session_id)
        if not state:
            return await self._create(own_path, {})
        # No one request carries both an id and a state to both servers: Java ignores this id,
        # and Python would take the second body for the state itself.
        body = {"sessionId": session_id, "state": state}
        session = await self._create(await self._path(user_id), body)
        if session.id == session_id:
            return session
        await self.delete_session(SessionKey(user_id, session.id))
        return await self._create(own_path, {"state": state})

    async def list_sessions(self, user_id: str) -> list[Session]:
        request = Request("GET", await self._path(user_id))
        return await self._transport.fetch(request, list[Session], retry=if_transient)

    async def get_session(self, session_key: SessionKey) -> Session:
        request = Request("GET", await self._path(*session_key))
        return await self._transport.fetch(request, Session, retry=if_transient)

    async def delete_session(self, session_key: SessionKey) -> None:
        request = Request("DELETE", await self._path(*session_key))
        await self._transport.send(request, retry=if_transient)

    async def _create(self, path: str, body: Mapping[str, Any]) -> Session:
        request = Request("POST", path, body=body)
        return await self._transport.fetch(request, Session, retry=if_not_applied)

    async def _confirm_exists(self, session_key: SessionKey, refusal: AgentAPIError) -> None:
        try:
            await self.get_session(session_key)
        except AgentNotFoundError:
            raise refusal from None

    async def _path(self, user_id: str, session_id: str | None = None) -> str:
        path = f"/apps/{segment(await self.app())}/users/{segment(user_id)}/sessions"
        return path if session_id is None else f"{path}/{segment(session_id)}"


def nothing_ran(error: AgentError) -> bool:
    """Only the runtime's own refusals prove that; a gateway's 503 may come after the run began."""
    if isinstance(error, AgentAPIError):
        return (error.status, error.code) in ((409, "SessionBusy"), (503, "ServiceUnavailable"))
    return isinstance(error, AgentConnectionError) and not error.maybe_applied
