"""The stub as a test sees it."""

import asyncio
import contextlib
import inspect
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Self

import anyio
import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from agentkit_client.errors import DefinitionError, RuntimeClosedError
from agentkit_client.testing import _loopback
from agentkit_client.testing._script import Step
from agentkit_client.testing._scripted_model import ScriptedModel, as_model
from agentkit_client.testing._stub.engine import Engine
from agentkit_client.testing._stub.routes import Asked, agents, conductor
from agentkit_client.testing._stub.state import Refusal
from agentkit_client.testing.faults import Fault

_ROUTES = agents.routes | conductor.routes  # under the names that `inject` and `hits` know


@dataclass
class _Injected:
    route: str
    fault: Fault
    left: float
    rate: float


class StubServer:
    """Conductor's agent API on 127.0.0.1, ready in a millisecond. Use it in `async with`.

    It stores runs as the real server does, so the real engine runs on it, with a scripted model for
    every `provider/name`. Of the server's own loop, it has a lone agent with function tools.

    Args:
        model: A script, or a `ScriptedModel` that holds several.
        port: A free one by default.
        secrets: What tools that ask for `credentials` are given.

    Attributes:
        model: The scripted model, with the `requests` that it was sent.
        hits: How many requests each route has had, by the names that `inject` takes.
    """

    def __init__(
        self,
        model: ScriptedModel | Iterable[Step] = (),
        *,
        port: int = 0,
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        self.model = as_model(model)
        self.hits: Counter[str] = Counter()
        self._port = port
        self._resources = contextlib.AsyncExitStack()
        self._engine = Engine(self.model)
        self._secrets = dict(secrets or {})
        self._injected: list[_Injected] = []
        self._runner: web.AppRunner | None = None
        self._waiters: list[Future[None]] = []

    @property
    def url(self) -> str:
        """The address to give to `AgentRuntime`."""
        if self._runner is None:
            raise RuntimeClosedError("the stub server is not open: use it inside `async with`")
        return f"http://{_loopback.HOST}:{self._runner.addresses[0][1]}/api"

    @property
    def open_streams(self) -> int:
        """How many event streams are connected."""
        return self._engine.open_streams

    def inject(self, route: str, fault: Fault, *, times: int | None = 1, rate: float = 1.0) -> None:
        """Let `fault` handle requests to a route. Of several that apply, the first one does.

        Args:
            route: `start`, `stream`, `status`, `execution`, `respond`, `poll`, `update` or
                another route's name; `*` is all of them.
            fault: One from `agentkit_client.testing.faults`, or any aiohttp middleware.
            times: How often; `None` is for ever.
            rate: The share of requests that it applies to, chosen with `random`.
        """
        if route != "*" and route not in _ROUTES:
            raise DefinitionError(f"the stub has no route {route!r}, only {', '.join(_ROUTES)}")
        self._injected.append(_Injected(route, fault, math.inf if times is None else times, rate))

    def heal(self) -> None:
        """Remove all injected faults."""
        self._injected.clear()

    async def run_schedule(self, name: str) -> str | None:
        """Do what the server does when a schedule is due: the run's id, or `None` if it is paused.

        A test need not wait for the time. When that comes, a worker starts its run as usual.
        """
        # The caller's loop may be on another thread.
        firing = asyncio.run_coroutine_threadsafe(conductor.fire(self._engine, name), self._loop)
        try:
            return await asyncio.wrap_future(firing)
        except Refusal as refusal:
            raise DefinitionError(str(refusal)) from None

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until `condition` holds; it is tried whenever a request begins or ends."""
        while True:
            traffic: Future[None] = Future()  # the caller's loop may be on another thread
            self._waiters.append(traffic)
            if condition():
                return
            await asyncio.wrap_future(traffic)

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        app = web.Application(client_max_size=2**30)
        for name, (method, path, _) in _ROUTES.items():
            app.router.add_route(method, f"/api{path}", partial(self._handle, name))
        async with contextlib.AsyncExitStack() as resources:
            await resources.enter_async_context(self.model)
            self._engine.secrets = self.model.secrets | self._secrets
            resources.push_async_callback(self._engine.close)
            self._runner = await _loopback.listen(app, self._port)
            resources.push_async_callback(self._runner.cleanup)
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._runner = None
        with anyio.CancelScope(shield=True):
            await self._resources.aclose()

    async def _handle(self, route: str, request: web.Request) -> web.StreamResponse:
        self.hits[route] += 1
        self._note_traffic()
        answer: Handler = partial(self._answer, route)
        try:
            for each in self._injected:
                if each.left and each.route in (route, "*") and random.random() < each.rate:
                    each.left -= 1
                    return await each.fault(request, answer)
            return await answer(request)
        except ConnectionError:  # the client has gone
            return web.Response()
        finally:
            self._note_traffic()

    async def _answer(self, route: str, request: web.Request) -> web.StreamResponse:
        status = 200
        try:
            *_, function = _ROUTES[route]
            reply = function(Asked(self._engine, request, await request.read()))
            if inspect.isawaitable(reply):
                reply = await reply
        except Refusal as refusal:
            status, reply = refusal.status, {"status": refusal.status, "message": str(refusal)}
        if isinstance(reply, web.StreamResponse):
            return reply
        if isinstance(reply, str):
            return web.Response(text=reply)
        body = b"" if reply is None else msgspec.json.encode(reply)
        return web.Response(status=status, body=body, content_type="application/json")

    def _note_traffic(self) -> None:
        while self._waiters:
            if (waiter := self._waiters.pop()).set_running_or_notify_cancel():
                waiter.set_result(None)
