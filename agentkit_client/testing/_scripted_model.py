"""A model that does as a test tells it."""

import uuid
from collections.abc import Iterable
from functools import partial
from typing import Literal, Self

import anyio
import msgspec
from aiohttp import web

from agentkit_client.errors import DefinitionError, RuntimeClosedError
from agentkit_client.testing import _anthropic, _loopback, _openai
from agentkit_client.testing._formats import Format, Json, Piece
from agentkit_client.testing._model_request import ModelRequest
from agentkit_client.testing._script import Delegate, Fail, Reply, Script, Step, Turn, as_reply

_PROVIDERS = ("openai", "anthropic", "grok")
_ROUTES = {
    "/v1/responses": _openai.RESPONSES,
    "/v1/chat/completions": _openai.CHAT_COMPLETIONS,
    "/v1/messages": _anthropic.MESSAGES,
}


class ScriptedModel:
    """An endpoint that plays scripts and records what it is sent.

    It speaks OpenAI Responses, OpenAI chat completions and Anthropic Messages, whole or streamed.
    A step is `say(...)`, `call(...)`, a list of calls, `reply(...)`, `fail(...)`, or a function,
    plain or async, from a `ModelRequest` to a step. Each conversation that calls tools keeps its
    own place, and stays on the last step once it gets there. A turn costs 10 + 5 tokens, unless
    `reply` says otherwise.

    Args:
        script: Played for any model name that `add` did not give out.
        port: On 127.0.0.1; a free one by default.

    Attributes:
        requests: Everything received, in order.
    """

    def __init__(self, script: Iterable[Step] = (), *, port: int = 0) -> None:
        self.requests: list[ModelRequest] = []
        self._default = Script(script)
        self._scripts: dict[str, Script] = {}
        self._port = port
        self._runner: web.AppRunner | None = None
        self._users = 0

    @property
    def url(self) -> str:
        """The base URL for an OpenAI client, ending in `/v1`."""
        if self._runner is None:
            raise RuntimeClosedError("the scripted model is not open: use it inside `async with`")
        return f"http://{_loopback.HOST}:{self._runner.addresses[0][1]}/v1"

    def add(
        self, script: Iterable[Step], *, provider: Literal["openai", "anthropic", "grok"] = "openai"
    ) -> str:
        """Add a script, and return the `model` that gives it to an agent.

        The provider decides the format in which Conductor asks: Responses for `openai`, Messages
        for `anthropic`, and chat completions for `grok`.
        """
        if provider not in _PROVIDERS:
            raise DefinitionError(f"provider is one of {', '.join(_PROVIDERS)}, not {provider!r}")
        name = f"scripted-{uuid.uuid4().hex[:12]}"
        self._scripts[name] = Script(script)
        return f"{provider}/{name}"

    def requests_to(self, model: str) -> list[ModelRequest]:
        """What one model was sent, in order."""
        name = _without_provider(model)
        return [request for request in self.requests if request.model == name]

    async def __aenter__(self) -> Self:
        if not self._users:  # a test and its server may both enter
            app = web.Application(client_max_size=2**30)
            for path, spoken in _ROUTES.items():
                app.router.add_post(path, partial(self._answer, spoken))
            self._runner = await _loopback.listen(app, self._port)
        self._users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        if not self._users and self._runner is not None:
            runner, self._runner = self._runner, None
            with anyio.CancelScope(shield=True):
                await runner.cleanup()

    def _script_for(self, model: str) -> Script:
        return self._scripts.get(_without_provider(model), self._default)

    async def _play(self, request: ModelRequest) -> Turn:
        script = self._script_for(request.model)
        if not script:
            return Fail(f"there is no script for the model {request.model!r}", 404)
        self.requests.append(request)
        try:
            return await script.play(request)
        except Exception as error:  # shows as the run's reason, where the test will look
            return Fail(f"a step of the script raised {error!r}", 400)

    async def _answer(self, spoken: Format, http: web.Request) -> web.StreamResponse:
        request = spoken.read(msgspec.json.decode(await http.read()))
        turn = await self._play(request)
        if isinstance(turn, list) and isinstance(turn[0], Delegate):
            turn = Fail("delegate() is for StubServer; on a real one the strategy decides", 400)
        if isinstance(turn, Fail):
            return web.json_response({"error": {"message": turn.message}}, status=turn.status)
        reply = as_reply(turn)
        if request.body.get("stream"):
            return await _stream(http, spoken, request.model, reply)
        if reply.pace or reply.hang_up_after is not None:
            pieces = sum(isinstance(each, Piece) for each in spoken.frames(request.model, reply))
            for number in range(pieces)[: reply.hang_up_after]:
                await _wait_for_piece(reply, number)
        if reply.hang_up_after is not None:
            _hang_up(http)
        return web.json_response(spoken.whole(request.model, reply))


async def _stream(
    http: web.Request, spoken: Format, model: str, reply: Reply
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http)
    frames = list(spoken.frames(model, reply))
    if reply.hang_up_after is not None:
        pieces = [index for index, frame in enumerate(frames) if isinstance(frame, Piece)]
        del frames[max(pieces[: reply.hang_up_after], default=0) + 1 :]
    number = 0
    for frame in frames:
        if isinstance(frame, Piece):
            await _wait_for_piece(reply, number)
            number += 1
        await response.write(_event(frame))
    if reply.hang_up_after is None:
        await response.write_eof(spoken.last_line)
    else:
        _hang_up(http)
    return response


async def _wait_for_piece(reply: Reply, number: int) -> None:
    if callable(reply.pace):
        await reply.pace(number)
    elif reply.pace:
        await anyio.sleep(reply.pace)


def _hang_up(http: web.Request) -> None:
    if http.transport is not None:
        http.transport.close()


def _event(frame: Json) -> bytes:
    name = f"event: {frame['type']}\n" if "type" in frame else ""
    return b"%sdata: %s\n\n" % (name.encode(), msgspec.json.encode(frame))


def _without_provider(model: str) -> str:
    provider, _, name = model.partition("/")
    return name if provider in _PROVIDERS and name else model


async def play(model: ScriptedModel, request: ModelRequest) -> Turn:
    """For the stub, which asks without HTTP."""
    return await model._play(request)


def delegates(model: ScriptedModel, name: str) -> bool:
    """Whether the script of the model `name` chooses a team's members itself."""
    return model._script_for(name).delegates


def as_model(given: ScriptedModel | Iterable[Step]) -> ScriptedModel:
    return given if isinstance(given, ScriptedModel) else ScriptedModel(given)
