import contextlib

import aiohttp
import pytest
from aiohttp import web

from agentkit_client import HttpOptions
from agentkit_client.agentkit import AgentKitRuntime, create_app


@pytest.fixture(autouse=True)
def _no_runtime_from_outside(monkeypatch):
    for name in ("AGENTKIT_URL", "AGENTKIT_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def exits():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def http():
    """A plain client. It closes the replies that a test leaves unread."""
    replies = []

    async def keep(request, handler):
        replies.append(reply := await handler(request))
        return reply

    async with aiohttp.ClientSession(middlewares=[keep]) as session:
        yield session
        for reply in replies:
            reply.close()


@pytest.fixture
def listen(exits):
    """Serves an application as `web.run_app` would, which does not cancel on a disconnect."""

    async def start(app, **options):
        runner = web.AppRunner(app, **{"shutdown_timeout": 0.1, **options})
        await runner.setup()
        exits.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    return start


@pytest.fixture
def host(listen):
    return lambda *args, **options: listen(create_app(*args, **options))


@pytest.fixture
def connect(exits):
    def open_client(url, *, retries=3, **options):
        client = AgentKitRuntime(url, **{"http": HttpOptions(retries=retries), **options})
        return exits.enter_async_context(client)

    return open_client


@pytest.fixture
def canned(listen):
    """A server that gives `replies` in turn, and the list of what it is sent."""

    async def start(*replies):
        seen, waiting = [], list(replies)

        async def reply(request):
            seen.append((request, await request.read()))
            return await (waiting.pop(0) if len(waiting) > 1 else waiting[0])(request, None)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", reply)
        return await listen(app, handler_cancellation=True), seen

    return start


@pytest.fixture
def serve(runtime, server, monkeypatch, listen):
    """Hosts an `Agent` on a runtime of its own, so `runtime` is an onlooker with no tools."""
    monkeypatch.setenv("CONDUCTOR_SERVER_URL", server.url)
    return lambda agent, mode="server", **options: listen(create_app(agent, mode, **options))
