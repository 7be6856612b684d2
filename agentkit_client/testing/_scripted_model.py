"""A model that does as a test tells it."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Self

import anyio
import msgspec
from aiohttp import web

from agentkit_client.errors import RuntimeClosedError
from agentkit_client.testing import _loopback, _openai
from agentkit_client.testing._script import Delegate, Fail, ModelRequest, Say, Script, Step, Turn

_PROVIDER = "openai/"


class ScriptedModel:
    """An OpenAI-compatible endpoint that plays scripts and records what it is sent.

    A step is `say(...)`, `call(...)`, a list of calls, `fail(...)`, or a function, plain or
    async, from a `ModelRequest` to a step. Each conversation that calls tools keeps its own
    place, and stays on the last step once it gets there. Every turn costs 10 + 5 tokens.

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

    def add(self, script: Iterable[Step]) -> str:
        """Add a script, and return the `model` that gives it to an agent."""
        name = f"scripted-{uuid.uuid4().hex[:12]}"
        self._scripts[name] = Script(script)
        return _PROVIDER + name

    def requests_to(self, model: str) -> list[ModelRequest]:
        """What one model was sent, in order."""
        name = model.removeprefix(_PROVIDER)
        return [request for request in self.requests if request.model == name]

    async def __aenter__(self) -> Self:
        if not self._users:  # a test and its server may both enter
            app = web.Application(client_max_size=2**30)
            routes = {
                "/v1/responses": (_openai.response, _openai.response_events),
                "/v1/chat/completions": (_openai.completion, _openai.completion_chunks),
            }
            for path, formats in routes.items():
                app.router.add_post(path, partial(self._reply, *formats))
            self._runner = await _loopback.listen(app, self._port)
        self._users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        if not self._users and self._runner is not None:
            runner, self._runner = self._runner, None
            with anyio.CancelScope(shield=True):
                await runner.cleanup()

    async def _play(self, request: ModelRequest) -> Turn:
        script = self._scripts.get(request.model.removeprefix(_PROVIDER), self._default)
        if not script:
            return Fail(f"there is no script for the model {request.model!r}", 404)
        self.requests.append(request)
        try:
            return await script.play(request)
        except Exception as error:  # shows as the run's reason, where the test will look
            return Fail(f"a step of the script raised {error!r}", 400)

    async def _reply(
        self,
        whole: Callable[[str, _openai.Answer], _openai.Json],
        in_pieces: Callable[[str, _openai.Answer], Iterator[_openai.Json]],
        http: web.Request,
    ) -> web.Response:
        request = _openai.read_request(msgspec.json.decode(await http.read()))
        turn = await self._play(request)
        if not isinstance(turn, Say | Fail) and isinstance(turn[0], Delegate):
            turn = Fail("delegate() is for StubServer; on a real one the strategy decides", 400)
        if isinstance(turn, Fail):
            return web.json_response({"error": {"message": turn.message}}, status=turn.status)
        if not request.body.get("stream"):
            return web.json_response(whole(request.model, turn))
        events = [*map(msgspec.json.encode, in_pieces(request.model, turn)), b"[DONE]"]
        body = b"".join(b"data: %s\n\n" % event for event in events)
        return web.Response(body=body, content_type="text/event-stream")


def as_model(given: ScriptedModel | Iterable[Step]) -> ScriptedModel:
    return given if isinstance(given, ScriptedModel) else ScriptedModel(given)
