"""A model that does as a test tells it."""

import json
import uuid
from collections.abc import Iterable
from functools import partial
from typing import Self

import anyio
import msgspec
from aiohttp import web

from agentkit_client.errors import DefinitionError, RuntimeClosedError
from agentkit_client.models._providers import PROVIDERS, split
from agentkit_client.models._wire import THREAD_HEADER
from agentkit_client.testing import _loopback
from agentkit_client.testing._formats import FORMATS, Format, Json, Piece
from agentkit_client.testing._model_request import ModelRequest, RequestBuilder
from agentkit_client.testing._script import Fail, Reply, Script, Step, Turn

_encode = json.JSONEncoder(separators=(",", ":")).encode  # it can write a lone surrogate


class ScriptedModel:
    """An endpoint that plays scripts and records what it is sent.

    It speaks OpenAI Responses, OpenAI chat completions and Anthropic Messages, whole or streamed.
    A step is `say(...)`, `call(...)`, a list of calls, `reply(...)`, `fail(...)`, or a function,
    plain or async, from a `ModelRequest` to a step. Each run keeps its own place, and stays on
    the last step once it gets there. A turn costs 10 + 5 tokens, unless `reply` says otherwise.
    Like a real provider, it gives 400 for a call with no result, or whose thinking was lost.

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
        self._prompts: dict[str, str] = {}  # by thread
        self._thoughtful_calls: set[tuple[str, str]] = set()
        self._port = port
        self._runner: web.AppRunner | None = None
        self._users = 0

    @property
    def url(self) -> str:
        """The base URL for an OpenAI client, ending in `/v1`."""
        if self._runner is None:
            raise RuntimeClosedError("the scripted model is not open: use it inside `async with`")
        return f"http://{_loopback.HOST}:{self._runner.addresses[0][1]}/v1"

    @property
    def secrets(self) -> dict[str, str]:
        """The key and the address of every provider, which send its models here."""
        rows = PROVIDERS.values()
        return {row.key: "scripted" for row in rows} | {row.address: self.url for row in rows}

    def add(self, script: Iterable[Step], *, provider: str = "openai") -> str:
        """Add a script, and return the `model` that gives it to an agent.

        The provider decides the format of the requests: Responses for `openai`, Messages for
        `anthropic`, and chat completions for `grok` and most others.
        """
        if provider not in PROVIDERS:
            raise DefinitionError(f"provider is one of {', '.join(PROVIDERS)}, not {provider!r}")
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
            for path, spoken in FORMATS.items():
                app.router.add_post(f"/{{prefix:.*}}{path}", partial(self._answer, spoken))
            self._runner = await _loopback.listen(app, self._port)
        self._users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        if not self._users and self._runner is not None:
            runner, self._runner = self._runner, None
            with anyio.CancelScope(shield=True):
                await runner.cleanup()

    async def _play(self, request: ModelRequest, thread: str = "") -> Turn:
        script = self._scripts.get(_without_provider(request.model), self._default)
        if not script:
            return Fail(f"there is no script for the model {request.model!r}", 404)
        self.requests.append(request)
        try:
            return await script.play(request, thread)
        except Exception as error:  # shows as the run's reason, where the test will look
            return Fail(f"a step of the script raised {error!r}", 400)

    async def _answer(self, spoken: Format, http: web.Request) -> web.StreamResponse:
        thread = http.headers.get(THREAD_HEADER, "")
        prompt = self._prompts.get(thread)
        builder = RequestBuilder(prompt, is_first=bool(thread) and prompt is None)
        request = spoken.read(msgspec.json.decode(await http.read()), builder)
        if thread:
            self._prompts.setdefault(thread, request.prompt)
        faults = builder.faults + [
            f"the call {each.id!r} came back without its thinking"
            for each in request.calls
            if (thread + request.model, each.id) in self._thoughtful_calls and not each.thinking
        ]
        turn = Fail("; ".join(faults), 400) if faults else await self._play(request, thread)
        if isinstance(turn, Fail):
            wait = {} if turn.retry_after is None else {"Retry-After": f"{turn.retry_after:g}"}
            error = {"error": {"message": turn.message}}
            return web.json_response(error, status=turn.status, headers=wait)
        mark = self._thoughtful_calls.add if turn.thinking else self._thoughtful_calls.discard
        for each in turn.calls:
            mark((thread + request.model, each.id))
        send = _stream if request.body.get("stream") else _send_whole
        return await send(http, spoken, request.model, turn)


async def _send_whole(http: web.Request, spoken: Format, model: str, reply: Reply) -> web.Response:
    if reply.pace or reply.hang_up_after is not None:
        pieces = sum(isinstance(each, Piece) for each in spoken.frames(model, reply))
        for number in range(pieces)[: reply.hang_up_after]:
            await _wait_for_piece(reply, number)
    if reply.hang_up_after is not None:
        _hang_up(http)
    return web.json_response(spoken.whole(model, reply))


async def _stream(
    http: web.Request, spoken: Format, model: str, reply: Reply
) -> web.StreamResponse:
    frames = list(spoken.frames(model, reply))
    if not reply.pace and reply.hang_up_after is None:
        body = b"".join([*map(_event, frames), spoken.last_line])
        return web.Response(body=body, content_type="text/event-stream")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http)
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
    return f"{name}data: {_encode(frame)}\n\n".encode()


def _without_provider(model: str) -> str:
    provider, name = split(model)
    return name if provider in PROVIDERS and name else model


async def play(model: ScriptedModel, request: ModelRequest) -> Turn:
    """For the stub, which asks without HTTP."""
    return await model._play(request)


def as_model(given: ScriptedModel | Iterable[Step]) -> ScriptedModel:
    return given if isinstance(given, ScriptedModel) else ScriptedModel(given)
