"""The host's routes, and the checks of what callers send to them."""

import asyncio
import codecs
import re
import uuid
from functools import partial
from typing import Any, Literal, TypeAlias, TypeVar

import msgspec
from aiohttp import web

from agentkit_client._run.json_objects import MAX_DEPTH, json_object
from agentkit_client.agentkit._client.transcript import Transcript
from agentkit_client.agentkit._host.agents.base import EventWriter, Turn
from agentkit_client.agentkit._host.host import Host
from agentkit_client.agentkit._host.redaction import without_secrets
from agentkit_client.agentkit._host.replies import (
    CollectedReply,
    RefusalError,
    StreamedReply,
    json_reply,
)
from agentkit_client.agentkit._host.sessions import HostedSession
from agentkit_client.agentkit._protocol import DEFAULT_USER, CamelStruct, Part, Session, checked_id
from agentkit_client.errors import DefinitionError
from agentkit_client.results import is_finished

T = TypeVar("T")
Mode: TypeAlias = Literal["basic", "stream", "server"]

_MAX_BODY_BYTES = 1024 * 1024
_HEALTH = {"/ping": "pong!", "/health": "healthy", "/readiness": "ready", "/liveness": "alive"}
_SESSIONS = "/apps/{app}/users/{user}/sessions"


class _InvokeBody(msgspec.Struct):
    prompt: str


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


class Routes:
    """Every mode has health and `/invoke`. An agent server has ADK's own routes too."""

    def __init__(self, host: Host, mode: Mode) -> None:
        self._host = host
        self._mode = mode
        self._app = host.agent.name

    def table(self) -> list[web.RouteDef]:
        common = [web.get(path, partial(_health, status)) for path, status in _HEALTH.items()]
        common.append(web.post("/invoke", self._invoke))
        adk = [
            web.get("/list-apps", self._list_apps),
            web.post("/run", self._run),
            web.post("/run_sse", self._run_sse),
            web.get(_SESSIONS, self._list_sessions),
            web.post(_SESSIONS, self._create_session),
            web.post(_SESSIONS + "/{session}", self._create_named_session),
            web.get(_SESSIONS + "/{session}", self._get_session),
            web.delete(_SESSIONS + "/{session}", self._delete_session),
        ]
        return common + adk if self._mode == "server" else common

    async def _invoke(self, request: web.Request) -> web.StreamResponse:
        user_id = _id_header(request, "user_id") or DEFAULT_USER
        session_id = _id_header(request, "session_id")
        prompt = _convert(await self._read_object(request), _InvokeBody).prompt
        if not prompt.strip():
            raise RefusalError(400, "the prompt is blank")
        if self._mode == "server":  # the only one that shows a session
            await self._host.recall(user_id, session_id)
        else:
            self._host.require_room(user_id, session_id)
        turn = Turn(
            session=self._host.session_for(user_id, session_id),
            parts=[Part(text=prompt)],
            content={"role": "user", "parts": [{"text": prompt}]},
            streaming=self._mode != "basic",
        )
        if turn.streaming:
            reply = StreamedReply(request)
            return await reply.finish(self._stream(turn, reply))
        return json_reply(_bare_answer(await self._host.run_turn(turn, CollectedReply(request))))

    async def _stream(self, turn: Turn, reply: StreamedReply) -> None:
        transcript = await self._host.run_turn(turn, reply)
        if notice := _pause_notice(transcript):
            writer = EventWriter(self._app, transcript.last_event.invocation_id)
            await reply.send(writer.event(Part(text=notice)))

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
        stored = await self._host.agent.stored_ids(user_id)
        shown = {each: Session(id=each, app_name=self._app, user_id=user_id) for each in stored}
        for session in self._host.sessions.of_user(user_id):
            shown[session.id] = self._shown(session, events=[])
        return json_reply(list(shown.values()))

    async def _create_session(self, request: web.Request) -> web.Response:
        body = _convert(_camel_keys(await self._read_object(request)), _NewSession)
        return await self._create(request, body.session_id or str(uuid.uuid4()), body.state or {})

    async def _create_named_session(self, request: web.Request) -> web.Response:
        """Python's clients send the state as the body; Java's wrap it."""
        body = await self._read_object(request)
        is_wrapped = body.keys() == {"state"} and isinstance(body["state"], dict)
        state = body["state"] if is_wrapped else body
        return await self._create(request, request.match_info["session"], state)

    async def _get_session(self, request: web.Request) -> web.Response:
        user_id, name = self._user(request), request.match_info["session"]
        await self._host.recall(user_id, _valid_id("session_id", name), anew=True)
        session = await self._existing(user_id, name)
        return json_reply(self._shown(session, events=session.events))

    async def _delete_session(self, request: web.Request) -> web.Response:
        session_id = _valid_id("session_id", request.match_info["session"])
        await self._host.delete(self._user(request), session_id)
        return json_reply(None)

    async def _create(self, request: web.Request, name: str, state: dict[str, Any]) -> web.Response:
        user_id, session_id = self._user(request), _valid_id("session_id", name)
        await self._host.recall(user_id, session_id)
        if self._host.sessions.get(user_id, session_id):
            raise RefusalError(409, f"the session {session_id} exists already", "SessionExists")
        session = await self._host.create_session(user_id, session_id, self._valid_state(state))
        return json_reply(self._shown(session, events=[]))

    async def _read_turn(self, request: web.Request, *, can_stream: bool) -> Turn:
        body = _convert(_camel_keys(await self._read_object(request)), _RunBody)
        self._require_app(body.app_name)
        parts = [_camel_keys(part) for part in body.new_message.parts]
        if not parts:
            raise RefusalError(400, "newMessage has no parts")
        return Turn(
            session=await self._existing(_valid_id("user_id", body.user_id), body.session_id),
            parts=_convert(parts, list[Part]),
            content=_within_depth("newMessage", {"role": "user", "parts": parts}),
            streaming=can_stream and bool(body.streaming),
            state_delta=self._valid_state(body.state_delta or {}),
            invocation_id=body.invocation_id,
        )

    async def _read_object(self, request: web.Request) -> dict[str, Any]:
        """The JSON object in the body; an empty body is an empty object."""
        body, timeout = bytearray(), self._host.limits.caller_timeout
        try:
            async with asyncio.timeout(timeout):
                async for chunk in request.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_BODY_BYTES:
                        raise RefusalError(413, f"the body is over {_MAX_BODY_BYTES} bytes")
            text = body.removeprefix(codecs.BOM_UTF8).strip() or b"{}"
            return msgspec.json.decode(text, type=dict[str, Any] | None) or {}
        except TimeoutError:
            raise RefusalError(408, f"the body did not arrive within {timeout:g} s") from None
        except RecursionError:
            message = f"the body is nested more than {MAX_DEPTH} levels deep"
            raise RefusalError(400, message) from None
        except (ValueError, msgspec.MsgspecError) as error:
            raise RefusalError(400, f"the body must be a JSON object in UTF-8: {error}") from None
        except (web.RequestPayloadError, ConnectionError):
            raise RefusalError(400, "the body could not be read") from None

    def _valid_state(self, state: dict[str, Any]) -> dict[str, Any]:
        if not self._host.sessions.has_room_for(_within_depth("state", state)):
            raise RefusalError(413, "the state under app: keys would outgrow its share of memory")
        return state

    def _user(self, request: web.Request) -> str:
        self._require_app(request.match_info["app"])
        return _valid_id("user_id", request.match_info["user"])

    def _require_app(self, name: str) -> None:
        if name != self._app:
            raise RefusalError(404, f"the only app here is {self._app}")

    async def _existing(self, user_id: str, name: str) -> HostedSession:
        session_id = _valid_id("session_id", name)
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


async def _health(status: str, request: web.Request) -> web.Response:
    return json_reply({"status": status})


def _bare_answer(transcript: Transcript) -> str:
    """A string has no finish reason, so one that is not whole would pass for an answer."""
    if transcript.failure:
        raise RuntimeError(transcript.failure)
    if notice := _pause_notice(transcript):
        return notice
    if not is_finished(transcript.finish_reason):
        raise RefusalError(500, f"the agent gave no whole answer ({transcript.finish_reason})")
    return transcript.text


def _pause_notice(transcript: Transcript) -> str | None:
    if not transcript.calls.asked:
        return None
    names = ", ".join(dict.fromkeys(each.call.name for each in transcript.calls.asked))
    execution_id = transcript.last_event.invocation_id
    return (
        f"Execution {execution_id} is paused until a person confirms {names}. "
        "/invoke cannot take that answer."
    )


def _convert(value: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise RefusalError(400, f"the body is not valid: {error}") from None


def _camel_keys(value: Any) -> Any:
    """ADK's Python server takes snake_case too. Only the top level is renamed."""
    if not isinstance(value, dict):
        return value
    return {re.sub(r"_([a-z])", lambda m: m[1].upper(), key): item for key, item in value.items()}


def _valid_id(name: str, value: object) -> str:
    try:
        return checked_id(name, value)
    except DefinitionError as error:
        raise RefusalError(400, str(error)) from None


def _within_depth(name: str, value: dict[str, Any]) -> dict[str, Any]:
    try:
        return json_object(name, value)
    except DefinitionError as error:
        raise RefusalError(400, str(error)) from None


def _id_header(request: web.Request, name: str) -> str | None:
    """A gateway may have checked one of two values, so a repeated header is refused."""
    values = request.headers.getall(name, [])
    if len(values) > 1:
        raise RefusalError(400, f"the header {name} was sent more than once")
    return _valid_id(name, values[0]) if values else None
