"""The routes that every mode has: health, and `/invoke`."""

from functools import partial

import msgspec
from aiohttp import web

from agentkit_client.agentkit._client.transcript import Transcript
from agentkit_client.agentkit._host import inputs
from agentkit_client.agentkit._host.agents.base import EventWriter, Turn
from agentkit_client.agentkit._host.host import Host
from agentkit_client.agentkit._host.replies import (
    CollectedReply,
    RefusalError,
    StreamedReply,
    json_reply,
)
from agentkit_client.agentkit._host.settings import Mode
from agentkit_client.agentkit._protocol import DEFAULT_USER, Part

_HEALTH = {"/ping": "pong!", "/health": "healthy", "/readiness": "ready", "/liveness": "alive"}


class _Body(msgspec.Struct):
    prompt: str


class InvokeRoutes:
    def __init__(self, host: Host, mode: Mode) -> None:
        self._host = host
        self._mode = mode

    def table(self) -> list[web.RouteDef]:
        health = [web.get(path, partial(_health, status)) for path, status in _HEALTH.items()]
        return [*health, web.post("/invoke", self._invoke)]

    async def _invoke(self, request: web.Request) -> web.StreamResponse:
        user_id = inputs.id_header(request, "user_id") or DEFAULT_USER
        session_id = inputs.id_header(request, "session_id")
        body = await inputs.read_object(request, self._host.limits.caller_timeout)
        prompt = inputs.convert(body, _Body).prompt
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
        transcript = await self._host.run_turn(turn, CollectedReply(request))
        if transcript.failure:
            raise RuntimeError(transcript.failure)
        return json_reply(_pause_notice(transcript) or transcript.text)

    async def _stream(self, turn: Turn, reply: StreamedReply) -> None:
        transcript = await self._host.run_turn(turn, reply)
        if notice := _pause_notice(transcript):
            writer = EventWriter(self._host.agent.name, transcript.last_event.invocation_id)
            await reply.send(writer.event(Part(text=notice)))


async def _health(status: str, request: web.Request) -> web.Response:
    return json_reply({"status": status})


def _pause_notice(transcript: Transcript) -> str | None:
    if not transcript.calls.asked:
        return None
    names = ", ".join(dict.fromkeys(each.call.name for each in transcript.calls.asked))
    execution_id = transcript.last_event.invocation_id
    return (
        f"Execution {execution_id} is paused until a person confirms {names}. "
        "/invoke cannot take that answer."
    )
