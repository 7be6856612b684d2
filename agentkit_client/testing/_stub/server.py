"""The stub as a test sees it."""

import asyncio
import contextlib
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
from agentkit_client.testing._stub import routes, scheduler
from agentkit_client.testing._stub.engine import Engine
from agentkit_client.testing._stub.relaying import RelayedModel
from agentkit_client.testing._stub.state import Refusal
from agentkit_client.testing.faults import Fault

ROUTES = routes.ROUTES | scheduler.ROUTES


@dataclass
class _Injected:
    route: str
    fault: Fault
    left: float
    rate: float


class StubServer:
    """Conductor's agent API on 127.0.0.1, ready in a millisecond. Use it in `async with`.

    It runs agents and teams as the real server does, with a scripted model and your own tools,
    guardrails and rules. It refuses what would need an outgoing request, such as an HTTP tool.

    Args:
        model: A script, or a `ScriptedModel` that holds several.
        port: A free one by default.
        secrets: What tools that ask for `credentials` are given.
        padded: Whether records are filled up to about the size of the real server's.
        relay: Start a model relay beside the stub, so that runs can have `delta` events.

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
        padded: bool = True,
        relay: bool = False,
    ) -> None:
        self.model = as_model(model)
        self.hits: Counter[str] = Counter()
        self._port = port
        self._wants_relay = relay
        self._resources = contextlib.AsyncExitStack()
        self._engine = Engine(self.model, dict(secrets or {}))
        self._routes = routes.Routes(self._engine, padded=padded)
        self._scheduler = scheduler.SchedulerRoutes(self._engine)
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
    def relay_url(self) -> str:
        """The address to give to `AgentRuntime(relay=...)`."""
        if self._engine.relay is None:
            raise AttributeError("this StubServer has started no relay: give it relay=True")
        return self._engine.relay.url

    @property
    def open_streams(self) -> int:
        """How many event streams are connected."""
        return self._routes.open_streams

    def inject(self, route: str, fault: Fault, *, times: int | None = 1, rate: float = 1.0) -> None:
        """Let `fault` handle requests to a route. Of several that apply, the first one does.

        Args:
            route: `start`, `stream`, `status`, `execution`, `respond`, `poll`, `update` or
                another route's name; `*` is all of them.
            fault: One from `agentkit_client.testing.faults`, or any aiohttp middleware.
            times: How often; `None` is for ever.
            rate: The share of requests that it applies to, chosen with `random`.
        """
        if route != "*" and route not in ROUTES:
            raise DefinitionError(f"the stub has no route {route!r}, only {', '.join(ROUTES)}")
        self._injected.append(_Injected(route, fault, math.inf if times is None else times, rate))

    def heal(self) -> None:
        """Remove all injected faults."""
        self._injected.clear()

    async def run_schedule(self, name: str) -> str | None:
        """Do what the server does when a schedule is due: the run's id, or `None` if it is paused.

        The stub starts no scheduled run by itself.
        """
        # The caller's loop may be on another thread.
        firing = asyncio.run_coroutine_threadsafe(self._scheduler.fire(name), self._loop)
        try:
            run = await asyncio.wrap_future(firing)
        except Refusal as refusal:
            raise DefinitionError(str(refusal)) from None
        return run.id if run else None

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
        for name, (method, path) in ROUTES.items():
            app.router.add_route(method, f"/api{path}", partial(self._handle, name))
        self._runner = await _loopback.listen(app, self._port)
        if self._wants_relay:
            starting = RelayedModel.started(self.model, self.url)
            self._engine.relay = await self._resources.enter_async_context(starting)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        runner, self._runner = self._runner, None
        with anyio.CancelScope(shield=True):
            if runner is not None:
                await runner.cleanup()
            await self._engine.close()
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
            owner = self._scheduler if route in scheduler.ROUTES else self._routes
            reply = await getattr(owner, route)(request)
        except Refusal as refusal:
            status, reply = refusal.status, {"status": refusal.status, "message": str(refusal)}
        if isinstance(reply, web.StreamResponse):
            return reply
        body = b"" if reply is None else msgspec.json.encode(reply)
        return web.Response(status=status, body=body, content_type="application/json")

    def _note_traffic(self) -> None:
        while self._waiters:
            if (waiter := self._waiters.pop()).set_running_or_notify_cancel():
                waiter.set_result(None)
