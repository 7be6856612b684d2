"""The routes that every mode has: health, and `/invoke`."""

from functools import partial
from typing import Literal, TypeAlias

import msgspec
from aiohttp import web

from agentkit_client.agentkit._adk_wire import Part
from agentkit_client.agentkit._host import inputs
from agentkit_client.agentkit._host.agents.base import Author, Turn
from agentkit_client.agentkit._host.host import Heard, Host
from agentkit_client.agentkit._host.refusals import RefusalError
from agentkit_client.agentkit._host.replies import Collector, Streamer, json_reply
from agentkit_client.agentkit._ids import DEFAULT_USER

Mode: TypeAlias = Literal["basic", "stream", "server"]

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
        prompt = inputs.convert(await inputs.read_object(request), _Body).prompt
        if not prompt.strip():
            raise RefusalError(400, "the prompt is blank")
        if self._mode != "server":
            self._host.require_room(user_id, session_id)
        turn = Turn(
            session=self._host.session_for(user_id, session_id),
            parts=[Part(text=prompt)],
            content={"role": "user", "parts": [{"text": prompt}]},
            streaming=self._mode != "basic",
        )
        if turn.streaming:
            streamer = Streamer(request)
            return await streamer.reply(self._stream(turn, streamer))
        heard = await self._host.play(turn, Collector(request))
        if heard.failure:
            raise RuntimeError(heard.failure)
        return json_reply(_pause_notice(heard) or heard.text)

    async def _stream(self, turn: Turn, streamer: Streamer) -> None:
        heard = await self._host.play(turn, streamer)
        if notice := _pause_notice(heard):
            author = Author(self._host.agent.name, heard.last.invocation_id)
            await streamer.send(author.event(Part(text=notice)))


async def _health(status: str, request: web.Request) -> web.Response:
    return json_reply({"status": status})


def _pause_notice(heard: Heard) -> str | None:
    if not heard.calls.asked:
        return None
    names = ", ".join(dict.fromkeys(each.call.name for each in heard.calls.asked))
    return (
        f"Execution {heard.last.invocation_id} is paused until a person confirms {names}. "
        "/invoke cannot take that answer."
    )
