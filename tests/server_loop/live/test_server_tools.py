"""Tools that the server runs, against a service on loopback."""

import asyncio
from types import SimpleNamespace

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import (
    PlannerDocument,
    RegexGuardrail,
    Secret,
    Status,
    http_tool,
    index_tool,
    message_tool,
    openapi_tools,
    pdf_tool,
    search_tool,
)
from agentkit_client.testing import call, say
from tests.support.tools import approve, recorder

pytestmark = pytest.mark.live_only

BEARER = {"Authorization": Secret("TEST_TOKEN", prefix="Bearer ")}
ORDER_ID = {"name": "order_id", "in": "path", "required": True, "schema": {"type": "string"}}


class Note(msgspec.Struct):
    text: str
    copies: int = 1


@pytest.fixture
async def service():
    """Answers every request with JSON, and keeps each in `.requests`."""
    requests = []

    async def handle(request):
        url, token = str(request.url.origin()), request.headers.get("Authorization")
        body = await request.json() if request.can_read_body else None
        requests.append(
            SimpleNamespace(line=f"{request.method} {request.raw_path}", token=token, body=body)
        )
        operation = {"operationId": "get_order", "parameters": [ORDER_ID], "responses": {}}
        replies = {
            "/openapi.json": {
                "openapi": "3.0.0",
                "info": {"title": "Orders", "version": "1"},
                "servers": [{"url": url}],
                "paths": {"/orders/{order_id}": {"get": operation}},
            },
        }
        return web.json_response(replies.get(request.path, {"state": "shipped"}))

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with TestServer(app) as server:
        yield SimpleNamespace(url=str(server.make_url("")), requests=requests)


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
    assert (request.line, request.body, request.token) == (line, body, "Bearer s3cret-token")
    assert (made.name, made.result["response"]["body"]) == ("notes", {"state": "shipped"})
    assert sent(agent)[0].tools["notes"]["parameters"]["required"] == ["order_id", "text"]
    assert "shipped" in sent(agent)[1].tool_results[0]
    assert "s3cret-token" not in str([each.body for each in sent(agent)])


async def test_the_server_escapes_an_argument_in_a_url_twice(runtime, make_agent, service):
    """The manual warns of this. If the test fails, a newer server has made the warning stale."""
    search = http_tool(service.url + "/find?q={query}", name="find")
    await runtime.run(make_agent(call("find", query="a b&c"), say("Done"), tools=search), "go")
    assert [request.line for request in service.requests] == ["GET /find?q=a%2520b%2526c"]


async def test_an_http_call_that_is_rejected_or_refused_is_never_sent(runtime, make_agent, service):
    options = {"approval_required": True, "guardrails": RegexGuardrail("all")}
    drop = http_tool(service.url + "/{what}", name="drop", method="DELETE", **options)
    refused = await runtime.run(make_agent(call("drop", what="all"), tools=drop), "go", check=False)
    agent = make_agent(call("drop", what="one"), say("Gone"), tools=drop)
    rejected = await runtime.run(agent, "go", on_pause=lambda handle, pause: handle.reject())
    assert (refused.status, rejected.rejected, service.requests) == (Status.FAILED, True, [])

    await runtime.run(agent, "go", on_pause=approve)
    assert [request.line for request in service.requests] == ["DELETE /one"]


async def test_an_openapi_document_gives_a_tool_for_each_operation(runtime, make_agent, service):
    api = openapi_tools(f"{service.url}/openapi.json", headers=BEARER)
    agent = make_agent(call("get_order", order_id="42"), say("Done"), tools=api)
    (made,) = (await runtime.run(agent, "go")).tool_calls
    assert (made.name, made.result["response"]["body"]) == ("get_order", {"state": "shipped"})
    assert [(each.line, each.token) for each in service.requests] == [
        ("GET /openapi.json", "Bearer s3cret-token"),
        ("GET /orders/42", "Bearer s3cret-token"),
    ]


async def test_a_planner_reads_a_document(runtime, make_agent, sent, service):
    refund, calls = recorder()
    plan = {"steps": [{"operations": [{"tool": "refund", "args": {"order_id": "1"}}]}]}
    planner = make_agent(say(plan))
    rules = PlannerDocument(f"{service.url}/rules", headers=BEARER)
    agent = make_agent(
        strategy="plan_execute", tools=refund, planner=planner, planner_context=rules
    )
    await runtime.run(agent, "go")
    assert "shipped" in sent(planner)[0].prompt
    assert (calls, service.requests[0].token) == (["1"], "Bearer s3cret-token")


async def test_a_message_tool_waits_for_a_message_without_a_pause(runtime, make_agent, sent):
    agent = make_agent(call("wait_for_message"), say("Got it"), tools=message_tool())
    handle = await runtime.start(agent, "go")
    async for event in handle.stream():
        assert event.type != "waiting"
        if event.type == "tool_call":
            await runtime.client.send_message(handle.execution_id, {"parcel": "arrived"})
    assert event.result.text == "Got it"
    assert "arrived" in sent(agent)[1].text


async def test_agent_tools_of_one_name_stay_apart_and_a_failed_one_runs_once(
    runtime, make_agent, sent
):
    good = make_agent(say("Fine"))
    bad = make_agent(say("Darn"), guardrails=RegexGuardrail("Darn")).replace(name=good.name)
    bosses = [
        make_agent(call(good.name, request="go"), say("Done"), tools=each) for each in (good, bad)
    ]
    results = await asyncio.gather(*(runtime.run(boss, "go") for boss in bosses))
    assert [(each.tool_calls[0].result, each.tool_calls[0].error) for each in results] == [
        ("Fine", None),
        (None, "guardrail 'regex' failed: it matches a blocked pattern"),
    ]
    assert len(sent(bad)) == 1


async def test_a_pdf_call_becomes_the_servers_pdf_task(runtime, make_agent):
    """Whether the file can then be stored depends on the server's folder for it."""
    agent = make_agent(call("generate_pdf", markdown="# Title"), say("Done"), tools=pdf_tool())
    result = await runtime.run(agent, "go")
    tasks = (await runtime.client.get_full_execution(result.execution_id)).tasks
    (made,) = (task for task in tasks if task.task_type == "GENERATE_PDF")
    assert made.input_data["markdown"] == "# Title"


async def test_retrieval_tools_compile_to_the_servers_index_tasks(runtime, make_agent):
    tools = [
        make("pg", "manuals", embedding_model="openai/embed") for make in (search_tool, index_tool)
    ]
    workflow = str((await runtime.plan(make_agent(tools=tools))).workflow_def["tasks"])
    expected = ("LLM_SEARCH_INDEX", "LLM_INDEX_TEXT", '"vectorDB":"pg"', '"embeddingModel":"embed"')
    assert [part for part in expected if part not in workflow] == []
