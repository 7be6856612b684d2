import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from mcp.server import MCPServer

from agentkit_client import RegexGuardrail, Secret, Status, mcp_tools
from agentkit_client.testing import call, say
from tests.support.asgi import served
from tests.support.tools import approve, recorder


@pytest.fixture(params=[False, True], ids=["worker", "on_server"])
def on_server(request, server):
    if request.param and server.url.startswith("sqlite"):
        pytest.skip("a file has no loop of its own")
    return request.param


@pytest.fixture
async def weather():
    """An MCP server with one tool. It keeps the `.cities` asked about and the `.keys` sent."""
    seen = SimpleNamespace(cities=[], keys=set())
    tools = MCPServer("weather")

    @tools.tool()
    def forecast(city: str) -> str:
        """The weather in a city."""
        seen.cities.append(city)
        return f"Sunny in {city}"

    inner = tools.streamable_http_app(json_response=True, stateless_http=True)
    async with served(inner, seen.keys) as origin:
        seen.url = f"{origin}/mcp"
        yield seen


async def test_mcp_tools_work_beside_a_function_that_needs_approval(
    runtime, make_agent, sent, weather, on_server
):
    refund, calls = recorder(approval_required=True)
    tools = [mcp_tools(weather.url, headers={"X-Key": Secret("TEST_TOKEN")}), refund]
    steps = call("forecast", city="Oslo"), call("refund", order_id="1"), say("Done")
    agent = make_agent(*steps, tools=tools, on_server=on_server)
    result = await runtime.run(agent, "go", on_pause=approve)

    assert (weather.cities, weather.keys, calls) == (["Oslo"], {b"s3cret-token"}, ["1"])
    assert sent(agent)[0].tools.keys() == {"forecast", "refund"}
    assert "Sunny in Oslo" in sent(agent)[1].tool_results[0]
    assert [(each.name, each.args) for each in result.tool_calls] == [
        ("forecast", {"city": "Oslo"}),
        ("refund", {"order_id": "1"}),
    ]


async def test_a_refused_mcp_call_is_never_sent(runtime, make_agent, weather, on_server):
    tools = mcp_tools(weather.url, guardrails=RegexGuardrail("Atlantis"))
    agent = make_agent(
        call("forecast", city="Oslo"),
        call("forecast", city="Atlantis"),
        tools=tools,
        on_server=on_server,
    )
    result = await runtime.run(agent, "go", check=False)
    assert (result.status, weather.cities) == (Status.FAILED, ["Oslo"])


@pytest.fixture
async def forgetful():
    """A server of the protocol's versions that have sessions. It knows only its `.sessions`."""
    state = SimpleNamespace(sessions=set(), opened=0, calls=0, keeps_sessions=True)

    async def handle(request):
        message, headers = await request.json(), {}
        if message["method"] == "initialize":
            state.opened += 1
            state.sessions.add(headers.setdefault("Mcp-Session-Id", str(state.opened)))
            result = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "forgetful", "version": "1"},
            }
        elif (session := request.headers.get("Mcp-Session-Id")) not in state.sessions:
            return web.Response(status=404 if session else 403)
        elif message["method"] == "tools/list":
            result = {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}
        elif message["method"] != "tools/call":
            return web.Response(status=202)
        elif not state.keeps_sessions:
            return web.Response(status=404)
        else:
            state.calls += 1
            result = {"content": [{"type": "text", "text": f"in session {session}"}]}
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return web.json_response(reply, headers=headers)

    app = web.Application()
    app.router.add_post("/mcp", handle)
    async with TestServer(app) as server:
        state.url = str(server.make_url("/mcp"))
        yield state


@pytest.mark.file_only
async def test_an_expired_session_is_replaced_and_each_call_acts_once(use, forgetful):
    tools = mcp_tools(forgetful.url)
    assert (await use(tools, "count")).result == "in session 1"
    forgetful.sessions.clear()
    made = await asyncio.gather(*(use(tools, "count") for _ in range(3)))
    assert ([each.result for each in made], forgetful.calls) == (["in session 2"] * 3, 4)

    forgetful.keeps_sessions = False
    assert ("Session terminated" in (await use(tools, "count")).error, forgetful.opened) == (
        True,
        3,
    )


@pytest.mark.file_only
async def test_its_tools_take_the_options_of_a_function(runtime, make_agent, weather):
    tools = mcp_tools(weather.url, prefix="my_", approval_required=lambda city: city == "Rome")
    steps = [call("my_forecast", city=city) for city in ("Oslo", "Rome")]
    handle = await runtime.start(make_agent(*steps, say("Done"), tools=tools), "go")
    (waiting,) = (await handle.wait_until_waiting()).tool_calls
    assert (waiting.args, weather.cities) == ({"city": "Rome"}, ["Oslo"])
    await handle.approve()
    assert (await handle.wait_for_result()).tool_calls[1].result == "Sunny in Rome"
