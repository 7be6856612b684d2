from types import SimpleNamespace

import pytest
from mcp.server import MCPServer

from agentkit_client import RegexGuardrail, Secret, Status, mcp_tools
from agentkit_client.testing import call, say
from tests.support.asgi import served
from tests.support.tools import approve, recorder

pytestmark = pytest.mark.live_only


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
    runtime, make_agent, sent, weather
):
    refund, calls = recorder(approval_required=True)
    tools = [mcp_tools(weather.url, headers={"X-Key": Secret("TEST_TOKEN")}), refund]
    steps = call("forecast", city="Oslo"), call("refund", order_id="1"), say("Done")
    agent = make_agent(*steps, tools=tools)
    result = await runtime.run(agent, "go", on_pause=approve)

    assert (weather.cities, weather.keys, calls) == (["Oslo"], {b"s3cret-token"}, ["1"])
    assert sent(agent)[0].tools.keys() == {"forecast", "refund"}
    assert "Sunny in Oslo" in sent(agent)[1].tool_results[0]
    assert [(each.name, each.args) for each in result.tool_calls] == [
        ("forecast", {"city": "Oslo"}),
        ("refund", {"order_id": "1"}),
    ]


async def test_a_refused_mcp_call_is_never_sent(runtime, make_agent, weather):
    tools = mcp_tools(weather.url, guardrails=RegexGuardrail("Atlantis"))
    agent = make_agent(
        call("forecast", city="Oslo"), call("forecast", city="Atlantis"), tools=tools
    )
    result = await runtime.run(agent, "go", check=False)
    assert (result.status, weather.cities) == (Status.FAILED, ["Oslo"])
