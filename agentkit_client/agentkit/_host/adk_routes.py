"""The routes of agent-server mode: ADK's own, for running an app and keeping its sessions."""

import uuid
from typing import Any

import msgspec
from aiohttp import web

from agentkit_client.agentkit._host import inputs
from agentkit_client.agentkit._host.agents.base import Turn
from agentkit_client.agentkit._host.host import Host
from agentkit_client.agentkit._host.redaction import without_secrets
from agentkit_client.agentkit._host.replies import (
    CollectedReply,
    RefusalError,
    StreamedReply,
    json_reply,
)
from agentkit_client.agentkit._host.sessions import HostedSession
from agentkit_client.agentkit._protocol import CamelStruct, Part, Session

_SESSIONS = "/apps/{app}/users/{user}/sessions"


class _Message(msgspec.Struct):
    parts: list[dict[str, Any]]


class _RunBody(CamelStruct):
    app_name: str
    user_id: str
    session_id: str
    new_message: _Message
    streaming: bool | None = None
    state_delta: dict[str, Any] | None = None
    invocation_id: str | None = None


class _NewSession(CamelStruct):
    session_id: str | None = None
    state: dict[str, Any] | None = None


class AdkRoutes:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._app = host.agent.name

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/list-apps", self._list_apps),
            web.post("/run", self._run),
            web.post("/run_sse", self._run_sse),
            web.get(_SESSIONS, self._list_sessions),
            web.post(_SESSIONS, self._create_session),
            web.post(_SESSIONS + "/{session}", self._create_named_session),
            web.get(_SESSIONS + "/{session}", self._get_session),
            web.delete(_SESSIONS + "/{session}", self._delete_session),
        ]

    async def _list_apps(self, request: web.Request) -> web.Response:
        return json_reply([self._app])

    async def _run(self, request: web.Request) -> web.Response:
        reply = CollectedReply(request)
        await self._host.run_turn(await self._read_turn(request, can_stream=False), reply)
        return json_reply(reply.events)

    async def _run_sse(self, request: web.Request) -> web.StreamResponse:
        reply = StreamedReply(request)
        turn = await self._read_turn(request, can_stream=True)
        return await reply.finish(self._host.run_turn(turn, reply))

    async def _list_sessions(self, request: web.Request) -> web.Response:
        user_id = self._user(request)
        stored = await self._host.stored_ids(user_id)
        shown = {each: Session(id=each, app_name=self._app, user_id=user_id) for each in stored}
        for session in self._host.sessions.of_user(user_id):
            shown[session.id] = self._shown(session, events=[])
        return json_reply(list(shown.values()))

    async def _create_session(self, request: web.Request) -> web.Response:
        body = inputs.convert(inputs.camel_keys(await self._read_object(request)), _NewSession)
        return await self._create(request, body.session_id or str(uuid.uuid4()), body.state or {})

    async def _create_named_session(self, request: web.Request) -> web.Response:
        """Python's clients send the state as the body; Java's wrap it."""
        body = await self._read_object(request)
        is_wrapped = body.keys() == {"state"} and isinstance(body["state"], dict)
        state = body["state"] if is_wrapped else body
        return await self._create(request, request.match_info["session"], state)

    async def _get_session(self, request: web.Request) -> web.Response:
        user_id, name = self._user(request), request.match_info["session"]
        await self._host.recall(user_id, inputs.valid_id("session_id", name), anew=True)
        session = await self._existing(user_id, name)
        return json_reply(self._shown(session, events=session.events))

    async def _delete_session(self, request: web.Request) -> web.Response:
        session_id = inputs.valid_id("session_id", request.match_info["session"])
        await self._host.delete(self._user(request), session_id)
        return json_reply(None)

    async def _create(self, request: web.Request, name: str, state: dict[str, Any]) -> web.Response:
        user_id, session_id = self._user(request), inputs.valid_id("session_id", name)
        await self._host.recall(user_id, session_id)
        if self._host.sessions.get(user_id, session_id):
            raise RefusalError(409, f"the session {session_id} exists already", "SessionExists")
        session = await self._host.create_session(user_id, session_id, self._valid_state(state))
        return json_reply(self._shown(session, events=[]))

    async def _read_turn(self, request: web.Request, *, can_stream: bool) -> Turn:
        body = inputs.convert(inputs.camel_keys(await self._read_object(request)), _RunBody)
        self._require_app(body.app_name)
        parts = [inputs.camel_keys(part) for part in body.new_message.parts]
        if not parts:
            raise RefusalError(400, "newMessage has no parts")
        return Turn(
            session=await self._existing(inputs.valid_id("user_id", body.user_id), body.session_id),
            parts=inputs.convert(parts, list[Part]),
            content=inputs.within_depth("newMessage", {"role": "user", "parts": parts}),
            streaming=can_stream and bool(body.streaming),
            state_delta=self._valid_state(body.state_delta or {}),
            invocation_id=body.invocation_id,
        )

    async def _read_object(self, request: web.Request) -> dict[str, Any]:
        return await inputs.read_object(request, self._host.limits.caller_timeout)

    def _valid_state(self, state: dict[str, Any]) -> dict[str, Any]:
        if not self._host.sessions.has_room_for(inputs.within_depth("state", state)):
            raise RefusalError(413, "the state under app: keys would outgrow its share of memory")
        return state

    def _user(self, request: web.Request) -> str:
        self._require_app(request.match_info["app"])
        return inputs.valid_id("user_id", request.match_info["user"])

    def _require_app(self, name: str) -> None:
        if name != self._app:
            raise RefusalError(404, f"the only app here is {self._app}")

    async def _existing(self, user_id: str, name: str) -> HostedSession:
        session_id = inputs.valid_id("session_id", name)
        await self._host.recall(user_id, session_id)
        if session := self._host.sessions.get(user_id, session_id):
            return session
        raise RefusalError(404, f"the user {user_id} has no session {session_id}")

    def _shown(self, session: HostedSession, *, events: list[Any]) -> Session:
        return Session(
            id=session.id,
            app_name=self._app,
            user_id=session.user.id,
            state=msgspec.json.decode(without_secrets(msgspec.json.encode(session.state))),
            events=events,
            last_update_time=session.updated,
        )
