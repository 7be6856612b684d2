"""The routes of AgentKit runtimes and ADK servers, in the forms that Python and Java both take."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

import msgspec

from agentkit_client._transport.http import Reply, Request, Transport
from agentkit_client._transport.retry import if_not_applied, if_transient, retrying
from agentkit_client._transport.urls import segment
from agentkit_client.agentkit._client.arguments import SessionKey, checked_state, checked_user
from agentkit_client.agentkit._client.replies import as_text
from agentkit_client.agentkit._protocol import Content, Part, Session, checked_id
from agentkit_client.errors import (
    AgentAPIError,
    AgentConnectionError,
    AgentError,
    AgentNotFoundError,
    UnsupportedError,
)

T = TypeVar("T")


class _Health(msgspec.Struct):
    status: Any  # whatever the app's ping handler returned


class Routes:
    """Builds and sends requests. Ids must have been checked."""

    def __init__(
        self, transport: Transport, app: str | None, streaming: bool, idle_timeout: float | None
    ) -> None:
        self.transport = transport
        self._app = app
        self._streaming = streaming
        self._idle_timeout = idle_timeout

    async def get(self, path: str, reply_type: type[T]) -> T:
        return await self.transport.fetch(Request("GET", path), reply_type, retry=if_transient)

    async def health(self, path: str) -> str:
        return as_text((await self.get(path, _Health)).status)

    async def app(self) -> str:
        """The app that was named, or else the server's only one."""
        if self._app is None:
            try:
                apps = await self.get("/list-apps", list[str])
            except AgentNotFoundError as error:
                raise UnsupportedError(f"{self.transport.url} has no ADK routes") from error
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
        attempt = partial(self.transport.hold, request, idle_timeout=self._idle_timeout)
        return await retrying(attempt, nothing_ran, self.transport.options.retries)

    async def ensure_session(self, session_key: SessionKey) -> None:
        path = await self.session_path(*session_key)
        try:
            await self.transport.send(Request("POST", path, body={}), retry=if_transient)
        except AgentAPIError as error:
            if error.status == 400:  # Java's word for a duplicate, and for much else
                try:
                    await self.get(path, Session)
                except AgentNotFoundError:
                    raise error from None
            elif error.status != 409:
                raise

    async def session_path(self, user_id: str, session_id: str | None = None) -> str:
        path = f"/apps/{segment(await self.app())}/users/{segment(user_id)}/sessions"
        return path if session_id is None else f"{path}/{segment(session_id)}"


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
        user_id, state = checked_user(user_id), checked_state(state)
        if session_id is None:
            return await self._create({"state": state}, user_id)
        if not state:
            return await self._create({}, user_id, session_id)
        # No one request carries both an id and a state to both servers: Java ignores this id,
        # and Python would take the second body for the state itself.
        session = await self._create({"sessionId": session_id, "state": state}, user_id)
        if session.id == session_id:
            return session
        await self._delete(user_id, session.id)
        return await self._create({"state": state}, user_id, session_id)

    async def get(self, session_id: str, *, user_id: str | None = None) -> Session:
        """A session with its events, or `AgentNotFoundError`."""
        session_key = checked_user(user_id), checked_id("session_id", session_id)
        return await self._routes.get(await self._routes.session_path(*session_key), Session)

    async def delete(self, session_id: str, *, user_id: str | None = None) -> None:
        """Forget a session. One that does not exist is no error."""
        await self._delete(checked_user(user_id), checked_id("session_id", session_id))

    async def list(self, *, user_id: str | None = None) -> list[Session]:
        """One user's sessions, without their events."""
        path = await self._routes.session_path(checked_user(user_id))
        return await self._routes.get(path, list[Session])

    async def _create(self, body: object, user_id: str, session_id: str | None = None) -> Session:
        request = Request("POST", await self._routes.session_path(user_id, session_id), body=body)
        return await self._routes.transport.fetch(request, Session, retry=if_not_applied)

    async def _delete(self, user_id: str, session_id: str) -> None:
        request = Request("DELETE", await self._routes.session_path(user_id, session_id))
        await self._routes.transport.send(request, retry=if_transient)


def nothing_ran(error: AgentError) -> bool:
    """Only the runtime's own refusals prove that; a gateway's 503 may come after the run began."""
    if isinstance(error, AgentAPIError):
        return (error.status, error.code) in ((409, "SessionBusy"), (503, "ServiceUnavailable"))
    return isinstance(error, AgentConnectionError) and not error.maybe_applied
