import contextlib
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client.testing import call, say
from tests.support.tools import approve


@contextlib.asynccontextmanager
async def _service():
    """It keeps its `.requests`. `.replies` has, by path, the arguments of a `web.Response`."""
    requests, replies = [], {}

    async def handle(request):
        line, body = f"{request.method} {request.raw_path}", await request.text()
        requests.append(SimpleNamespace(line=line, headers=request.headers, body=body))
        shipped = {"text": '{"state": "shipped"}', "content_type": "application/json"}
        return web.Response(**replies.get(request.path, shipped))

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with TestServer(app) as server:
        yield SimpleNamespace(url=str(server.make_url("")), requests=requests, replies=replies)


@pytest.fixture
async def service():
    async with _service() as service:
        yield service


@pytest.fixture
async def elsewhere():
    async with _service() as service:
        yield service


@pytest.fixture
def use(runtime, make_agent):
    """Has a model make one call, approves it if need be, and gives its `ToolCall`."""

    async def use(tools, name, /, **arguments):
        agent = make_agent(call(name, **arguments), say("Done"), tools=tools)
        (made,) = (await runtime.run(agent, "go", on_pause=approve)).tool_calls
        return made

    return use


@pytest.fixture
def offered(runtime, make_agent, sent):
    """The tools that a model is told of, by name."""

    async def offered(tools):
        agent = make_agent(say("Done"), tools=tools)
        await runtime.run(agent, "go")
        return sent(agent)[0].tools

    return offered
