import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import (
    Agent,
    AgentAPIError,
    AgentConnectionError,
    AgentNotFoundError,
    AgentRuntime,
    DefinitionError,
    RuntimeClosedError,
    tool,
)
from agentkit_client.testing import say
from tests.support.tools import collect

AGENT = Agent(name="helper", model="openai/any")


async def test_an_unreachable_server():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*closed.getsockname())
        async with AgentRuntime(address) as runtime:
            with pytest.raises(AgentConnectionError, match=address) as raised:
                await runtime.run(AGENT, "go")
    assert not raised.value.maybe_applied


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, "<html>Welcome</html>"), (200, "{}"), (200, "[]"), (200, ""), (404, "Not Found")],
)
async def test_a_server_that_is_not_conductor(status, body):
    async def page(request):
        return web.Response(status=status, text=body)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", page)
    async with TestServer(app) as site, AgentRuntime(str(site.make_url("/"))) as runtime:
        with pytest.raises(AgentAPIError, match=r"agent server|Conductor"):
            await runtime.run(AGENT, "go")


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:port"])
def test_a_malformed_url(url):
    with pytest.raises(DefinitionError, match="URL"):
        AgentRuntime(url)


@pytest.mark.parametrize("unknown", ["no-such-run", "list?x=1#y", "a b"])
async def test_an_unknown_id(runtime, unknown):
    with pytest.raises(AgentNotFoundError, match=r"No such workflow|there is no run"):
        await runtime.attach(unknown)


@pytest.mark.parametrize("prompt", ["", " \n", None])
async def test_a_blank_prompt(runtime, make_agent, prompt):
    agent = make_agent(say("ok"))
    with pytest.raises(DefinitionError, match="prompt"):
        await runtime.run(agent, prompt)
    assert await collect(runtime.runs(agent=agent.name)) == []


def test_a_model_without_a_provider():
    with pytest.raises(DefinitionError, match="provider/model"):
        Agent(name="helper", model="gpt-4o")


def takes_varargs(*orders: str): ...
def takes_a_socket(connection: socket.socket): ...
def takes_an_unknown_type(order: "Order"): ...  # noqa: F821
def yields():
    yield 1


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (takes_varargs, "orders"),
        (takes_a_socket, "connection"),
        (takes_an_unknown_type, "Order"),
        (yields, "generator"),
        (lambda: 1, "name"),
    ],
)
def test_an_unusable_tool(function, cause):
    with pytest.raises(DefinitionError, match=cause):
        tool(function)


async def test_use_outside_async_with(server, make_agent):
    runtime, agent = AgentRuntime(server.url), make_agent(say("ok"))
    with pytest.raises(RuntimeClosedError, match="async with"):
        await runtime.run(agent, "go")
    async with runtime:
        handle = await runtime.start(agent, "go")
    for late in (runtime.health, handle.wait_for_result, handle.status, handle.approve):
        with pytest.raises(RuntimeClosedError):
            await late()
