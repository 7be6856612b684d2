"""What is said of a call to an MCP server that has stopped taking connections."""

import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import AgentConnectionError, ToolContext, mcp_server, mcp_tools

CACHING = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
RESULTS = {
    "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
}


@pytest.fixture
async def leaving():
    """It stops listening at its first call, and gives that call the result `.last_words`.

    With none, it begins a stream that can be resumed, and breaks off.
    """
    state = SimpleNamespace(last_words={"resultType": "complete", "content": []})

    async def handle(request):
        message = await request.json()
        if message["method"] == "tools/call":
            for site in server.runner.sites:
                await site.stop()
            result = state.last_words
        else:
            result = RESULTS[message["method"]] | CACHING
        data = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        event = f"data: {data}\n\n" if result else "id: 1\nretry: 1\ndata:\n\n"
        response = web.Response(text=event, content_type="text/event-stream")
        response.force_close()
        return response

    app = web.Application()
    app.router.add_post("/mcp", handle)
    async with TestServer(app) as server:
        state.url = str(server.make_url("/mcp"))
        yield state


@pytest.mark.file_only
async def test_the_model_is_told_that_nothing_was_sent(use, leaving):
    tools = mcp_tools(leaving.url)
    assert (await use(tools, "pay")).error is None
    error = (await use(tools, "pay")).error
    assert "nothing was sent" in error
    assert "may have taken effect" not in error


async def test_a_refused_connection_is_certain_to_have_had_no_effect(leaving):
    async with mcp_server(leaving.url) as [pay]:
        await pay.prepare({}, ToolContext())()
        with pytest.raises(AgentConnectionError, match="cannot reach the MCP server") as raised:
            await pay.prepare({}, ToolContext())()
    assert not raised.value.maybe_applied


@pytest.mark.parametrize(
    "last_words",
    [None, {"resultType": "input_required", "requestState": "half done"}],
    ids=["resuming its reply", "its second round"],
)
async def test_a_refusal_in_the_middle_of_a_call_leaves_its_effect_open(leaving, last_words):
    leaving.last_words = last_words
    async with mcp_server(leaving.url) as [pay]:
        with pytest.raises(AgentConnectionError, match="may have taken effect") as raised:
            await pay.prepare({}, ToolContext())()
    assert raised.value.maybe_applied
