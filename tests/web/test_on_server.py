"""The same tools in an agent with `on_server=True`, whose requests the server makes."""

import functools
import json
import re

import msgspec
import pytest

import agentkit_client as ak
from agentkit_client import RegexGuardrail, Secret, Status, http_tool, mcp_tools, openapi_tools
from agentkit_client.testing import call, say
from tests.support.tools import approve, recorder

URL = "http://127.0.0.1/x"
BEARER = {"Authorization": Secret("TEST_TOKEN", prefix="Bearer ")}


class Note(msgspec.Struct):
    text: str
    copies: int = 1


@pytest.fixture
def make_agent(make_agent):
    return functools.partial(make_agent, on_server=True)


@pytest.mark.live_only
@pytest.mark.parametrize(
    ("method", "line", "body"),
    [
        ("get", "GET /my%20orders/42/notes?text=hi", None),
        ("POST", "POST /my%20orders/42/notes", {"text": "hi"}),
    ],
)
async def test_an_http_tool_puts_each_argument_in_its_place(
    runtime, make_agent, sent, service, method, line, body
):
    url = service.url + "/my%20orders/{order_id}/notes"
    notes = http_tool(url, name="notes", method=method, parameters=Note, headers=BEARER)
    agent = make_agent(call("notes", order_id="42", text="hi"), say("Done"), tools=notes)
    (made,) = (await runtime.run(agent, "go")).tool_calls

    (request,) = service.requests
    assert (request.line, json.loads(request.body or "null")) == (line, body)
    assert request.headers["Authorization"] == "Bearer s3cret-token"
    assert (made.name, made.result["response"]["body"]) == ("notes", {"state": "shipped"})
    assert sent(agent)[0].tools["notes"]["parameters"]["required"] == ["order_id", "text"]
    assert "shipped" in sent(agent)[1].tool_results[0]
    assert "s3cret-token" not in str([each.body for each in sent(agent)])


@pytest.mark.live_only
async def test_the_server_escapes_an_argument_in_a_url_twice(runtime, make_agent, service):
    """The manual warns of this. If the test fails, a newer server has made the warning stale."""
    search = http_tool(service.url + "/find?q={query}", name="find")
    await runtime.run(make_agent(call("find", query="a b&c"), say("Done"), tools=search), "go")
    assert [request.line for request in service.requests] == ["GET /find?q=a%2520b%2526c"]


@pytest.mark.live_only
async def test_an_http_call_that_is_rejected_or_refused_is_never_sent(runtime, make_agent, service):
    options = {"approval_required": True, "guardrails": RegexGuardrail("all")}
    drop = http_tool(service.url + "/{what}", name="drop", method="DELETE", **options)
    refused = await runtime.run(make_agent(call("drop", what="all"), tools=drop), "go", check=False)
    agent = make_agent(call("drop", what="one"), say("Gone"), tools=drop)
    rejected = await runtime.run(agent, "go", on_pause=lambda handle, pause: handle.reject())
    assert (refused.status, rejected.rejected, service.requests) == (Status.FAILED, True, [])

    await runtime.run(agent, "go", on_pause=approve)
    assert [request.line for request in service.requests] == ["DELETE /one"]


@pytest.mark.live_only
async def test_an_openapi_document_gives_a_tool_for_each_operation(runtime, make_agent, service):
    order_id = {"name": "order_id", "in": "path", "required": True, "schema": {"type": "string"}}
    operation = {"operationId": "get_order", "parameters": [order_id], "responses": {}}
    document = {
        "openapi": "3.0.0",
        "info": {"title": "Orders", "version": "1"},
        "servers": [{"url": service.url}],
        "paths": {"/orders/{order_id}": {"get": operation}},
    }
    service.replies["/api"] = {"text": json.dumps(document), "content_type": "application/json"}
    api = openapi_tools(f"{service.url}/api", headers=BEARER)
    agent = make_agent(call("get_order", order_id="42"), say("Done"), tools=api)
    (made,) = (await runtime.run(agent, "go")).tool_calls
    assert (made.name, made.result["response"]["body"]) == ("get_order", {"state": "shipped"})
    assert [(each.line, each.headers["Authorization"]) for each in service.requests] == [
        ("GET /api", "Bearer s3cret-token"),
        ("GET /orders/42", "Bearer s3cret-token"),
    ]


@pytest.mark.live_only
async def test_a_planner_reads_a_document(runtime, make_agent, sent, service):
    refund, calls = recorder()
    plan = {"steps": [{"operations": [{"tool": "refund", "args": {"order_id": "1"}}]}]}
    planner = make_agent(say(plan))
    rules = ak.PlannerDocument(f"{service.url}/rules", headers=BEARER)
    agent = make_agent(
        strategy="plan_execute", tools=refund, planner=planner, planner_context=rules
    )
    await runtime.run(agent, "go")
    assert "shipped" in sent(planner)[0].prompt
    assert (calls, service.requests[0].headers["Authorization"]) == (["1"], "Bearer s3cret-token")


@pytest.mark.live_only
async def test_arguments_do_not_read_the_servers_environment(runtime, make_agent, service):
    post = http_tool(f"{service.url}/notes/{{tag}}", method="POST", parameters=Note, name="post")
    bait = "${SERVER_ONLY}"
    agent = make_agent(call("post", text=bait, tag="a"), say("Sent"), tools=post)
    result = await runtime.run(agent, "go", check=False)
    assert (result.ok, service.requests) == (False, [])
    assert "which the server would evaluate" in result.reason
    assert (await runtime.plan(agent)).required_workers == []


REFUSED = {
    "argument named 'method'": http_tool(URL + "/{method}", name="get"),
    "would evaluate the '${'": mcp_tools(URL + "?q=${HOME}"),
    "evaluate the '${' in its url": http_tool(URL + "/${HOME}", name="get"),
    "evaluate the '${' in its settings": ak.audio_tool("openai/tts-1", voice="${HOME}"),
    "cannot send %2F": http_tool(URL + "/a%2Fb", name="get"),
    "pass Secret(name)": openapi_tools(URL, headers={"X-Key": "${KEY}"}),
    "header 'X-Key' cannot hold": mcp_tools(URL, headers={"X-Key": "#{KEY}"}),
    "would run a call that guardrail": ak.pdf_tool(guardrails=RegexGuardrail("a", on_fail="retry")),
    "must be True or False": http_tool(URL, name="get", approval_required=lambda: True),
    "ignore its timeout, max_bytes": http_tool(URL, name="get", timeout=5, max_bytes=9),
    "ignore its only, approval_required": openapi_tools(URL, only="a", approval_required=True),
    "ignore its per_tool": mcp_tools(URL, per_tool={"a": {"approval_required": True}}),
}


@pytest.mark.stub_only
@pytest.mark.parametrize("message", REFUSED)
async def test_what_the_server_cannot_honour_is_refused(runtime, make_agent, message):
    with pytest.raises(ak.DefinitionError, match=f"{re.escape(message)}.*Without on_server=True"):
        await runtime.start(make_agent(tools=REFUSED[message]), "go")
