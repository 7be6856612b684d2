import contextlib
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import Agent


@pytest.fixture
async def provider():
    """Starts one that gives `replies` in turn: each a list of events, or a whole response."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(*replies):
            waiting, bodies = list(replies), []

            async def answer(request):
                bodies.append(await request.json())
                reply = waiting.pop(0) if waiting[1:] else waiting[0]
                if callable(reply):
                    return reply(request)
                lines = (each if isinstance(each, str) else json.dumps(each) for each in reply)
                body = "".join(f"data: {line}\n\n" for line in lines)
                return web.Response(text=body, content_type="text/event-stream")

            app = web.Application()
            app.router.add_post("/{path:.*}", answer)
            server = await stack.enter_async_context(TestServer(app))
            return SimpleNamespace(url=str(server.make_url("/v1")), bodies=bodies)

        yield start


@pytest.fixture
def run(runtime):
    """One run of an agent with that model, however it ends."""

    def run(model, **fields):
        return runtime.run(Agent(name="asker", model=model, **fields), "go", check=False)

    return run
